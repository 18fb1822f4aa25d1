"""Real jobs, each done by certest and by the tools that are usual for it."""
