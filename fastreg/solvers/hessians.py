"""The loss's second derivatives as matrices, from all rows or, with `thinning`, from some."""

from functools import partial

import numpy as np

from fastreg.data.columns import check_sizes
from fastreg.data.rows import Array, add_each
from fastreg.data.samples import Samples
from fastreg.kernels._activations import sigmoid, softmax

from .objective import Objective
from .settings import Model

# Added to the diagonal, as a share of it: a little more than the Gram matrix's rounding error.
JITTER = {np.float32: 1e-6, np.float64: 1e-13}
# Pivots below this share of their diagonal are beyond what float32 sums resolve.
FLOAT32_PIVOT = 1e-4
BLOCK_ROWS = 1024


def grams(objective: Objective, theta: Array, thinning: int, by_pairs: bool) -> tuple[Array, Array]:
    data = objective.data
    matrices, totals = data.grams(objective.loss, *objective.split(theta), thinning, by_pairs)
    if not matrices.max() < np.inf:
        if data.use_float64():
            return grams(objective, theta, thinning, by_pairs)
        check_sizes(np.einsum("gjj->j", matrices))
    if not data.fit_intercept:
        matrices[:, -1, :-1] = matrices[:, :-1, -1] = 0
    return matrices, totals


def diagonal_rows(objective: Objective, theta: Array) -> Array:
    """One row for each output, with its intercept last."""
    data, n_outputs = objective.data, objective.n_outputs
    is_uniform = objective.loss == "squared" or not (
        data.samples.has_offset or theta[: objective.n_coef].any()
    )
    if data.samples.is_sparse and is_uniform:  # its moments are those of all rows
        intercept = objective.split(theta)[1]
        shares = softmax(intercept) if n_outputs > 1 else sigmoid(intercept)
        each = np.full(n_outputs, 2) if objective.loss == "squared" else shares * (1 - shares)
        squares = data.variance if data.fit_intercept else data.mean_square
        return np.outer(each * data.samples.total_weight, np.append(squares, 1))
    rows = np.column_stack(data.hessian_diagonal(objective.loss, *objective.split(theta)))
    check_sizes(rows.max(axis=0) / data.samples.total_weight)
    return rows


def cover_missed_rows(sampled: Array, exact: Array) -> None:
    """A sample misses rare levels and rare classes. Raising the diagonal where it is far too low
    stops huge steps there; raising it everywhere would hide what collinear columns lack."""
    np.copyto(sampled, exact, where=sampled < exact / 3)


def whole_hessian(objective: Objective, theta: Array, thinning: int) -> Array:
    """In the order of `diagonal_rows`."""
    n_outputs = objective.n_outputs
    matrices, _ = grams(objective, theta, thinning, by_pairs=n_outputs > 1)
    return matrices[0] if n_outputs == 1 else softmax_hessian(matrices, n_outputs)


def softmax_hessian(pair_grams: Array, n_outputs: int) -> Array:
    """Block (k, l) is minus that pair's Gram matrix, and each row of blocks sums to 0."""
    size, classes = pair_grams.shape[-1], np.arange(n_outputs)
    hessian = np.zeros((n_outputs, size, n_outputs, size))
    later, earlier = np.nonzero(classes[:, None] > classes)
    hessian[later, :, earlier] = hessian[earlier, :, later] = -pair_grams
    hessian[classes, :, classes] = -hessian.sum(axis=2)
    return hessian.reshape(n_outputs * size, -1)


def softmax_hessian_on(objective: Objective, theta: Array, places: Array, thinning: int) -> Array:
    """Those rows and columns of `whole_hessian`, at the cost of those alone."""
    data, size = objective.data, objective.n_features + 1
    of_block = partial(
        _softmax_block, objective.uncentred(theta), data.centre, *np.divmod(places, size), thinning
    )
    hessian, weight = data.samples.reduce(of_block, add_each, 0, BLOCK_ROWS * thinning)
    hessian *= data.samples.total_weight / weight
    check_sizes(hessian.diagonal() / data.samples.total_weight)
    return np.asarray(hessian)


def _softmax_block(
    model: Model, centre: Array, classes: Array, columns: Array, thinning: int, block: Samples
) -> tuple[Array, float]:
    block = block.spread_rows(max(block.n_samples // thinning, 1))
    proba = block.predict(*model, "proba").T
    cells = np.vstack(((block.dense() - centre).T, np.ones(block.n_samples)))[columns]
    if block.weight is not None:
        cells *= np.sqrt(block.weight, dtype=float)
    scaled = cells * proba[classes]
    hessian = -(scaled @ scaled.T)
    for k, own in enumerate(proba):
        members = np.flatnonzero(classes == k)
        # As 1 - own, the other classes' share would lose its digits in saturated rows.
        scaled = cells[members] * np.sqrt(
            own * (proba[:k].sum(axis=0) + proba[k + 1 :].sum(axis=0))
        )
        hessian[np.ix_(members, members)] = scaled @ scaled.T
    return hessian, block.total_weight
