"""The loss's second derivatives as a matrix, on some places of the parameters, and its cost."""

from functools import partial

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.columns import check_sizes
from fastreg.data.costs import (
    CALL_SECONDS,
    CELL_SECONDS,
    LARGEST_FACTOR,
    SERIAL_MULTIPLY_ADD_SECONDS,
    gram_seconds,
    pass_seconds,
)
from fastreg.data.derived import derive
from fastreg.data.rows import Array
from fastreg.data.samples import Samples
from fastreg.kernels._grams import softmax_hessian

from .layout import columns_in_use, split, uncentred
from .losses import Loss
from .settings import Model

# Beyond this share of the columns, a Gram matrix of all of them is cheaper than picking.
PICKED_SHARE = 0.6
BLOCK_ROWS = 1024


def hessian_costs(
    data: Centred, loss: Loss, size: int, n_columns: int, share: float
) -> tuple[bool, float, float]:
    """Whether Gram matrices are the cheaper way, and the seconds that subsampling leaves and cuts.

    The `size` places lie in columns that hold this `share` of X's values. For softmax, Gram
    matrices cover every class of a column, where the places may hold few.
    """
    rows, n_outputs, item_size = data.samples, loss.n_outputs, np.dtype(data.dtype).itemsize
    one_pass = pass_seconds(rows, n_outputs, item_size)
    if n_columns > PICKED_SHARE * rows.n_features:
        n_columns, share = rows.n_features, 1.0
    side, n_grams = n_outputs * (n_columns + 1), max(1, n_outputs * (n_outputs - 1) // 2)
    grams = gram_seconds(rows, item_size, share) * n_grams
    grams += one_pass * (0.5 if n_columns == rows.n_features else 3)
    fixed = CALL_SECONDS + (size**2 + (n_outputs > 1) * side**2) * CELL_SECONDS
    row = size**2 / 4 * SERIAL_MULTIPLY_ADD_SECONDS + (3 * size + 2 * n_columns) * CELL_SECONDS
    by_rows = rows.n_samples * row + one_pass
    if n_outputs == 1 or (side <= LARGEST_FACTOR and grams + fixed < by_rows):
        return True, fixed, grams
    return False, 10 * CALL_SECONDS + 4 * size**2 * CELL_SECONDS, by_rows


def hessian(data: Centred, loss: Loss, parameters: Array, places: Array | None) -> Array:
    """The places ascend; None stands for all."""
    n_features = len(data.centre)
    if places is None:
        return _from_grams(data, loss, parameters)
    outputs, columns = np.divmod(places, n_features + 1)
    used = columns_in_use(columns, n_features)
    if not len(used):
        return _of_intercepts(data, loss, parameters).take(outputs, 0).take(outputs, 1)
    is_picked = len(used) <= PICKED_SHARE * n_features
    share = float(data.value_shares[used].sum()) if is_picked else 1.0
    if not hessian_costs(data, loss, len(places), len(used), share)[0]:
        return _from_rows(data, parameters, outputs, columns, used)
    if is_picked:
        data, parameters = _on_columns(data, loss, parameters, used, share)
        places = outputs * (len(used) + 1) + np.searchsorted(used, columns)
    matrix = _from_grams(data, loss, parameters)
    return matrix if len(places) == len(matrix) else matrix.take(places, 0).take(places, 1)


def grams(data: Centred, loss: Loss, parameters: Array, by_pairs: bool) -> tuple[Array, Array]:
    """As `Centred.grams`. In float32 they may overflow."""
    matrices, totals = data.grams(loss.name, *split(parameters, len(data.centre)), by_pairs)
    if data.dtype is np.float64 and not matrices.max() < np.inf:
        check_sizes(np.einsum("gjj->j", matrices), data.samples)
    return matrices, totals


def class_pairs(model: Model, block: Samples) -> Array:
    """For softmax, the weighted sum of p_k p_l for each two different classes."""
    proba = block.predict(*model, "proba")
    pairs: Array = (proba.T if block.weight is None else proba.T * block.weight) @ proba
    np.fill_diagonal(pairs, 0)
    return pairs


def _of_intercepts(data: Centred, loss: Loss, parameters: Array) -> Array:
    if loss.n_outputs == 1:
        return data.total_curvatures(loss.name, *split(parameters, len(data.centre)))[None]
    of_block = partial(class_pairs, uncentred(parameters, data.centre))
    pairs: Array = data.samples.reduce(of_block, np.add, loss.n_outputs, BLOCK_ROWS)
    return np.asarray(data.scale * (np.diag(pairs.sum(axis=0)) - pairs))


def _from_grams(data: Centred, loss: Loss, parameters: Array) -> Array:
    matrices, _ = grams(data, loss, parameters, by_pairs=loss.n_outputs > 1)
    return matrices[0] if loss.n_outputs == 1 else softmax_hessian(matrices, loss.n_outputs)


def _on_columns(
    data: Centred, loss: Loss, parameters: Array, columns: Array, share: float
) -> tuple[Centred, Array]:
    """Where other columns count in the scores, the scores become the offset."""
    rows, own = data.samples, parameters[:, np.append(columns, -1)]
    n_cells = int(share * rows.n_values) if share <= rows.storage.copied_share() / 2 else None
    if loss.is_quadratic or np.count_nonzero(own) == np.count_nonzero(parameters):
        return data.narrowed(columns, None), own
    scored = partial(_scored, uncentred(parameters, data.centre), columns)
    narrow = derive(rows, scored, n_cells if isinstance(rows, Samples) else None)
    return data.narrowed(columns, None, narrow), np.zeros(own.shape)


def _scored(model: Model, columns: Array, part: Samples) -> Samples:
    part = part.weighted_rows() or part
    return part.columns(columns).replacing(offset=part.predict(*model, "scores"))


def _from_rows(
    data: Centred, parameters: Array, classes: Array, columns: Array, used: Array
) -> Array:
    """For softmax, at the cost of those places alone."""
    model, lines = uncentred(parameters, data.centre), np.searchsorted(used, columns)
    of_block = partial(_softmax_block, model, data.centre[used], classes, used, lines)
    matrix: Array = data.samples.reduce(of_block, np.add, 4 * len(classes), BLOCK_ROWS)
    check_sizes(matrix.diagonal() / data.samples.total_weight)
    return np.asarray(data.scale * matrix)


def _softmax_block(
    model: Model, centre: Array, classes: Array, used: Array, lines: Array, block: Samples
) -> Array:
    proba, cells = block.predict(*model, "proba").T, np.ones((len(used) + 1, block.n_samples))
    cells[:-1] = (block.matrix.columns(used).to_dense(float) - centre).T
    if block.weight is not None:
        cells *= np.sqrt(block.weight, dtype=float)
    scaled = cells[lines] * proba[classes]
    matrix = -(scaled @ scaled.T)
    # As 1 - p, the likeliest class's rivals would lose their digits in saturated rows.
    is_top = proba > 0.5
    rivals = np.where(is_top, (proba * ~is_top).sum(axis=0), 1 - proba)
    for k in np.flatnonzero(np.bincount(classes)):
        own = slice(*np.searchsorted(classes, (k, k + 1)))
        scaled = cells[lines[own]] * np.sqrt(proba[k] * rivals[k])
        matrix[own, own] = scaled @ scaled.T
    return np.asarray(matrix)
