"""Minimise a sum of residual norms. Nothing here imports scikit-learn."""
