"""Approximate inverses of the Hessian, from the cheapest to the exact one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf

from fastreg.data.rows import Array

from .factor import cholesky_solve
from .hessians import FLOAT32_PIVOT, JITTER, cover_missed_rows, diagonal_rows, grams, whole_hessian
from .objective import Objective

CLASS_MATRIX_ROWS = 2048
# Class eigenvalues within this factor share a Cholesky factor.
SHARED_EIGENVALUES = 2.0


class Preconditioner(NamedTuple):
    solve: Callable[[Array], Array]
    smallest_pivot: float = 1.0  # as a share of its diagonal: tiny where columns are collinear


def identity(objective: Objective, theta: Array, thinning: int = 1) -> Preconditioner:
    """Slow, but its steps never leave the rows' span."""
    data = objective.data
    curvature = np.append(np.full(objective.n_coef, data.variance.max() or 1), 1)
    return Preconditioner(lambda gradient: gradient / (2 * data.samples.total_weight * curvature))


def diagonal(objective: Objective, theta: Array, thinning: int = 1) -> Preconditioner:
    rows = diagonal_rows(objective, theta)
    rows[:, :-1] += objective.l2
    curvature = objective.from_rows(rows)
    inverse = 1 / np.where(curvature > 1e-300, curvature, 1)

    equal_shares = np.full(objective.n_outputs, 1 / objective.n_outputs)

    def solve(gradient: Array) -> Array:
        step: Array = inverse * gradient
        if objective.n_outputs > 1:  # adding the same to every class changes no probability
            for part in objective.split(step):
                part -= equal_shares @ part
        return step

    return Preconditioner(solve)


def full(objective: Objective, theta: Array, thinning: int = 1) -> Preconditioner:
    """The Cholesky factor of the Hessian, or with `thinning` of some rows' Hessian."""
    n_outputs, size = objective.n_outputs, objective.n_features + 1
    hessian = whole_hessian(objective, theta, thinning)
    curvature = hessian.reshape(-1)[:: len(hessian) + 1].reshape(n_outputs, size)
    if thinning > objective.thinning:
        cover_missed_rows(curvature, diagonal_rows(objective, theta))
    _add_penalty(curvature, objective)
    if n_outputs > 1:  # any curvature will do along the direction that the gradient never takes
        same_column = np.einsum("kjlj->klj", hessian.reshape(n_outputs, size, n_outputs, size))
        same_column += curvature.min(axis=0) / n_outputs
    factor, pivot = _cholesky(hessian, JITTER[objective.data.dtype])
    if pivot < FLOAT32_PIVOT and objective.data.use_float64():
        return full(objective, theta, thinning)
    if n_outputs == 1:
        return Preconditioner(
            lambda gradient: cholesky_solve(factor, gradient[None], True)[0], pivot
        )

    def solve(gradient: Array) -> Array:
        step = cholesky_solve(factor, objective.as_rows(gradient).reshape(1, -1), True)
        rows = step.reshape(n_outputs, size)
        return objective.from_rows(rows - rows.mean(axis=0))

    return Preconditioner(solve, pivot)


def kronecker(objective: Objective, theta: Array, thinning: int = 1) -> Preconditioner:
    """For softmax: (mean class covariance) x (one Gram matrix) + penalty.

    Along each eigenvector of the first that is a multiple of the Gram matrix plus the penalty,
    whose Cholesky factor, unlike its eigenvectors, does not suffer from the columns' units.
    """
    (gram,), class_totals = grams(objective, theta, thinning, by_pairs=False)
    if thinning > objective.thinning:
        exact = diagonal_rows(objective, theta)
        class_totals = exact[:, -1]
        cover_missed_rows(np.einsum("jj->j", gram), exact.sum(axis=0))
    values, vectors = np.linalg.eigh(_class_covariance(objective, theta, class_totals))
    values, vectors = np.maximum(values[1:], 1e-12), vectors[:, 1:]
    groups, smallest_pivot, start = [], 1.0, 0
    while start < len(values):
        end = int(np.searchsorted(values, SHARED_EIGENVALUES * values[start], side="right"))
        hessian = values[start:end].mean() * gram
        _add_penalty(np.einsum("jj->j", hessian)[None], objective)
        factor, pivot = _cholesky(hessian, JITTER[objective.data.dtype])
        groups.append((slice(start, end), factor))
        smallest_pivot, start = min(smallest_pivot, pivot), end
    if smallest_pivot < FLOAT32_PIVOT and objective.data.use_float64():
        return kronecker(objective, theta, thinning)

    def solve(gradient: Array) -> Array:
        rotated = vectors.T @ objective.as_rows(gradient)
        for group, factor in groups:
            rotated[group] = cholesky_solve(factor, rotated[group], True)
        return objective.from_rows(vectors @ rotated)

    return Preconditioner(solve, smallest_pivot)


def _add_penalty(curvature: Array, objective: Objective) -> None:
    curvature[:, :-1] += objective.l2
    if curvature.min() < 1e-300:  # such a column has no gradient either
        curvature[curvature < 1e-300] = 1


def _class_covariance(objective: Objective, theta: Array, totals: Array) -> Array:
    """The mean of diag(p) - p p^T, scaled to trace 1: from some rows, blended with the matrix that
    each class's total curvature implies, since those rows may lack a class."""
    part = objective.data.samples.spread_rows(CLASS_MATRIX_ROWS)
    p = part.predict(*objective.uncentred(theta), "proba")
    pairs = (p.T if part.weight is None else p.T * part.weight) @ p
    shares = totals / max(totals.sum(), 1e-300) + 1e-12
    blend = np.zeros_like(pairs)
    for portion, affinity in ((0.8, pairs), (0.2, np.outer(shares, shares))):
        np.fill_diagonal(affinity, 0)
        blend += portion * affinity / max(affinity.sum(), 1e-300)
    covariance: Array = np.diag(blend.sum(axis=0)) - blend
    return covariance


def _cholesky(hessian: Array, jitter: float) -> tuple[Array, float]:
    """Return the lower factor, and its smallest squared pivot as a share of the diagonal."""
    on_diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
    while jitter < 1e6:
        on_diagonal *= 1 + jitter
        factor, failed = dpotrf(hessian.T, 1, 0)
        if not failed:
            return factor, float((factor.diagonal() ** 2 / on_diagonal).min())
        jitter *= 100
    return np.diag(np.sqrt(on_diagonal)), 0.0
