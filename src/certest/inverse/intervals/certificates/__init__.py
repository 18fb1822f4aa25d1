"""The tests, and the proof of each end from multipliers. Nothing here knows a solver."""
