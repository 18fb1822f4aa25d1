"""A count of outliers in words: what it proves and, if that is little, which rows are the cause."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from certest.common.wording import abridged
from certest.regression.outliers.counting import Count
from certest.regression.outliers.proofs.shares import safe_count

HIGH_LEVERAGE = 3  # in median leverages


def describe_count(count: Count, among: str, breaks_at: int | None) -> str:
    """Say what is proved `among` some rows. Only a minimiser of the loss has a `breaks_at`."""
    if (safe := safe_count(count.shares)) == 0:
        proved = f"Not one outlier among {among} is certified"
    elif breaks_at is None:
        proved = f"The fit's error is bounded if any {safe} of {among} are outliers"
    else:
        proved = f"Any {safe} of {among} may be outliers of any size"
    if breaks_at is None:
        return f"{proved}."
    undecided = " The counts in between are undecided." * (breaks_at > safe + 1)
    return f"{proved}; {breaks_at}, badly placed, can move the fit without limit.{undecided}"


def describe_high_leverage(count: Count, names: Collection[object]) -> str:
    """Name the rows that limit the count, or return "" if none stands out."""
    if len(count.nearly_lone):
        return (
            "These rows each decide a coefficient alone, as a category seen once or a huge "
            f"value does: {named_rows(count.nearly_lone, names)}."
        )
    leverages = count.leverages.copy()
    leverages[count.lone.rows] = 0
    typical = np.median(leverages[leverages > 0])
    high = np.flatnonzero(leverages > HIGH_LEVERAGE * typical)
    if not len(high):
        return ""
    order = high[np.argsort(-leverages[high], kind="stable")]
    return (
        f"These rows have high leverage: {named_rows(order, names)}. The first can carry up to "
        f"{100 * leverages.max():.3g}% of the loss, and a typical row {100 * typical:.3g}%."
    )


def named_rows(rows: NDArray[np.intp], names: Collection[object]) -> str:
    """List the first few `rows` by their `names`."""
    labels = list(names)
    return abridged([labels[row] for row in rows.tolist()])
