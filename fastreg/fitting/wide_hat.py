"""Ridge's hat matrix at many penalties, for X with no more rows than columns.

With rows scaled by the roots of their weights, and P = (X X' + alpha I)^-1,

    duals = P y,    coef = X' duals,    the left-out error of row i = duals_i / P_ii.

Nothing cancels, however close the fit. An intercept is a column of unbounded size, so it is
projected out of P. Columns whose size would round the others out of X X' join its factor by QR.
A few penalties get a root of P each; more share the spectrum of the weakest one's.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from ..data.centred import Centred
from ..data.costs import SPARE_CELLS
from ..data.matrix import Matrix
from ..data.rows import Array, Result
from ..data.samples import Samples
from ..inputs.slabs import slices
from ..problem.losses import SQUARED, check_loss
from ..problem.settings import Fit
from ..solvers.panels import gram, product
from ._lapack import factorise_upper, invert_upper
from .hat import BLOCK_CELLS, FEWEST_ROWS, LARGEST_GAP, Inverse, in_order

# The most by which inverting a Gram matrix may multiply its rounding error.
LARGEST_CONDITION = 1e8
# The same for sparse X less its heavy columns, since QR of all the others would cost far more.
# What then remains comes from repeated rows, and so would the error of QR.
LARGEST_SPARSE_CONDITION = 1e12
COLUMN_CELLS, FEWEST_COLUMNS = 1 << 19, 1024  # of a block of columns
# A spectrum takes as long as this many roots, which are made side by side. With a third as many
# targets as rows, a root costs twice as much.
MOST_ROOTS, ROWS_PER_TARGET = 14, 3


class WideHat:
    """As `TallHat`."""

    def __init__(self, rows: Samples, data: Centred, alphas: Array) -> None:
        self.rows, self.data = rows, data
        n_samples = rows.n_samples
        self.roots = (
            np.ones(n_samples) if rows.weight is None else np.sqrt(rows.weight, dtype=float)
        )
        self.step = max(COLUMN_CELLS // n_samples, FEWEST_COLUMNS)
        self.targets = rows.y.reshape(n_samples, -1).T * self.roots
        check_loss(float(np.vdot(self.targets, self.targets)), SQUARED)
        sizes = data.mean_square if rows.storage.skips_zeros else data.squares
        by_size, alphas = np.argsort(-sizes, kind="stable"), np.unique(alphas)
        work = len(alphas) * (1 + ROWS_PER_TARGET * rows.n_targets / n_samples)
        n_cells = len(alphas) * n_samples**2
        has_few = work <= MOST_ROOTS and n_cells <= max(rows.n_values, SPARE_CELLS)
        # With every column heavy, there is no Gram matrix to fail.
        for n_heavy in (0, n_samples, rows.n_features):
            own = alphas if has_few and not n_heavy else alphas[:1]
            if roots := self._roots_at(own, by_size[:n_heavy], np.sort(by_size[n_heavy:])):
                break
        if len(own) == len(alphas):
            self.inverses = list(map(Inverse, roots, np.zeros((len(own), n_samples)), own))
        else:
            self.inverses = [Inverse.from_root(roots[0], n_samples, own[0])]
        self.slopes = [self.targets @ each.vectors for each in self.inverses]

    def reaches(self, alphas: Array) -> Array:
        return self.inverses[-1].reaches(alphas)

    def _served(self, alphas: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For each inverse in use: the places of its penalties, their shrinkage, its vectors, and
        the targets along those."""
        owners = np.searchsorted([each.alpha for each in self.inverses], alphas, "right") - 1
        for k in np.unique(owners).tolist():
            inverse, own = self.inverses[k], np.flatnonzero(owners == k)
            yield own, inverse.shrinkage(alphas[own]), inverse.vectors, self.slopes[k]

    def _columns(self, indices: Array) -> Array:
        """Centred and weighted, as a dense copy. The indices ascend."""
        matrix, first, last = self.rows.matrix, indices[0], indices[-1]
        is_view = last - first < len(indices) and isinstance(matrix.operand, np.ndarray)
        part = Matrix(matrix.operand[:, first : last + 1]) if is_view else matrix.columns(indices)
        X: Array = part.to_dense(float) - self.data.centre[indices]
        if self.rows.weight is not None:
            X *= self.roots[:, None]
        return X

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

    def _roots_at(self, alphas: Array, heavy: Array, light: Array) -> list[Array]:
        """`_root` at all the penalties, or at none."""
        matrix, ones = self._gram(light), self.roots / np.linalg.norm(self.roots)
        root_at = partial(self._root, heavy, matrix, squares := matrix.diagonal().copy())
        if self.data.fit_intercept:  # any finite size is projected out, and this one is harmless
            matrix += np.outer(ones, squares.mean() * ones)
        found: list[Any] = list(in_order(root_at, alphas.tolist(), self.rows.n_threads))
        return found if all(each is not None for each in found) else []

    def _root(self, heavy: Array, of_light: Array, squares: Array, alpha: float) -> Array | None:
        """S, with S S' = P. None if the Gram matrix of the light columns has too few digits."""
        ones, order = self.roots / np.linalg.norm(self.roots), np.arange(len(squares))
        triangle = of_light.T.copy("F")
        triangle[order, order] += alpha
        if not factorise_upper(triangle):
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
        invert_upper(root := np.asfortranarray(triangle))
        root = root[order.argsort()] if len(heavy) else root
        if self.data.fit_intercept:
            along = ones @ root
            shares, along = root @ along, along / (along @ along)
            for part in slices(len(root), max(BLOCK_CELLS // len(root), 1)):
                root.T[part] -= along[part, None] * shares
        condition = (squares * np.einsum("ij,ij->i", root, root)).max()
        is_lenient = len(heavy) and self.rows.storage.skips_zeros
        largest = LARGEST_SPARSE_CONDITION if is_lenient else LARGEST_CONDITION
        return root if condition < largest or len(heavy) == self.rows.n_features else None

    def errors(self, alphas: Array, keep: Callable[[slice, Array], Result]) -> Iterator[Result]:
        rows = self.rows
        served = [
            (own, shrinkage, vectors, (shrinkage[:, None] * slopes).reshape(-1, rows.n_samples))
            for own, shrinkage, vectors, slopes in self._served(alphas)
        ]

        def of_block(part: slice) -> Result:
            errors = np.empty((len(alphas), rows.n_targets, len(self.roots[part])))
            for own, shrinkage, vectors, steps in served:
                duals = (steps @ vectors[part].T).reshape(len(own), rows.n_targets, -1)
                duals /= (shrinkage @ np.square(vectors[part]).T * self.roots[part])[:, None]
                errors[own] = duals
            return keep(part, errors)

        n_rows = max(BLOCK_CELLS // (len(alphas) * rows.n_targets + rows.n_samples), FEWEST_ROWS)
        return in_order(of_block, slices(rows.n_samples, n_rows), rows.n_threads)

    def fit(self, alphas: Array) -> Fit | None:
        """With a penalty for each target. The duality gap is the proof."""
        rows, centre, roots = self.rows, self.data.centre, self.roots
        duals = np.empty(self.targets.shape)
        for own, shrinkage, vectors, slopes in self._served(alphas):
            duals[own] = product(shrinkage * slopes[own], vectors.T)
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
