"""Small cases in which a printed bound, or an assumption made too lightly, fails."""
