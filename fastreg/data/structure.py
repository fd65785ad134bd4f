"""What the places and signs of X's values allow: questions whose answer depends on its storage."""

from functools import partial
from operator import or_

import numpy as np

from fastreg.inputs._compressed import Csr
from fastreg.kernels._rearrange import transposed
from fastreg.kernels._tallies import cross_products, signs_by_class

from .derived import picked
from .rows import Array, Rows, add_each
from .samples import Samples

POSITIVE, NEGATIVE = 1, 2
# A block's sums are large, so it is worth this many rows.
CROSS_ROWS = 1 << 19


def class_signs(rows: Rows, n_classes: int, columns: Array) -> Array:
    """For each class and each of those columns, the signs that occur, as flags."""
    is_picked = not rows.is_sparse  # picking would cost more than the other columns do
    some = picked(rows, columns, None) if is_picked else rows
    row_values = some.n_values // some.n_samples + 1
    fewest_rows = n_classes * some.n_features // row_values  # as many values as flags
    signs: Array = some.reduce(partial(_class_signs, n_classes), or_, row_values, fewest_rows)
    return signs if is_picked else signs[:, columns]


def _class_signs(n_classes: int, block: Samples) -> Array:
    return signs_by_class(*block.stored(), block.y.astype(np.intp), n_classes, block.n_features)


def has_cheap_cross(rows: Rows) -> bool:
    """On dense X, `cross` costs about as much as the whole Gram matrix."""
    return rows.is_sparse


def cross(
    rows: Rows, loss: str, model: tuple[Array, Array], heavy: Array, light: Array
) -> tuple[Array, Array]:
    """For one output, the light columns' products with the heavy ones and with 1, uncentred and
    weighted by curvature."""
    places = np.full(rows.n_features, -1, np.int32)
    places[np.concatenate((heavy, light))] = np.arange(len(heavy) + len(light))

    def of_block(block: Samples) -> tuple[Array, Array]:
        curvatures, sums = block.row_curvatures(loss, *model)
        products = cross_products(*block.stored(), curvatures, places, len(heavy), len(light))
        return products, sums.for_coef[0, light]

    products, totals = rows.reduce(of_block, add_each, 0, CROSS_ROWS)
    return products, totals


def compressed_columns(rows: Rows) -> tuple[Samples, tuple[Array, Array, Array]] | None:
    """Sparse X that is at hand, and a copy of it as CSC."""
    if not (isinstance(rows, Samples) and rows.is_sparse):
        return None
    columns = transposed(*rows.csr[:3], rows.n_features)
    return columns and (rows, columns)


def stored_columns(rows: Rows) -> Array | None:
    """Which columns store a value; None unless some may not, and X's indices may be copied."""
    samples = rows.in_memory(rows.n_values) if rows.is_sparse and rows.n_values else None
    if not samples:
        return None
    is_stored = np.zeros(rows.n_features, bool)
    is_stored[samples.csr.columns] = True
    return is_stored


def renumbered(rows: Rows, columns: Array) -> Samples:
    """On those columns, which include all `stored_columns`, without a copy of the values."""
    assert isinstance(rows, Samples)
    values, indices, indptr, _ = rows.csr
    places = np.empty(rows.n_features, indices.dtype)
    places[columns] = np.arange(len(columns))
    return rows.with_columns(
        Csr(values, places[indices], indptr, (rows.n_samples, len(columns))), columns
    )


def as_dense(rows: Rows, most_new_cells: int) -> Samples | None:
    """Rows that are at hand as dense X, or can be made so in that many cells."""
    n_cells = rows.n_samples * rows.n_features
    samples = rows.in_memory(n_cells)
    if samples and samples.is_sparse:
        return samples.replacing(X=samples.matrix.toarray()) if n_cells <= most_new_cells else None
    return samples
