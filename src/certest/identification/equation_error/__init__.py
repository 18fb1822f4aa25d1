"""The fit of the equations, and what it certifies."""
