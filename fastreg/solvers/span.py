"""Solves wide or ill-conditioned X in a basis of its rows' span, where the optimum lies."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dpotrf

from fastreg.data.centred import Centred
from fastreg.data.derived import derive
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples

from .factor import MEAN_SHARE, Factor
from .penalty import Strength

# With a smaller pivot, the rows' Gram matrix has lost too many digits, and QR takes over.
SMALLEST_PIVOT = 1e-5
# With larger means X is centred in a copy, before its Gram matrix and not after.
TOLERATED_SQUARED_MEAN = 100.0
ROUNDING = 1e-14
DENSIFIED_CELLS = 1 << 22


class Span(NamedTuple):
    """`samples` holds the rows' coordinates in an orthonormal basis, which keeps the penalty."""

    samples: Rows
    to_features: Callable[[Array], Array]
    centre: Array
    constant: float  # of an extra column, which keeps the centred rows independent

    def expand(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        extended = self.to_features(coef)
        coef = np.ascontiguousarray(extended[:, :-1])
        return coef, intercept + extended[:, -1] * self.constant - coef @ self.centre


def at_hand_if_dense(rows: Rows, may_densify: bool) -> Samples | None:
    """Rows that `reduce_to_span` can take. Without a penalty the span is worth a small dense copy
    of wide, sparse X: the least norm lies in it."""
    n_cells = rows.n_samples * rows.n_features
    samples = rows.in_memory(n_cells)
    if samples and samples.is_sparse:
        is_worth_it = (
            may_densify and n_cells <= DENSIFIED_CELLS and 2 * rows.n_samples < rows.n_features
        )
        return samples.replacing(X=samples.matrix.toarray()) if is_worth_it else None
    return samples


def reduce_to_span(samples: Samples, data: Centred, l2: Strength) -> Span:
    """For dense X. A penalty that differs by column becomes 1 on the span."""
    if not isinstance(l2, float):
        scales = l2**-0.5
        scaled = samples.replacing(X=samples.matrix * scales)
        span = reduce_to_span(scaled, Centred(scaled, data.fit_intercept), 1.0)
        extended = np.append(scales, 1)
        return span._replace(
            to_features=lambda coef: span.to_features(coef) * extended, centre=span.centre / scales
        )
    rows = samples.weighted_rows()
    assert rows is not None
    constant = float(np.sqrt(data.variance.sum() / rows.n_samples)) * data.fit_intercept
    X, centre, n_threads = rows.matrix, data.centre, rows.n_threads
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
    if not failed and (factor.diagonal() ** 2 > SMALLEST_PIVOT * gram.diagonal().max()).all():

        def to_features(coef: Array) -> Array:
            shares = scipy.linalg.solve_triangular(factor, coef.T, trans="T", lower=True).T
            totals = shares.sum(axis=1, keepdims=True)
            products = transposed.predict(shares, np.zeros(len(coef)), "scores")
            return np.hstack((products.T - totals * rest, totals * constant))

        return Span(rows.replacing(X=factor), to_features, centre, constant)

    X = np.column_stack((X - rest, np.full(len(X), constant)))
    basis = _row_basis(X, np.append(centre, 0) * np.sqrt(len(X)))
    return Span(rows.replacing(X=X @ basis), lambda coef: coef @ basis.T, centre, constant)


def on_span(l2: Strength) -> float:
    return l2 if isinstance(l2, float) else 1.0


def orthogonalise(data: Centred, factor: Factor) -> Span:
    """Rotate X so that its columns are nearly orthogonal, and a Gram matrix resolves what their
    nearly equal directions hid."""
    rows, centre = data.samples, data.centre
    condensed = factor.condensed()[:, : rows.n_features]
    basis = _row_basis(condensed, centre * np.sqrt(rows.total_weight))

    def rotate(part: Samples) -> Samples:
        part = part.weighted_rows() or part
        return part.replacing(X=(part.dense() - centre) @ basis)

    rotated = derive(rows, rotate, rows.n_samples * rows.n_features)
    extended = np.vstack((basis, np.zeros(basis.shape[1])))
    return Span(rotated, lambda coef: coef @ extended.T, data.centre, 0.0)


def _row_basis(X: Array, removed_lengths: Array) -> Array:
    """Orthonormal columns that span X's rows. Centring took `removed_lengths` from X's columns."""
    lengths = np.linalg.norm(X, axis=0) + MEAN_SHARE * np.abs(removed_lengths)
    # Householder steps keep small features' digits if the large ones come first.
    order = np.argsort(-lengths, kind="stable")
    basis, triangle, _ = scipy.linalg.qr(X.T[order], mode="economic", pivoting=True)
    # A direction counts if it stands out from the rounding of the columns that it is made of.
    is_real = np.abs(triangle.diagonal()) > ROUNDING * (lengths[order] @ np.abs(basis))
    is_real[0] = True
    kept: Array = basis[np.argsort(order)][:, is_real]
    return kept
