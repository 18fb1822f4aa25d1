"""What the pipeline's stages compute: problems, designs, simulations and tables."""
