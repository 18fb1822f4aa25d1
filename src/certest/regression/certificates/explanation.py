"""A certificate in words: what it proves and, if that is little, why and what would help."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from certest.common.wording import abridged

if TYPE_CHECKING:
    from certest.regression.outliers.certificate import OutlierCertificate

# A certificate is called weak if it covers less than this part of the rows.
WEAK = 0.15
HIGH_LEVERAGE = 3


def explain(certificate: "OutlierCertificate", names: Collection[object]) -> str:
    """Describe `certificate`, calling its rows by `names`."""
    rows, safe = len(certificate.gains.frame.rows), certificate.max_outliers
    proved = f"Any {safe} of the {rows} rows may be outliers of any size"
    if safe == 0:
        proved = f"Not one outlier among the {rows} rows is certified"
    sentences = [f"{proved}; {certificate.breaks_at}, badly placed, can break the fit."]
    if not certificate.exact:
        sentences.append("The counts in between are undecided.")
    if safe < WEAK * rows:
        cause = _rows_to_blame(certificate, names)
        sentences.append(
            cause
            or "No row stands out in leverage; more rows or fewer columns would raise the count."
        )
        sentences.append(_remedy(certificate, bool(cause)))
    return " ".join(filter(None, sentences))


def _rows_to_blame(certificate: "OutlierCertificate", names: Collection[object]) -> str:
    def named(rows: NDArray[np.intp]) -> str:
        labels = list(names)
        return abridged([labels[row] for row in rows.tolist()])

    leverages = certificate.leverages
    # A row that decides a coefficient alone can carry the whole loss.
    if leverages.max() > 0.5 and len(alone := certificate.gains.frame.lone_rows()):
        return (
            "These rows each decide a coefficient alone, as a category seen once or a huge "
            f"value does: {named(np.flatnonzero(leverages)[alone])}."
        )
    typical = np.median(leverages[leverages > 0])
    high = np.flatnonzero(leverages > HIGH_LEVERAGE * typical)
    if not len(high):
        return ""
    order = high[np.argsort(-leverages[high], kind="stable")]
    return (
        f"These rows have high leverage: {named(order)}. The first can carry up to "
        f"{100 * leverages.max():.3g}% of the loss, and a typical row {100 * typical:.3g}%."
    )


def _remedy(certificate: "OutlierCertificate", rows_stand_out: bool) -> str:
    if certificate.balance == "isotropic":
        return ""
    if certificate.certify_balanced is None:
        return "Isotropic balancing may certify more." if rows_stand_out else ""
    try:
        reached = certificate.certify_balanced().max_outliers
    except ValueError:  # balancing tipped a nearly dependent design over
        reached = 0
    if reached > certificate.max_outliers:
        return f"Isotropic balancing would certify {reached}."
    return "Isotropic balancing would certify no more."
