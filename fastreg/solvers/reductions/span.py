"""Solves wide X in a basis of its rows' span, where the optimum lies."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dpotrf

from fastreg.data.centred import Centred
from fastreg.data.costs import LARGEST_FACTOR
from fastreg.data.rows import Array
from fastreg.data.samples import Samples
from fastreg.data.structure import as_dense
from fastreg.problem.penalty import Penalty
from fastreg.problem.settings import Fit, Model

from ..descents import Problem
from ..factor import MEAN_SHARE
from .least_norm import with_settled_shifts
from .separation import named_columns

# A descent uses the span up to this many rows: finding it costs about n_samples / 30 passes.
SPAN_ROWS = 2000
# With a smaller pivot, the rows' Gram matrix has lost too many digits, and QR takes over.
ORTHONORMAL_PIVOT = 1e-5
# With larger means X is centred in a copy, before its Gram matrix and not after.
TOLERATED_SQUARED_MEAN = 100.0
# A direction is rounding error below this share of the columns that it is made of.
COLUMN_ROUNDING = 1e-14
# Sparse X is made dense up to this size, to get the least norm.
LEAST_NORM_CELLS = 1 << 22


class Basis(NamedTuple):
    """`samples` holds the rows' coordinates in an orthonormal basis, which keeps the penalty."""

    samples: Samples
    to_features: Callable[[Array], Array]
    centre: Array
    constant: float  # of an extra column, which keeps the centred rows independent


class Span(NamedTuple):
    problem: Problem
    original: Problem
    basis: Basis
    scales: Array | float  # of the columns, which make the penalty the same on all

    def expanded(self, fits: list[Fit]) -> Iterator[Fit]:
        """All in one pass."""
        _, to_features, centre, constant = self.basis
        extended = to_features(np.vstack([fit.coef for fit in fits]))
        for fit, own in zip(fits, np.split(extended, len(fits)), strict=True):
            intercept = fit.intercept + own[:, -1] * constant - own[:, :-1] @ centre
            coef, intercept = with_settled_shifts(
                self.original, (own[:, :-1] * self.scales, intercept)
            )
            fit = fit._replace(coef=coef, intercept=intercept)
            if fit.separating_columns is not None:
                fit = fit._replace(separating_columns=named_columns(self.original.rows, coef))
            if fit.singular is not None:
                n_zeros = min(self.original.rows.n_samples, coef.shape[1]) - len(fit.singular)
                fit = fit._replace(singular=np.pad(fit.singular, (0, n_zeros)))
            yield fit


def in_span(problem: Problem, data: Centred, n_solves: int, start: Model | None) -> Span | None:
    """None unless X is wide, and the penalty is L2 on every column or on none. Without one, the
    least norm lies in the span, which is worth a small dense copy of X."""
    rows, unit = problem.rows, problem.unit
    if not (rows.n_samples < rows.n_features and unit.is_smooth):
        return None
    is_free, is_very_wide = bool(unit.is_free.all()), 2 * rows.n_samples < rows.n_features
    if problem.loss.is_quadratic and n_solves == 1:
        is_worth_it = is_free or rows.n_samples < LARGEST_FACTOR
    else:
        is_cold = is_very_wide and (is_free or start is None)
        is_worth_it = rows.n_samples <= SPAN_ROWS and (n_solves > 1 or is_cold)
    if not is_worth_it or problem.has_free_columns != is_free:
        return None
    if not (samples := as_dense(rows, LEAST_NORM_CELLS * (is_free and is_very_wide))):
        return None
    l2 = unit.l2[: rows.n_features]
    strength = l2[0]
    scales: Array | float = 1.0
    if (l2 != strength).any():
        strength, scales = 1.0, l2**-0.5
        samples = samples.replacing(X=samples.matrix.to_array() * scales)
    if samples is not rows:
        data = problem._replace(rows=samples).centred()
    basis = _basis_of(samples, data)
    l2 = np.tile(
        np.append(np.full(basis.samples.n_features, strength), 0), len(unit.l2) // (len(l2) + 1)
    )
    reduced = problem._replace(rows=basis.samples, unit=Penalty(np.zeros(len(l2)), l2))
    return Span(reduced, problem, basis, scales)


def _basis_of(samples: Samples, data: Centred) -> Basis:
    rows = samples.weighted_rows()
    assert rows is not None
    constant = float(np.sqrt(data.variance.sum() / rows.n_samples)) * data.fit_intercept
    X, centre, n_threads = rows.matrix.to_array(), data.centre, rows.n_threads
    rest = centre
    if centre @ centre > TOLERATED_SQUARED_MEAN * data.variance.sum():
        X, rest = X - centre, np.zeros(len(centre))
    transposed = Samples(X.T, centre, n_threads=n_threads)
    try:
        gram = transposed.column_sums("gram").for_coef[0, :-1, :-1] / 2
        along_rest = rows.replacing(X=X).predict(rest[None], np.zeros(1), "scores", False)
    except ValueError:
        samples.column_sums("curved_X")  # names the bad cell as the caller knows it
        raise
    gram -= along_rest + along_rest[:, None] - rest @ rest - constant**2
    if not np.isfinite(gram).all():
        raise ValueError("X is too large: its squares overflow; rescale it")
    factor, failed = dpotrf(gram, lower=1)
    if not failed and (factor.diagonal() ** 2 > ORTHONORMAL_PIVOT * gram.diagonal().max()).all():

        def to_features(coef: Array) -> Array:
            shares = scipy.linalg.solve_triangular(factor, coef.T, trans="T", lower=True).T
            totals = shares.sum(axis=1, keepdims=True)
            products = transposed.predict(shares, np.zeros(len(coef)), "scores")
            return np.hstack((products.T - totals * rest, totals * constant))

        return Basis(rows.replacing(X=factor), to_features, centre, constant)

    X = np.column_stack((X - rest, np.full(len(X), constant)))
    basis = _row_basis(X, np.append(centre, 0) * np.sqrt(len(X)))
    return Basis(rows.replacing(X=X @ basis), lambda coef: coef @ basis.T, centre, constant)


def _row_basis(X: Array, removed_lengths: Array) -> Array:
    """Orthonormal columns that span X's rows. Centring took `removed_lengths` from X's columns."""
    lengths = np.linalg.norm(X, axis=0) + MEAN_SHARE * np.abs(removed_lengths)
    # Householder steps keep small features' digits if the large ones come first.
    order = np.argsort(-lengths, kind="stable")
    basis, triangle, _ = scipy.linalg.qr(X.T[order], mode="economic", pivoting=True)
    is_real = np.abs(triangle.diagonal()) > COLUMN_ROUNDING * (lengths[order] @ np.abs(basis))
    is_real[0] = True
    kept: Array = basis[np.argsort(order)][:, is_real]
    return kept
