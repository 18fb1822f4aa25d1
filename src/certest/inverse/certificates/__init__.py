"""Radii evaluated from a contrast and multipliers by plain linear algebra, with no solver."""
