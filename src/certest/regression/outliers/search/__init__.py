"""Propose directions and dual points within a budget of operations; `proofs` verifies them."""
