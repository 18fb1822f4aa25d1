"""The matching of names, which lives in `certest.common.names`."""

from certest.common.names import key, listed, or_numbered, overlap, positions, select, suggestion

__all__ = ["key", "listed", "or_numbered", "overlap", "positions", "select", "suggestion"]
