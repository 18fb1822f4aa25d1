"""The high-breakdown fit, the default's check of the plain fit against it, and the MM-estimate."""
