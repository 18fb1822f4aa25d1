"""Regression fits, against the fastest least-absolute-deviation programs and against CVXPY.

Each contender returns its objective, or with bad rows of X its coefficients. R's quantreg and
robustbase take part if `Rscript` is on the PATH; they run in a process that is started, and given
the data, before the clock starts.
"""

import shutil
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

import certest as ce
from benchmarks.cases.outliers import FAMILIES, make_data
from benchmarks.harness import Case

R_SERVER = """
requests <- file("stdin", "r")
while (length(words <- scan(requests, "", nlines = 1, quiet = TRUE))) {
  if (words[1] == "load") {
    size <- as.integer(words[3:5])
    table <- matrix(readBin(words[2], "double", size[1] * (size[2] + size[3])), size[1])
    X <- table[, 1:size[2]]; Y <- table[, -(1:size[2]), drop = FALSE]; total <- 0
  } else if (words[1] == "lmrob") {
    total <- coef(robustbase::lmrob(Y[, 1] ~ X[, -ncol(X)]))
  } else {
    setTimeLimit(elapsed = 60); fit <- getExportedValue("quantreg", words[1]); total <- 0
    tau <- as.numeric(words[2])
    for (j in seq_len(ncol(Y))) {
      y <- Y[, j]; r <- y - X %*% suppressWarnings(fit(X, y, tau))$coef
      total <- total + sum(abs(r)) + (2 * tau - 1) * sum(r)
    }
  }
  cat(sprintf("%.17g", total), "\\n"); flush(stdout())
}
"""


@dataclass(frozen=True)
class Data:
    """`design` is X with a column of ones, stored by columns, as the peers want it."""

    X: np.ndarray
    y: np.ndarray
    design: np.ndarray

    @classmethod
    def of(cls, X, y):
        data = cls(X, y, np.vstack([X.T, np.ones(len(X))]).T.copy(order="F"))
        if R.process:
            R.load(data)
        return data

    def loss(self, fit, quantile):
        """Sum twice the check function, |r| at the median, of each `fit(design, y)`."""
        responses = np.ascontiguousarray(self.y.reshape(len(self.y), -1).T)
        with warnings.catch_warnings(action="ignore"):
            coefficients = np.array([fit(self.design, y) for y in responses])
        residuals = responses - coefficients @ self.design.T
        return np.abs(residuals).sum() + (2 * quantile - 1) * residuals.sum()


class R:
    """R, which the warm-up starts."""

    process = None

    @classmethod
    def ask(cls, request):
        print(request, file=cls.process.stdin, flush=True)
        return np.array(cls.process.stdout.readline().split(), dtype=float).squeeze()

    @classmethod
    def load(cls, data):
        table = np.column_stack([data.design, data.y])
        rows, columns = data.design.shape
        with tempfile.NamedTemporaryFile() as file:
            table.T.tofile(file.name)
            cls.ask(f"load '{file.name}' {rows} {columns} {table.shape[1] - columns}")

    @classmethod
    def fit(cls, function, data):
        if not cls.process:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            cls.process = subprocess.Popen(["Rscript", "-e", R_SERVER], **pipes)
            cls.load(data)
        return cls.ask(function)


def one_output(family, rows, coefficients, tiny):
    X, y = make_data(family, rows, coefficients, tiny)
    if family == "low-rank":
        X[:, -3:] = X[:, :3]
    return Data.of(X, y.round() if family == "tied" else y)


def several_outputs(rows, coefficients, outputs, tiny):
    rng = np.random.default_rng(2027)
    X = rng.standard_normal((min(rows, 100) if tiny else rows, coefficients - 1))
    slopes = rng.standard_normal((X.shape[1], min(outputs, 3) if tiny else outputs))
    scale = np.where(rng.random((len(X), 1)) < 0.1, 100, 1)
    return Data.of(X, X @ slopes + scale * rng.standard_normal((len(X), slopes.shape[1])))


def ours(data, **options):
    with warnings.catch_warnings(action="ignore", category=ce.DependentColumnsWarning):
        return ce.RobustRegressor(balance=None, **options).fit(data.X, data.y).objective_


def summary(data):
    return ce.RobustRegressor().fit(data.X, data.y).summary().objective


def default_quantile(quantile, data):
    return 2 * ce.RobustRegressor(quantile=quantile).fit(data.X, data.y).objective_


def pyqreg(preprocess, quantile, data):
    from pyqreg import QuantReg

    def fit(design, y):
        if preprocess:
            return QuantReg(y, design).fit_preproc_ipm(quantile, np.random.default_rng(0))
        return QuantReg(y, design).fit_ipm(quantile)

    return data.loss(fit, quantile)


def pinball(method, quantile, data):
    from pinball.linear.solvers import get_solver

    solver = get_solver(method)
    return data.loss(lambda design, y: solver.solve(design, y, quantile).coefficients, quantile)


def clarabel(data, norm, dead_zone):
    import cvxpy as cp

    coefficients = cp.Variable((data.design.shape[1], data.y.shape[1]))
    sizes = cp.norm(data.y - data.design @ coefficients, norm, axis=1)
    loss = cp.sum(cp.pos(sizes - dead_zone) if dead_zone else sizes)
    return cp.Problem(cp.Minimize(loss)).solve(solver=cp.CLARABEL)


