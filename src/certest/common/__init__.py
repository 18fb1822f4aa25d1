"""What inverse problems and regression share: checks, wording, threads and files."""
