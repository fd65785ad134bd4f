"""For softmax: (mean class covariance) x (one Gram matrix) + penalty.

Along each eigenvector of the first that is a multiple of the Gram matrix plus the penalty, whose
Cholesky factor, unlike its eigenvectors, does not suffer from the columns' units. It steers well,
but proves nothing: a class may have far less curvature in some rows than in the mean.
"""

import numpy as np

from fastreg.data.rows import Array
from fastreg.problem.hessians import class_pairs, grams
from fastreg.problem.objective import Objective

from ..factor import JITTER, RESOLVED_PIVOT, Cholesky, cholesky
from ..panels import PANEL_PRODUCTS, threaded_product
from .block import NO_CURVATURE, cover_missed_rows

CLASS_MATRIX_ROWS = 2048
# Class eigenvalues within this factor share a Cholesky factor.
SHARED_EIGENVALUES = 2.0
# Of a trace of 1. Less would suit very rare classes, but for a saturated class it would magnify the
# slopes' rounding into huge steps along collinear columns.
LEAST_EIGENVALUE = 1e-6
# A solve for a few lines costs as much as this many more, since it must read the whole factor.
CALL_LINES = 16


class Kronecker:
    is_whole = False

    def __init__(self, objective: Objective, theta: Array, subsampling: int) -> None:
        sample = objective.subsampled(subsampling)
        (self.gram,), totals = grams(sample.data, sample.loss, sample.expand(theta), by_pairs=False)
        if not objective.data.fit_intercept:
            self.gram[-1, :-1] = self.gram[:-1, -1] = 0
        if sample is not objective:
            exact, on_diagonal = objective.diagonals(theta), np.einsum("jj->j", self.gram)
            on_diagonal += cover_missed_rows(on_diagonal, exact.sum(axis=0))
            totals = exact[:, -1]
        values, vectors = np.linalg.eigh(_class_covariance(objective, theta, totals))
        self.values, self.vectors = np.maximum(values[1:], LEAST_EIGENVALUE), vectors[:, 1:]

    def factorised(self, objective: Objective) -> "KroneckerFactor":
        return KroneckerFactor(self, objective)


class _Solver:
    """Goes over to the inverse matrix once it has served long enough to pay for that. A product
    is five times as fast as two triangular solves, and has threads."""

    def __init__(self, factor: Cholesky, pivot: float, n_threads: int | None) -> None:
        self.matrix: Cholesky | Array = factor
        self.n_threads, side = n_threads, len(factor.lower)
        may_invert = pivot > RESOLVED_PIVOT[np.float64] and side**3 / 3 <= PANEL_PRODUCTS
        self.lines_to_go = side if may_invert else np.inf

    def __call__(self, lines: Array) -> Array:
        if isinstance(self.matrix, Cholesky):
            self.lines_to_go -= len(lines) + CALL_LINES
            if self.lines_to_go > 0:
                return self.matrix(lines)
            self.matrix = self.matrix.inverse()
        return threaded_product(lines, self.matrix.T, self.n_threads)


class KroneckerFactor:
    """Under the objective's penalty."""

    def __init__(self, model: Kronecker, objective: Objective) -> None:
        self.objective, self.vectors, self.smallest_pivot = objective, model.vectors, 1.0
        # No row feels a coefficient that is held, so on its centred column it is an intercept.
        self.held_centres = None
        if objective.places is not None:
            is_held = 1 - objective.expand(np.ones(objective.size))
            self.held_centres = is_held * np.append(objective.data.centre, 0)
        self.groups: list[tuple[slice, _Solver]] = []
        values, l2, start = model.values, objective.expand(objective.penalty.l2).max(axis=0), 0
        while start < len(values):
            end = int(np.searchsorted(values, SHARED_EIGENVALUES * values[start], side="right"))
            hessian = values[start:end].mean() * model.gram
            on_diagonal = np.einsum("jj->j", hessian)
            on_diagonal += l2
            on_diagonal[on_diagonal < NO_CURVATURE] = 1
            solve, pivot = cholesky(hessian, JITTER[objective.data.dtype])
            self.groups.append((slice(start, end), _Solver(solve, pivot, objective.rows.n_threads)))
            self.smallest_pivot, start = min(self.smallest_pivot, pivot), end

    def solve(self, slopes: Array) -> Array:
        objective, slopes = self.objective, self.objective.expand(slopes)
        if self.held_centres is not None:
            slopes -= self.held_centres * slopes[:, -1:]
        rotated = threaded_product(self.vectors.T, slopes, objective.rows.n_threads)
        for group, solve in self.groups:
            rotated[group] = solve(rotated[group])
        step = threaded_product(self.vectors, rotated, objective.rows.n_threads)
        if self.held_centres is not None:
            step[:, -1] -= (self.held_centres * step).sum(axis=1)
        return objective.gather(step)


def _class_covariance(objective: Objective, theta: Array, totals: Array) -> Array:
    """The mean of diag(p) - p p^T, scaled to trace 1: from some rows, blended with the matrix that
    each class's total curvature implies, since those rows may lack a class."""
    pairs = class_pairs(objective.model(theta), objective.rows.spread_rows(CLASS_MATRIX_ROWS))
    shares = totals / max(totals.sum(), 1e-300) + 1e-12
    blend = np.zeros_like(pairs)
    for portion, affinity in ((0.8, pairs), (0.2, np.outer(shares, shares))):
        np.fill_diagonal(affinity, 0)
        blend += portion * affinity / max(affinity.sum(), 1e-300)
    covariance: Array = np.diag(blend.sum(axis=0)) - blend
    return covariance
