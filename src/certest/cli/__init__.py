"""The `certest` command. Only `main` is loaded for --help; each command loads its own work."""
