"""Ridge's hat matrix at many penalties, for X with no more rows than columns.

With rows scaled by the roots of their weights, and P = (X X' + alpha I)^-1,

    duals = P y,    coef = X' duals,    the left-out error of row i = duals_i / P_ii.

Nothing cancels, however close the fit. An intercept is a column of unbounded size, so it is
projected out of P. Columns whose size would round the others out of X X' join its factor by QR.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dpotrf, dtrtri

from ..data.centred import Centred
from ..data.rows import Array, Result
from ..data.samples import Samples
from ..inputs.slabs import slices
from ..problem.losses import SQUARED, check_loss
from ..problem.settings import Fit
from ..solvers.panels import gram, product
from .hat import BLOCK_CELLS, FEWEST_ROWS, LARGEST_GAP, Inverse, in_order

# The most by which inverting a Gram matrix may multiply its rounding error.
LARGEST_CONDITION = 1e8
# The same for sparse X less its heavy columns, since QR of all the others would cost far more.
# What then remains comes from repeated rows, and so would the error of QR.
LARGEST_SPARSE_CONDITION = 1e12
COLUMN_CELLS, FEWEST_COLUMNS = 1 << 19, 1024  # of a block of columns


class WideHat:
    """As `TallHat`."""

    def __init__(self, rows: Samples, data: Centred, alpha: float) -> None:
        self.rows, self.data = rows, data
        n_samples = rows.n_samples
        self.roots = (
            np.ones(n_samples) if rows.weight is None else np.sqrt(rows.weight, dtype=float)
        )
        self.step = max(COLUMN_CELLS // n_samples, FEWEST_COLUMNS)
        sizes = data.mean_square if rows.storage.skips_zeros else data.squares
        by_size = np.argsort(-sizes, kind="stable")
        for n_heavy in (0, n_samples, rows.n_features):
            root = self._root(by_size[:n_heavy], np.sort(by_size[n_heavy:]), alpha)
            if root is not None:
                break
        assert root is not None  # with every column heavy, there is no Gram matrix to fail
        self.inverse = Inverse.from_root(root, n_samples, alpha)
        self.targets = rows.y.reshape(n_samples, -1).T * self.roots
        check_loss(float(np.vdot(self.targets, self.targets)), SQUARED)
        self.slopes = self.targets @ self.inverse.vectors

    def _columns(self, indices: Array) -> Array:
        """Centred and weighted, as a dense copy."""
        X = self.rows.matrix.columns(indices).to_dense(float)  # which may be the caller's
        X = X - self.data.centre[indices]
        return X if self.rows.weight is None else X * self.roots[:, None]

    def _gram(self, indices: Array) -> Array:
        rows, total = self.rows, np.zeros((self.rows.n_samples,) * 2)
        if rows.storage.skips_zeros and len(indices):  # the projection will centre it
            X = rows.matrix.columns(indices).to_array().astype(float)
            return np.asarray((X @ X.T).toarray() * self.roots * self.roots[:, None])
        parts = slices(len(indices), self.step)
        for each in in_order(
            lambda part: gram(self._columns(indices[part])), parts, rows.n_threads
        ):
            total += each
        return total

    def _root(self, heavy: Array, light: Array, alpha: float) -> Array | None:
        """S, with S S' = P. None if the Gram matrix of the light columns has too few digits."""
        matrix, ones = self._gram(light), self.roots / np.linalg.norm(self.roots)
        squares, order = matrix.diagonal().copy(), np.arange(len(ones))
        if self.data.fit_intercept:  # any finite size is projected out, and this one is harmless
            matrix += np.outer(ones, squares.mean() * ones)
        matrix[order, order] += alpha
        triangle, failed = dpotrf(matrix.T, overwrite_a=1)
        if failed:
            return None
        for part in reversed(slices(len(heavy), self.step)):
            lines = [self._columns(np.sort(heavy[part])).T, triangle[:, order.argsort()]]
            if self.data.fit_intercept:
                lines.append(np.median(np.linalg.norm(lines[0], axis=1)) * ones)
            stack = np.vstack(lines)
            # Householder steps keep the small lines' digits if the large ones come first.
            stack = stack[np.argsort(-np.abs(stack).max(axis=1), kind="stable")]
            triangle, order = scipy.linalg.qr(stack, overwrite_a=True, mode="r", pivoting=True)
            triangle = triangle[: len(order)]
        root: Array = dtrtri(triangle)[0][order.argsort()]
        if self.data.fit_intercept:
            along = ones @ root
            root -= np.outer(root @ along, along / (along @ along))
        condition = (squares * np.einsum("ij,ij->i", root, root)).max()
        is_lenient = len(heavy) and self.rows.storage.skips_zeros
        largest = LARGEST_SPARSE_CONDITION if is_lenient else LARGEST_CONDITION
        return root if condition < largest or not len(light) else None

    def errors(self, alphas: Array, keep: Callable[[slice, Array], Result]) -> Iterator[Result]:
        rows, vectors, shrinkage = self.rows, self.inverse.vectors, self.inverse.shrinkage(alphas)
        steps = (shrinkage[:, None] * self.slopes).reshape(-1, rows.n_samples)

        def of_block(part: slice) -> Result:
            duals = (steps @ vectors[part].T).reshape(len(alphas), rows.n_targets, -1)
            duals /= (shrinkage @ np.square(vectors[part]).T * self.roots[part])[:, None]
            return keep(part, duals)

        n_rows = max(BLOCK_CELLS // len(steps), FEWEST_ROWS)
        return in_order(of_block, slices(rows.n_samples, n_rows), rows.n_threads)

    def fit(self, alphas: Array) -> Fit | None:
        """With a penalty for each target. The duality gap is the proof."""
        rows, centre, roots = self.rows, self.data.centre, self.roots
        duals = product(self.inverse.shrinkage(alphas) * self.slopes, self.inverse.vectors.T)
        shares = duals * roots
        coef = shares @ rows.matrix.to_array() - np.outer(shares.sum(axis=1), centre)
        coef, intercept = np.ascontiguousarray(coef), np.zeros(rows.n_targets)
        scores = rows.predict(coef, intercept, "scores").reshape(rows.n_samples, -1)
        residuals = self.targets - scores.T * roots
        if self.data.fit_intercept:
            intercept = residuals @ roots / rows.total_weight
            residuals -= np.outer(intercept, roots)
        value = float(np.vdot(residuals, residuals) + alphas @ (coef * coef).sum(axis=1))
        gap = float(np.square(residuals - alphas[:, None] * duals).sum())
        return Fit(coef, intercept, 1, gap / value, True) if gap < LARGEST_GAP * value else None
