"""What the places and signs of X's values allow."""

from functools import partial
from operator import or_

import numpy as np

from fastreg.inputs.shares import class_shares, is_soft

from .derived import picked
from .rows import Array, Rows
from .samples import Samples

POSITIVE, NEGATIVE = 1, 2


def class_signs(rows: Rows, n_classes: int, columns: Array) -> Array:
    """For each class and each of those columns, the signs that occur, as flags."""
    is_picked = rows.storage.has_cheap_columns
    some = picked(rows, columns, None) if is_picked else rows
    row_values = some.row_values + 1
    fewest_rows = n_classes * some.n_features // row_values  # as many values as flags
    signs: Array = some.reduce(partial(_class_signs, n_classes), or_, row_values, fewest_rows)
    return signs if is_picked else signs[:, columns]


def _class_signs(n_classes: int, block: Samples) -> Array:
    if is_soft(block.y, n_classes):  # a row counts for each class that has a share of it
        is_own = np.ascontiguousarray(class_shares(block.y, n_classes).T > 0, np.intp)
        return np.array([block.matrix.class_signs(each, 2)[1] for each in is_own])
    return block.matrix.class_signs(block.y.astype(np.intp), n_classes)


def as_dense(rows: Rows, most_new_cells: int) -> Samples | None:
    """Rows that are at hand as dense X, or can be made so in that many cells."""
    n_cells = rows.n_samples * rows.n_features
    samples = rows.in_memory(n_cells)
    if samples and samples.storage.skips_zeros:
        return samples.replacing(X=samples.matrix.to_dense()) if n_cells <= most_new_cells else None
    return samples
