"""Ridge's hat matrix at many penalties, for X with more rows than columns.

With H the Hessian at the weakest penalty, S S' = H^-1 and S_coef' S_coef = V diag(values) V',

    (H + extra I)^-1 = T diag(1 / (1 + extra values)) T',    T = S V.

A spectrum of X'X itself would lose the columns in small units. Cholesky's factor does not.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import add
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.linalg

from ..data.centred import Centred
from ..data.matrix import Matrix
from ..data.rows import Array, Result, Rows
from ..data.samples import Samples
from ..inputs.isolation import ignoring_float_errors
from ..inputs.slabs import slices
from ..kernels._runtime import get_num_threads
from ..problem.losses import SQUARED, check_loss
from ..problem.settings import Fit
from ..solvers.factor import factorise
from ..solvers.panels import gram, product

# A spectrum's rounding grows with `extra` times its largest value. Past this, a new one is made.
WIDEST_REACH = 1e7
# A row whose leverage is nearer to 1 has too few digits left, and is left out by a refit.
LEAST_SLACK = 1e-8
# A block fits a cache, unless its products would then wait for their other operand.
BLOCK_CELLS, FEWEST_ROWS = 1 << 16, 256
# A fit with a larger relative gap is left to the solvers.
LARGEST_GAP = 1e-16


class Inverse(NamedTuple):
    """Of a matrix with a penalty on its diagonal, from the penalty `alpha` up."""

    vectors: Array
    values: Array
    alpha: float

    @classmethod
    def from_root(cls, root: Array, n_penalised: int, alpha: float) -> "Inverse":
        values, vectors = scipy.linalg.eigh(gram(root[:n_penalised].T), driver="evd")
        return cls(product(root, vectors), np.maximum(values, 0), alpha)

    def reaches(self, alphas: Array) -> Array:
        return np.asarray((alphas - self.alpha) * self.values.max(initial=0) <= WIDEST_REACH)

    def shrinkage(self, alphas: Array) -> Array:
        """A row for each penalty."""
        return 1 / (1 + np.outer(alphas - self.alpha, self.values))


def in_order(
    function: Callable[[Any], Result], parts: Sequence[Any], n_threads: int | None
) -> Iterator[Result]:
    """`map` on threads, with only a few results waiting."""
    function, n_threads = ignoring_float_errors(function), n_threads or get_num_threads()
    if min(n_threads, len(parts)) <= 1:
        yield from map(function, parts)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        waiting = []
        for part in parts:
            waiting.append(pool.submit(function, part))
            if len(waiting) > 2 * n_threads:
                yield waiting.pop(0).result()
        yield from (each.result() for each in waiting)


class TallHat:
    """In memory, every one of the rows has a weight."""

    def __init__(self, rows: Rows, data: Centred, alphas: Array) -> None:
        self.rows, self.data, alpha = rows, data, float(alphas.min())
        factor = factorise(data, 2 * alpha)
        rank, n_features = factor.rank, rows.n_features
        root = np.zeros((factor.size, rank))
        inverse = scipy.linalg.lapack.dtrtri(factor.triangle[:, :rank])[0]
        root[factor.order[:rank]] = np.sqrt(2) * inverse / factor.scales[:rank, None]
        root = factor.with_least_norm(root.T, n_features).T
        root = np.pad(root, ((0, n_features + 1 - factor.size), (0, 0)))
        self.inverse = Inverse.from_root(root, n_features, alpha)
        self.has_full_rank = rank == factor.size
        zeros = np.zeros((rows.n_targets, n_features + 1))
        self.slopes = self._slopes(zeros, np.zeros(rows.n_targets))[1]

    def reaches(self, alphas: Array) -> Array:
        return self.inverse.reaches(alphas)

    def _slopes(self, model: Array, alphas: Array) -> tuple[float, Array]:
        """The objective, and half its downhill gradient along the vectors."""
        coef = np.ascontiguousarray(model[:, :-1])
        loss, _, for_coef, for_intercept = self.data.gradient("squared", coef, model[:, -1].copy())
        check_loss(loss, SQUARED)
        half = np.column_stack((for_coef / 2 + alphas[:, None] * coef, for_intercept / 2))
        return loss + float(alphas @ (coef * coef).sum(axis=1)), -half @ self.inverse.vectors

    def _for_blocks(self, alphas: Array) -> tuple[Callable[..., Array], int]:
        """`_left_out` at these penalties, and the cells that it takes for a row."""
        vectors, shrinkage = self.inverse.vectors, self.inverse.shrinkage(alphas)
        steps = (shrinkage[:, None] * self.slopes).reshape(-1, vectors.shape[1])
        coefs = np.hstack((vectors, product(vectors, steps.T)))
        return partial(_left_out, self.data.centre, coefs, shrinkage), coefs.shape[1]

    def errors(self, alphas: Array, keep: Callable[[slice, Array], Result]) -> Iterator[Result]:
        """In memory: apply `keep` to blocks of the rows' left-out errors."""
        rows, (left_out, row_cells) = cast(Samples, self.rows), self._for_blocks(alphas)

        def of_block(part: slice) -> Result:
            weight = None if rows.weight is None else rows.weight[part]
            return keep(part, left_out(rows.matrix.rows(part), rows.y[part], weight))

        n_rows = max(BLOCK_CELLS // row_cells, FEWEST_ROWS)
        return in_order(of_block, slices(rows.n_samples, n_rows), rows.n_threads)

    def summed_squares(self, alphas: Array) -> Array:
        """Of the left-out errors, times the weights, wherever the rows are held."""

        def of_block(block: Samples) -> Array:
            squares = np.square(left_out(block.matrix, block.y, block.weight))
            return np.asarray(
                squares.sum(axis=2) if block.weight is None else squares @ block.weight
            )

        left_out, row_cells = self._for_blocks(alphas)
        sums: Array = self.rows.reduce(of_block, add, row_cells, FEWEST_ROWS)
        return sums * self.rows.weight_unit

    def fit(self, alphas: Array) -> Fit | None:
        """With a penalty for each target. Newton's decrement is the proof; its step is taken."""
        vectors, shrinkage = self.inverse.vectors, self.inverse.shrinkage(alphas)
        model = (shrinkage * self.slopes) @ vectors.T
        value, slopes = self._slopes(model, alphas)
        decrement = float(np.vdot(slopes, shrinkage * slopes))
        if not (self.has_full_rank and decrement < LARGEST_GAP * value):
            return None
        model += (shrinkage * slopes) @ vectors.T
        coef = model[:, :-1].copy()
        return Fit(coef, model[:, -1] - coef @ self.data.centre, 1, decrement / value, True)


def _left_out(
    centre: Array, coefs: Array, shrinkage: Array, X: Matrix, y: Array, weight: Array | None
) -> Array:
    """The errors, (n_alphas, n_targets, n_rows). They are NaN where rounding would show."""
    (n_alphas, rank), targets = shrinkage.shape, y.reshape(len(y), -1).T
    products = X.centred_product(centre, coefs[:-1], coefs[-1])
    slack = shrinkage @ np.square(products[:, :rank]).T
    if weight is not None:
        slack *= weight
    slack = 1 - slack
    slack[slack < LEAST_SLACK] = np.nan
    fitted = products[:, rank:].T.reshape(n_alphas, len(targets), -1)
    errors: Array = np.subtract(targets, fitted, order="C")
    errors /= slack[:, None]
    return errors
