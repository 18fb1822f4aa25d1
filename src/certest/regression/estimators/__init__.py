"""What users call: the regressors, and their summaries."""
