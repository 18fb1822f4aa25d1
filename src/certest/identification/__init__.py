"""Dynamic models from records of inputs and outputs."""
