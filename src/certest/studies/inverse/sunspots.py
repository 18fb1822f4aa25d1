"""Yearly sunspot numbers, 1700-2008.

The data are in the public domain. They come from NOAA's National Geophysical Data Center, and ship
with statsmodels.
"""

from statsmodels.datasets import sunspots

from certest.common.checks import Array


def record(n: int) -> dict[str, Array]:
    """Return the last n "years" and their "signal"."""
    table = sunspots.load_pandas().data
    if n > len(table):
        raise ValueError(f"n is {n}, but the record has only {len(table)} years.")
    return {"years": table["YEAR"].to_numpy()[-n:], "signal": table["SUNACTIVITY"].to_numpy()[-n:]}
