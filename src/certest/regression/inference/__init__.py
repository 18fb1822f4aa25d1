"""Asymptotic uncertainty, and the list of outliers. Nothing here is certified."""
