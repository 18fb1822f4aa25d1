"""Studies of regression under gross outliers."""
