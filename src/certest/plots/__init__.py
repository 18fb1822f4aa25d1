"""Figures for the studies. Each family has those of its own results."""
