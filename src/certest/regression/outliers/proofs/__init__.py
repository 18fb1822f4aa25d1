"""Outlier counts and error bounds, computed by plain linear algebra and rounded to safety."""
