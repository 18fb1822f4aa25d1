"""How many outliers a design survives, and how far off a fit can be until then."""
