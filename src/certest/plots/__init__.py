"""Figures for the studies and the command line."""
