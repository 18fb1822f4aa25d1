"""The same programs as conic problems, solved through CVXPY by a solver that the user names.

A sum of roots is written with budgets: the root of a formula has budget tau, a sum shares its
budget among its children, and then the radius is the least (tau + sum_j n_j^2 / tau_j) / 2.
"""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula, Group, Hypot, Leaf, Node
from certest.inverse.certificates.quantities import (
    BIAS,
    CROSS,
    MATRIX_ERROR,
    NOISE,
    Quantity,
    SignalQuantity,
)
from certest.inverse.certificates.radius import domain
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.control import Control, OutOfTimeError, solver_options
from certest.inverse.solvers.operators import Operators


def conic_contrast(
    problem: InverseProblem, formula: Formula, tied: bool, control: Control
) -> Array:
    """The seminorms' contrasts G (L, r, m) that minimise the formula."""
    count, height, _ = problem.targets.shape
    data = _WhitenedProblem(problem)
    shared = cp.Variable((len(problem.B), data.width))
    V = [R @ shared if tied else cp.Variable((height, data.width)) for R in problem.norm.roots]
    constraints: list[Any] = []
    totals = []
    for group in [range(count)] if formula.pooled else np.arange(count)[:, None]:
        budget = cp.Variable(nonneg=True)
        budgets = list(_budgets(formula.tree, budget, constraints))
        squares = cp.Variable(len(formula.terms))
        for index in group:
            for term, square in zip(formula.terms, squares, strict=True):
                leaves = [(leaf, tau) for leaf, tau in budgets if leaf.quantity in term]
                constraints += data.bound_term(V[index], data.targets[index], term, leaves, square)
        totals.append((budget + cp.sum(squares)) / 2)
    _solve(
        cp.Problem(cp.Minimize((cp.max if tied else cp.sum)(cp.hstack(totals))), constraints),
        control,
    )
    return np.asarray(data.size * np.array([each.value for each in V]) @ data.basis.T)


def conic_relaxation(
    problem: InverseProblem, formula: Formula, chi: float, control: Control
) -> tuple[Array, Array]:
    """Factors F (L, m, m) of the Theta_l that solve (30), and the mu (L, K)."""
    data, factors, multipliers = _WhitenedProblem(problem), [], []
    for target in data.targets:
        Theta, height = cp.Variable((data.width, data.width), PSD=True), cp.Variable()
        form, support = _set_multipliers(problem.ellitope)
        constraints = [data.A.T @ Theta @ data.A + form >> target.T @ target]
        for quantity in formula.quantities:
            constraints += data.bound_gram(Theta, quantity, height / chi**2)
        _solve(cp.Problem(cp.Minimize(support + height), constraints), control)
        levels, vectors = np.linalg.eigh(Theta.value)
        factors.append((data.basis @ vectors * np.sqrt(np.maximum(levels, 0))).T)
        multipliers.append(np.maximum(form.variables()[0].value, 1e-12))
    return data.size * np.array(factors), data.size**2 * np.array(multipliers)


