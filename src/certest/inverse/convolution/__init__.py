"""Convolutions at their real size: no matrix is formed. docs/convolutions.md has the proofs."""
