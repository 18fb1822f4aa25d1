"""What the user declares: signal set, uncertainty, noise and error norm."""
