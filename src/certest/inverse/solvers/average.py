"""The mean squared error for a typical signal, and the contrast that makes it least.

A typical signal has the second moments of a uniform point on the enclosing ellipsoid, scaled to
touch the set's constraints. Its mean squared error exceeds the least by Tr((V - W) K (V - W)'),
where W is the Wiener filter and K the readings' covariance.
"""

from dataclasses import replace

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula, Hypot, Leaf
from certest.inverse.certificates.quantities import BIAS, NOISE
from certest.inverse.solvers.arrays import host, identity, inner
from certest.inverse.solvers.coupling import Coupling
from certest.inverse.solvers.matrix_errors import MatrixErrors
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.terms import Departure


class AverageError:
    """For the seminorms of the operators' problem."""

    def __init__(self, operators: Operators) -> None:
        problem, xp = operators.problem, operators.xp
        self._operators, signals, domain = operators, problem.ellitope, operators.domain((BIAS,))
        variance = float(signals.moment_gauge(signals.axes)) ** -2
        self._K = variance * domain.uniform_covariance(BIAS) + operators.form(NOISE)[0]
        if problem.families:
            roots = np.column_stack([np.sqrt(variance) * signals.axes, signals.centre])
            errors = MatrixErrors(operators, roots)
            self._K = self._K + errors.covariance_of_rows(identity(roots.shape[1], xp))
        right = variance * domain.A.adjoint(domain.centred(xp.asarray(problem.targets)))
        self._wiener = Coupling(right.shape, xp).preconditioner(self._K)(right)

    @property
    def wiener(self) -> Array:
        """The contrasts G (L, r, m) of least average error."""
        return host(self._operators.contrast(self._wiener))

    def excess(self, G: Array) -> Array:
        """(L,): by how much the mean squared error of other contrasts is larger."""
        operators, xp = self._operators, self._operators.xp
        difference = xp.asarray(G - self.wiener)
        if operators.basis is not None:
            units = xp.max(xp.abs(operators.basis), axis=1) + 1e-300
            difference = (difference / units) @ xp.linalg.pinv(operators.basis / units[:, None]).T
        return np.abs(inner(difference @ self._K, difference, xp))

    def penalised(self, formula: Formula, weights: Array, batch: slice) -> Formula:
        """The formula whose square has gained `weights` (L,) times the excess."""
        departure = Departure(
            "average error", (), self._K, self._wiener[batch, ...], weights[batch]
        )
        return replace(formula, tree=Hypot((formula.tree, Leaf(departure))))
