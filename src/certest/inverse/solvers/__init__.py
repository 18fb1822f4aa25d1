"""Propose contrasts and multipliers. Nothing computed here is reported as a radius."""
