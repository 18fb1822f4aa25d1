"""The problem stage for users' own files, which the layer of studies cannot read."""
