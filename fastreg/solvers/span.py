"""With more features than samples, the optimum lies in the span of the rows: solve it there."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpotrf

from fastreg.data.centred import Centred
from fastreg.data.samples import Array, Samples

# With a smaller pivot, the rows' Gram matrix has lost too many digits, and QR takes over.
SMALLEST_PIVOT = 1e-5
DENSIFIED_CELLS = 1 << 22


class Span(NamedTuple):
    """`samples` holds the rows' coordinates in an orthonormal basis, which keeps the penalty."""

    samples: Samples
    to_features: Callable[[Array], Array]
    centre: Array
    constant: float  # of an extra column, which keeps the centred rows independent

    def expand(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        extended = self.to_features(coef)
        coef = np.ascontiguousarray(extended[:, :-1])
        return coef, intercept + extended[:, -1] * self.constant - coef @ self.centre


def densified_if_wide(samples: Samples) -> Samples:
    """Without a penalty, the span is worth a small dense copy: the least norm lies in it."""
    is_small = samples.n_samples * samples.n_features <= DENSIFIED_CELLS
    if samples.is_sparse and is_small and 2 * samples.n_samples < samples.n_features:
        return samples.replacing(X=samples.matrix.toarray())
    return samples


def reduce_to_span(data: Centred) -> Span:
    """For dense X."""
    rows = data.samples.weighted_rows()
    assert rows is not None
    X = np.empty((rows.n_samples, rows.n_features + 1))
    np.subtract(rows.matrix, data.centre, out=X[:, :-1])
    constant = float(np.sqrt(data.variance.sum() / len(X))) * data.fit_intercept
    X[:, -1] = constant
    gram = dsyrk(1.0, X.T, trans=1, lower=1)
    if not np.isfinite(gram).all():
        data.samples.column_sums("curved_X")  # names a NaN, if that is the cause
        raise ValueError("X is too large: its squares overflow; rescale it")
    factor, failed = dpotrf(gram, lower=1)
    if not failed and (factor.diagonal() ** 2 > SMALLEST_PIVOT * gram.diagonal()).all():

        def to_features(coef: Array) -> Array:
            shares: Array = scipy.linalg.solve_triangular(factor, coef.T, trans="T", lower=True)
            return shares.T @ X

        return Span(rows.replacing(X=factor), to_features, data.centre, constant)

    # Householder steps keep small features' digits if the large ones come first.
    order = np.argsort(-np.einsum("ij,ij->j", X, X), kind="stable")
    basis, triangle, pivots = scipy.linalg.qr(X.T[order], mode="economic", pivoting=True)
    sizes = np.abs(triangle.diagonal())
    rank = max(1, np.count_nonzero(sizes > 1e-14 * np.sqrt(len(X)) * sizes[0]))
    basis = basis[np.argsort(order), :rank]
    coordinates = triangle[:rank, np.argsort(pivots)].T
    return Span(rows.replacing(X=coordinates), lambda coef: coef @ basis.T, data.centre, constant)
