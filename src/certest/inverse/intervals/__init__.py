"""Intervals that use the data: each quantity's range over the signals that pass fixed tests."""
