"""Regression that survives a certified number of gross errors."""
