"""Test a radius or intervals by simulation."""
