"""Fits that half of the rows cannot break, and the check of the plain fit against them."""
