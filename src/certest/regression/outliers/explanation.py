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
    count, safe = certificate.count, certificate.max_outliers
    total = len(count.coordinates.by_group(count.coordinates.weights))
    among = f"the {total} {certificate.unit}" + " that were kept" * bool(certificate.excluded)
    minimiser = certificate.observed is None or certificate.observed.minimises_loss
    if safe == 0:
        proved = f"Not one outlier among {among} is certified"
    elif minimiser:
        proved = f"Any {safe} of {among} may be outliers of any size"
    else:
        proved = f"The fit's error is bounded if any {safe} of {among} are outliers"
    sentences = [f"{proved}."]
    if minimiser:
        sentences = [f"{proved}; {certificate.breaks_at}, badly placed, can break the fit."]
        sentences.append("" if certificate.exact else "The counts in between are undecided.")
    if certificate.balance == "auto":
        sentences.append(
            "This is about the fit of these data: with other responses, other rows may be kept."
        )
    if certificate.uncertified:
        sentences.append(
            f"It does not cover {abridged(certificate.uncertified)}, which these rows decide "
            f"alone, as a category seen once does: {_named(count.lone.rows, names)}."
        )
    if (strongest := certificate.coefficient_counts.max()) > safe:
        sentences.append(
            f"Small categories limit that count; other coefficients survive up to {strongest}."
        )
    elif safe < WEAK * total * (1 - abs(certificate.loss.tilt)):
        cause = _rows_to_blame(certificate, names)
        sentences.append(
            cause
            or f"No row stands out in leverage; more {certificate.unit} or fewer columns would "
            "raise the count."
        )
        sentences.append(_remedy(certificate, bool(cause)) if minimiser else "")
    return " ".join(filter(None, sentences))


def _named(rows: NDArray[np.intp], names: Collection[object]) -> str:
    labels = list(names)
    return abridged([labels[row] for row in rows.tolist()])


def _rows_to_blame(certificate: "OutlierCertificate", names: Collection[object]) -> str:
    if len(alone := certificate.count.nearly_lone):
        return (
            "These rows each decide a coefficient alone, as a category seen once or a huge "
            f"value does: {_named(alone, names)}."
        )
    leverages = certificate.leverages.copy()
    leverages[certificate.count.lone.rows] = 0
    typical = np.median(leverages[leverages > 0])
    high = np.flatnonzero(leverages > HIGH_LEVERAGE * typical)
    if not len(high):
        return ""
    order = high[np.argsort(-leverages[high], kind="stable")]
    return (
        f"These rows have high leverage: {_named(order, names)}. The first can carry up to "
        f"{100 * leverages.max():.3g}% of the loss, and a typical row {100 * typical:.3g}%."
    )


def _remedy(certificate: "OutlierCertificate", rows_stand_out: bool) -> str:
    if certificate.balance == "isotropic":
        return ""
    if (reached := certificate.balanced_count) is None:
        return "Isotropic balancing may certify more." if rows_stand_out else ""
    if reached > certificate.max_outliers:
        return f"Isotropic balancing would certify {reached}."
    return "Isotropic balancing would certify no more."
