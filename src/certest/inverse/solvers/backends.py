"""What each CVXPY solver needs: its package, its licence, its memory and its options."""

from importlib.util import find_spec
from typing import Any

from certest.inverse.solvers.control import Control

LARGEST_BACKEND_BYTES = 8 * 2**30
_INSTALL = {"mosek": 'pip install ".[mosek]" in a clone of certest', "cvxopt": "pip install cvxopt"}


def require_backend(solver: str, side: int, count: int) -> None:
    """Raise unless `solver` can run here on `count` matrix inequalities of this side."""
    if solver == "native":
        return
    if find_spec(solver) is None:
        install = _INSTALL.get(solver, f"pip install {solver}")
        raise RuntimeError(
            f'solver="{solver}" is not installed: {install}, or use solver="native".'
        )
    entries = side * (side + 1) / 2
    # An interior-point solver factorises a dense block on the entries; SCS only lists them.
    needed = count * (40 * side * entries if solver != "clarabel" else 24 * entries**2)
    if needed > LARGEST_BACKEND_BYTES:
        raise ValueError(
            f'solver="{solver}" would need about {needed / 2**30:.3g} GiB for matrix '
            f"inequalities of side {side:,}, past the limit of {LARGEST_BACKEND_BYTES >> 30} GiB. "
            'Use solver="native".'
        )
    if solver == "mosek":
        _require_licence()


def _require_licence() -> None:
    import mosek

    try:
        with mosek.Env() as environment:
            environment.checkoutlicense(mosek.feature.pton)
    except mosek.Error as error:
        raise RuntimeError(
            'solver="mosek" is installed but has no valid licence. Put mosek.lic in ~/mosek, or '
            f'name it in MOSEKLM_LICENSE_FILE, or use solver="native". MOSEK says: {error}'
        ) from None


def solver_options(control: Control) -> dict[str, Any]:
    """Accuracy and time limit, in the solver's own words. CVXOPT has no time limit."""
    accuracy = control.tol / 100  # their residuals are absolute, and the optimum is below 1
    accuracies: dict[str, dict[str, Any]] = {
        "scs": {"eps_abs": accuracy, "eps_rel": accuracy},
        "cvxopt": {"kktsolver": "chol", "reltol": accuracy},
    }
    options = accuracies.get(control.solver, {})
    if control.time_limit is None:
        return options
    seconds = max(control.seconds_left, 1e-3)
    limits: dict[str, Any] = {
        "scs": {"time_limit_secs": seconds},
        "clarabel": {"time_limit": seconds},
        "mosek": {"mosek_params": {"MSK_DPAR_OPTIMIZER_MAX_TIME": seconds}, "accept_unknown": True},
    }
    return options | dict(limits.get(control.solver, {}))
