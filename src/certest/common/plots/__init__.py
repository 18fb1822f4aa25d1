"""The style and the panels that all figures share. Only a figure loads matplotlib."""
