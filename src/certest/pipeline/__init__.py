"""What the workflow's rules ask of a configuration: validated settings, sweeps and hashes."""
