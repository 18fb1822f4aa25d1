"""What is said of a model: runs, scores, standard errors, warnings and the summary."""