class _WhitenedProblem:
    """The problem in white coordinates with targets of unit size, which conic solvers need."""

    def __init__(self, problem: InverseProblem) -> None:
        self._problem, operators = problem, Operators(problem, np, True, problem.is_tall)
        self.basis: Array = operators.basis
        self._form = operators.form
        self.width = self.basis.shape[1]
        targets = problem.targets @ problem.ellitope.axes
        self.size = float(np.linalg.norm(targets, 2, axis=(1, 2)).max()) or 1.0
        self.targets, self.A = targets / self.size, operators.A @ problem.ellitope.axes

    def _perturbations(self, listed_only: bool = False) -> Iterator[Array]:
        """Z' A_a, each of shape (k, n)."""
        for family in self._problem.listed_families if listed_only else self._problem.families:
            yield from self.basis.T @ family.members()

    def _signal_axes(self) -> Array:
        """Maps the unit coordinates of the matrix error's domain to signals."""
        problem = self._problem
        axes = problem.ellitope.homogenised.axes
        return axes if problem.lift is None else problem.lift @ axes

    def bound_term(
        self,
        V: Any,
        target: Array,
        term: Group,
        leaves: list[tuple[Leaf, Any]],
        square: Any,
    ) -> list[Any]:
        """square >= the term's sum of (factor quantity)^2 / budget."""
        problem, quantity = self._problem, term[0]
        form, constraints = None, []
        if isinstance(quantity, SignalQuantity):
            signals = domain(problem, term)
            form, support = _set_multipliers(signals)
            constraints.append(support <= square)
            n = problem.ellitope.dimension
            to_bias = np.linalg.solve(problem.ellitope.axes, signals.axes[:n])
            rows: dict[Quantity, Any] = {BIAS: (target - V @ self.A) @ to_bias}
            if MATRIX_ERROR in term:
                axes = self._signal_axes()
                rows[MATRIX_ERROR] = cp.vstack(
                    [V @ (each @ axes) for each in self._perturbations()]
                )
        elif quantity is CROSS:
            axes = problem.enclosure_root.T
            images = [cp.vec(V @ (each @ axes), order="C") for each in self._perturbations(True)]
            rows = {quantity: cp.vstack(images)}
        else:
            levels, vectors = np.linalg.eigh(self._form(quantity)[0][0])
            rows = {quantity: V @ (vectors * np.sqrt(np.maximum(levels, 0)))}
        if quantity is NOISE:
            parts = [cp.quad_over_lin(leaf.factor * rows[quantity], tau) for leaf, tau in leaves]
            return [sum(parts) <= square]
        M = cp.vstack([leaf.factor * rows[leaf.quantity] for leaf, _ in leaves])
        budgets = cp.hstack([tau * np.ones(rows[leaf.quantity].shape[0]) for leaf, tau in leaves])
        corner = square * np.eye(M.shape[1]) if form is None else form
        return [*constraints, cp.bmat([[cp.diag(budgets), M], [M.T, corner]]) >> 0]

    def bound_gram(self, Theta: Any, quantity: Quantity, square: Any) -> list[Any]:
        """square >= the quantity's square, which is linear in Theta = V'V."""
        problem = self._problem
        if quantity is NOISE:
            return [cp.trace(self._form(NOISE)[0][0] @ Theta) <= square]
        axes = self._signal_axes()
        matrices = [each @ axes for each in self._perturbations(quantity is CROSS)]
        if quantity is CROSS:
            q = len(matrices)
            products = np.einsum("aik,bjk->abij", matrices, matrices).reshape(q**2, -1)
            gram = cp.reshape(products @ cp.vec(Theta, order="C"), (q, q), order="C")
            return [gram << square * np.eye(q)]
        form, support = _set_multipliers(problem.ellitope.homogenised)
        gram = sum(each.T @ Theta @ each for each in matrices)
        return [gram << form, support <= square]


def _budgets(node: Node, budget: Any, constraints: list[Any]) -> Iterator[tuple[Leaf, Any]]:
    if isinstance(node, Leaf):
        yield node, budget
        return
    shares: Any = [budget] * len(node.children)
    if not isinstance(node, Hypot):
        shares = cp.Variable(len(node.children), nonneg=True)
        constraints.append(cp.sum(shares) <= budget)
    for child, share in zip(node.children, shares, strict=True):
        yield from _budgets(child, share, constraints)


def _set_multipliers(signals: Ellitope) -> tuple[Any, Any]:
    """sum_k mu_k T_k in the coordinates of the set's axes, and phi(mu)."""
    mu = cp.Variable(signals.constraints, nonneg=True)
    n = signals.dimension
    if signals.constraints == 1:
        return mu[0] * np.eye(n), mu[0]
    forms = signals.in_basis(signals.axes).form(np.eye(signals.constraints))
    form = cp.reshape(mu @ forms.reshape(len(forms), -1), (n, n), order="C")
    support = cp.sum(mu[signals.dual_exponents[signals.constraint_groups] == 1]) + sum(
        cp.pnorm(mu[signals.constraint_groups == group], exponent)
        for group, exponent in enumerate(signals.dual_exponents)
        if exponent != 1
    )
    return form, support


def _solve(program: Any, control: Control) -> None:
    """Take the steps of `program.solve`, but accept an inaccurate point without its warning.

    The certificate judges the point, whatever the solver's status.
    """
    options = solver_options(control)
    try:
        data, chain, inverse = program.get_problem_data(control.solver.upper(), solver_opts=options)
        solution = chain.invert(chain.solve_via_data(program, data, solver_opts=options), inverse)
    except cp.SolverError as error:
        failure = str(error)
    else:
        if solution.status in cp.settings.SOLUTION_PRESENT:
            program.unpack(solution)
            if np.isfinite(program.value):
                return
        failure = f"{control.solver} ended as {solution.status}."
    if control.seconds_left <= 0:
        raise OutOfTimeError
    raise RuntimeError(f'{failure} Try solver="native".')
