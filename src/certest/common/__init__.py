"""What inverse problems and regression share: input checks, threads and archives."""
