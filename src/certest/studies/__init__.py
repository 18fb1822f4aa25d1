"""What the pipeline's steps compute: problems, designs, simulations and tables."""
