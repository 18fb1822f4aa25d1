"""The paper's programs, written out as it prints them, for small problems."""

import cvxpy as cp
import numpy as np


def expanded(problem):
    """The A_a, as an array (q, m, n)."""
    stacks = [family.members() for family in problem.families]
    return np.concatenate([np.zeros((0, *problem.A.shape)), *stacks])


def groups_of(signals):
    return list(zip(np.split(signals.rows, signals.starts[1:]), signals.exponents, strict=True))


def multipliers(groups):
    """sum_k mu_k T_k and phi(mu), for fresh variables mu."""
    form, support = 0, 0
    for P, p in groups:
        mu = cp.Variable(len(P) if p > 2 else 1, nonneg=True)
        form += P.T @ cp.diag(mu) @ P if p > 2 else mu[0] * (P.T @ P)
        support += cp.pnorm(mu, p / (p - 2)) if p > 2 else mu[0]
    return form, support


def noise_side(problem):
    """The A_a and the set that they act on, with a coordinate appended for a centre."""
    stack, groups, centre = expanded(problem), groups_of(problem.signals), problem.signals.centre
    if not centre.any():
        return stack, groups
    groups = [(np.pad(P, ((0, 0), (0, 1))), p) for P, p in groups]
    last = np.eye(len(centre) + 1)[-1:]
    return np.concatenate([stack, (stack @ centre)[:, :, None]], axis=2), [*groups, (last, 2)]


def operator_norm(M, groups, constraints):
    """lambda + phi(mu), as in (35)."""
    level, (form, support) = cp.Variable(), multipliers(groups)
    constraints.append(cp.bmat([[level * np.eye(M.shape[0]), M / 2], [M.T / 2, form]]) >> 0)
    return level + support


def solved(objective, constraints, solver="CLARABEL", **options):
    program = cp.Problem(cp.Minimize(objective), constraints)
    program.solve(solver=solver, **options)
    assert program.status in ("optimal", "optimal_inaccurate")
    return program.value


def linear_terms(problem, H, constraints):
    """For each piece: the bias, the noise and the matrix term of (10) and (13)."""
    stack, noise_groups = noise_side(problem)
    levels, vectors = np.linalg.eigh(np.asarray(problem.noise_matrix))
    terms = []
    for root in problem.norm.roots:
        root = root[root.any(axis=1)]
        G = root @ H.T
        E = root @ problem.B - G @ problem.mean_matrix
        bias = operator_norm(E, groups_of(problem.signals), constraints)
        noise = cp.norm(G @ (vectors * np.sqrt(np.abs(levels))), "fro")
        matrix = cp.Constant(0.0)
        if len(stack):
            matrix = operator_norm(cp.vstack([G @ A for A in stack]), noise_groups, constraints)
        terms.append((bias, noise, matrix))
    return terms


def linear_optimum(problem, epsilon=0.05, H=None, **solver):
    """(9), or (10) at a given H. A CVXPY variable given as H receives the minimiser."""
    constraints = []
    H = (
        cp.Variable((len(problem.A), len(problem.B)))
        if H is None
        else (H if isinstance(H, cp.Expression) else cp.Constant(H))
    )
    terms = linear_terms(problem, H, constraints)
    bias, noise, matrix = (cp.max(cp.hstack(column)) for column in zip(*terms, strict=True))
    chi = 1 + np.sqrt(2 * np.log(2 * len(terms) / epsilon))
    return solved(chi * (noise + matrix) + bias, constraints, **solver)


def rms_optimum(problem):
    """The least, over H, of the largest (13) over the pieces."""
    constraints = []
    terms = linear_terms(problem, cp.Variable((len(problem.A), len(problem.B))), constraints)
    return solved(cp.max(cp.hstack([sum(piece) for piece in terms])), constraints)


def relaxation_optimum(problem, epsilon=0.05, double_sum=False, chi=None, **solver):
    """Opt of (30). Off the paper's ball there is no q-by-q block, and Theorem 2.1 does the rest."""
    (m, _), A = problem.A.shape, problem.mean_matrix
    chi = chi or 2 * np.sqrt(2 * np.log(2 * m * problem.norm.seminorms / epsilon))
    stack, noise_groups = noise_side(problem)
    optima = []
    for target in problem.targets:
        Theta, height, level = cp.Variable((m, m), PSD=True), cp.Variable(), cp.Variable()
        form, support = multipliers(groups_of(problem.signals))
        corner = A.T @ Theta @ A + form
        constraints = [
            cp.bmat([[level * np.eye(len(target)), target / 2], [target.T / 2, corner]]) >> 0,
            chi**2 * cp.trace(problem.noise_matrix @ Theta) <= height,
        ]
        if len(stack):
            matrices = [stack.sum(axis=0)] if double_sum else stack
            room, used = multipliers(noise_groups)
            gram = sum(each.T @ Theta @ each for each in matrices)
            constraints += [gram << room, chi**2 * used <= height]
        if len(stack) and len(noise_groups) == 1 and noise_groups[0][1] == 2:
            P = noise_groups[0][0]
            pairs = np.einsum("aik,kl,bjl->abij", stack, np.linalg.inv(P.T @ P), stack)
            traces = pairs.reshape(len(stack) ** 2, -1) @ cp.vec(Theta, order="C")
            block = cp.reshape(traces, (len(stack), len(stack)), order="C")
            constraints.append(chi**2 * block << height * np.eye(len(stack)))
        optima.append(solved(level + support + height, constraints, **solver))
    return max(optima)


def polyhedral_risk(problem, H, blocks):
    """(24), for the columns `blocks[l]` of H in piece l."""
    values = []
    for target, block in zip(problem.targets, blocks, strict=True):
        slabs = [(row[None], 2) for row in H[:, block].T @ problem.mean_matrix]
        constraints = []
        size = operator_norm(cp.Constant(target), groups_of(problem.signals) + slabs, constraints)
        values.append(2 * solved(size, constraints))
    return max(values)


def column_norm(problem, h):
    """Opt[h] of (23)."""
    stack, groups = noise_side(problem)
    constraints = []
    return solved(operator_norm(cp.Constant(h @ stack), groups, constraints), constraints)


def least_residual(problem, H, omega):
    """The optimum of (17)."""
    z = cp.Variable(problem.A.shape[1])
    residual = H.T @ (problem.mean_matrix @ (problem.signals.centre + z) - omega)
    inside = [cp.pnorm(P @ z, p) <= 1 for P, p in groups_of(problem.signals)]
    return solved(cp.norm_inf(residual), inside)
