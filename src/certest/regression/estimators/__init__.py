"""What users call: the regressor and system identification."""
