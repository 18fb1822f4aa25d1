"""The figure of an identified model."""
