"""Regression and system identification that survive a certified number of gross errors."""
