"""Certified ranges of linear functions over convex sets, for both papers' intervals."""
