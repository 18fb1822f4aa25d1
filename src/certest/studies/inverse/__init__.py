"""Studies of inverse problems: one module for each step."""
