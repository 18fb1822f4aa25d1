"""The figure of a fitted regression."""
