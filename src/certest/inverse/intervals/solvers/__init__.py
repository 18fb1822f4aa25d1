"""A batched interior-point method, which proposes points and multipliers."""