def peers(method, quantile=0.5):
    found = {
        "pyqreg2": partial(pyqreg, method == "pfn", quantile),
        f"pinball-qr {method}": partial(pinball, method, quantile),
    }
    if shutil.which("Rscript"):
        found[f"quantreg {method}"] = partial(R.fit, f"rq.fit.{method} {quantile}")
    return found


def one_output_case(family, rows, coefficients):
    return Case(
        f"plain fit, {rows:,} x {coefficients}, {family}",
        partial(one_output, family, rows, coefficients),
        ours,
        peers("pfn"),
        seconds=10,
    )


def quantile_case(family, quantile):
    return Case(
        f"default fit of the {quantile} quantile, 1,000,000 x 10, {family}",
        partial(one_output, family, 1_000_000, 10),
        partial(default_quantile, quantile),
        peers("pfn", quantile),
        seconds=10,
    )


def three_outputs_case(name, norm, dead_zone):
    return Case(
        f"three outputs, 10,000 x 10, {name}",
        partial(several_outputs, 10_000, 10, 3),
        partial(ours, norm=norm, dead_zone=dead_zone),
        {"CVXPY, Clarabel": partial(clarabel, norm=norm, dead_zone=dead_zone)},
        agrees=lambda ours, peer: -1e-7 < ours / peer - 1 < 1e-9,  # Clarabel stops at 1e-8
    )


def bad_rows(family, rows, columns, tiny):
    """A tenth of the rows lie far out in X, and their responses do not."""
    X, _ = make_data(family, rows, columns + 1, tiny)
    rng = np.random.default_rng(1)
    y = X.sum(axis=1) + rng.standard_normal(len(X))
    X[::10, -1] += 20
    return Data.of(X, y)


def coefficients(regressor, data):
    fit = regressor.fit(data.X, data.y)
    return np.append(fit.intercept_, fit.coef_)


def against_lmrob(name, regressor, rows, columns):
    return Case(
        f"{name}, bad rows of X, {rows:,} x {columns}",
        partial(bad_rows, "Gaussian", rows, columns),
        partial(coefficients, regressor),
        {"robustbase lmrob": partial(R.fit, "lmrob")} if shutil.which("Rscript") else {},
        agrees=lambda ours, peer: bool(np.abs(ours - peer).max() < 4 / np.sqrt(rows)),
    )


def against_the_plain_fit(family, rows, columns):
    return Case(
        f"default fit, bad rows of X, {rows:,} x {columns}, {family}",
        partial(bad_rows, family, rows, columns),
        partial(coefficients, ce.RobustRegressor()),
        {"certest's plain fit": partial(coefficients, ce.RobustRegressor(balance=None))},
        agrees=lambda ours, plain: abs(ours[-1] - 1) <= min(0.05, abs(plain[-1] - 1)),
    )


def intervals(data):
    cert = ce.RobustRegressor().fit(data.X, data.y).certificate()
    return np.ptp(cert.coefficient_intervals(noise=1, outliers=len(data.y) // 20), axis=1)


def bounded_noise(rows, columns, tiny):
    X, _ = make_data("Gaussian", rows, columns + 1, tiny)
    y = X.sum(axis=1) + np.random.default_rng(1).uniform(-1, 1, len(X))
    y[: len(y) // 20] += 100
    return Data.of(X, y)


def lagged_record(tiny):
    from scipy.signal import lfilter

    rng = np.random.default_rng(2027)
    u, noise = rng.standard_normal((2, 1000 if tiny else 1_000_000))
    y = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u + 0.1 * noise)
    y[::100] += 50
    return u, y


CASES = [
    *(
        against_lmrob(name, regressor, *size)
        for name, regressor in [("default fit", ce.RobustRegressor()), ("MM", ce.MMRegressor())]
        for size in [(200, 3), (1_000_000, 10)]
    ),
    *(
        against_the_plain_fit(family, *size)
        for size in [(100_000, 20), (1_000_000, 10)]
        for family in ("Gaussian", "heavy-tailed", "categorical")
    ),
    *(
        Case(f"certified intervals, {rows:,} x 10", partial(bounded_noise, rows, 10), intervals)
        for rows in (1000, 100_000)
    ),
    one_output_case("Gaussian", 200, 3),
    one_output_case("Gaussian", 10_000, 10),
    *(
        one_output_case(family, *size)
        for size in [(100_000, 20), (1_000_000, 10)]
        for family in FAMILIES
    ),
    one_output_case("low-rank", 100_000, 20),
    *(quantile_case("Gaussian", quantile) for quantile in (0.25, 0.9, 0.99)),
    *(quantile_case(family, 0.9) for family in ("heavy-tailed", "categorical")),
    Case(
        "5,000 responses, 90 x 2, l1",
        partial(several_outputs, 90, 2, 5000),
        partial(ours, norm=1),
        peers("br"),
    ),
    three_outputs_case("l2", 2, 0),
    three_outputs_case("l2 with a dead zone", 2, 1),
    three_outputs_case("maximum norm", np.inf, 0),
    Case("three outputs, 1,000,000 x 10, l2", partial(several_outputs, 1_000_000, 10, 3), ours),
    Case(
        "fit and summary, 1,000,000 x 10",
        partial(one_output, "Gaussian", 10**6, 10),
        summary,
    ),
    Case(
        "identify and simulate, 1,000,000 samples",
        lagged_record,
        lambda record: ce.identify(*record).free_run_fit,
    ),
]
