"""Calibration on samples of known truth: a bias correction, and intervals proved by ranks."""
