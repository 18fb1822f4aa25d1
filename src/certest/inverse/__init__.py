"""Estimating Bx from observations through a randomly perturbed matrix."""
