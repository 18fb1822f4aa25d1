"""Figures of estimators for inverse problems, and of what they recover."""
