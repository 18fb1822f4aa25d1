"""The certified count of outliers, and its search."""
