"""Open a saved estimator, regression or plant model."""

from os import PathLike
from typing import Any

from certest.common import archive


def load(path: str | PathLike[str]) -> Any:
    """Open a file that a `save` method, or the command line, has written.

    The file holds only numbers and text, so opening it runs no code from it. The bound of an
    estimator for an inverse problem is proved again.

    Parameters
    ----------
    path : str or path-like
        The file, whose name usually ends in ``.npz``.

    Returns
    -------
    Estimator, RobustRegressor, MMRegressor or PlantModel
        An object of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, comes from a newer certest, or claims more than it proves.

    Warns
    -----
    OutdatedEstimatorWarning
        If the bound in an older file rests on a rule that is known to fail. The estimator still
        gives estimates, but certifies nothing.

    Examples
    --------
    >>> import tempfile, certest as ce
    >>> fit = ce.RobustRegressor().fit([[0], [1], [2], [3], [4]], [1, 3, 5, 7, 90])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/fit.npz")
    ...     print(ce.load(f"{folder}/fit.npz").predict([[10]]).round(6))
    [21.]
    """
    # Each family takes long to import, so only the file's own is loaded.
    kind = archive.stored_class(path)
    if kind == "SavedFit":
        from certest.regression.estimators.regressor import restored_regressor

        return archive.restored(path, restored_regressor)
    if kind == "SavedPlant":
        from certest.identification.model import restored_plant

        return archive.restored(path, restored_plant)
    from certest.inverse.estimators.stored import load_estimator

    return load_estimator(path)
