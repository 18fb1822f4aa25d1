"""The certified bounds of a model, and the regression on which they rest."""
