"""Convolutions at their real size: no matrix is formed."""
