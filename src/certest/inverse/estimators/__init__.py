"""Estimators: a solver proposes each, and a certificate gives its radius."""
