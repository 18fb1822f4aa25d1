"""The fit of the free run, and its search over orders."""
