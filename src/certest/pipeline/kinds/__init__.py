"""Kinds of study. The module `<kind>.py` defines the settings class that `kind: <kind>` names."""
