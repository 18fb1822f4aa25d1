"""Turn a configuration into tasks whose results are stored under a hash of what they depend on."""
