"""Stage 2: propose models, each with its free run over held-out blocks."""
