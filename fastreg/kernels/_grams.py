"""Assembles Hessians from the Gram matrices of a pass."""

from typing import Any

import numpy as np

from fastreg.inputs.isolation import ignoring_float_errors
from fastreg.inputs.numeric import Array


def softmax_hessian(pair_grams: Array, n_outputs: int) -> Array:
    """Block (k, l) is minus that pair's Gram matrix, and each row of blocks sums to 0."""
    size, classes = pair_grams.shape[-1], np.arange(n_outputs)
    matrix = np.zeros((n_outputs, size, n_outputs, size))
    later, earlier = np.nonzero(classes[:, None] > classes)
    matrix[later, :, earlier] = matrix[earlier, :, later] = -pair_grams
    matrix[classes, :, classes] = -matrix.sum(axis=2)
    return matrix.reshape(n_outputs * size, n_outputs * size)


def separate_hessian(grams: Array, n_outputs: int) -> Array:
    """Outputs that the loss takes by themselves have a Gram matrix each, or share one."""
    if n_outputs == 1:
        return np.ascontiguousarray(grams[0])
    size, outputs = grams.shape[-1], np.arange(n_outputs)
    matrix = np.zeros((n_outputs, size, n_outputs, size))
    matrix[outputs, :, outputs] = grams
    return matrix.reshape(n_outputs * size, n_outputs * size)


@ignoring_float_errors
def penalised_hessian(
    grams: Array,
    divisor: float,
    by_pairs: bool,
    n_outputs: int,
    l2: float,
    n_features: int,
    dtype: np.dtype[Any],
) -> Array | None:
    """From Gram matrices that it may overwrite. None if it overflows."""
    grams /= divisor
    matrix = (softmax_hessian if by_pairs else separate_hessian)(grams, n_outputs)
    np.einsum("jj->j", matrix).reshape(n_outputs, grams.shape[-1])[:, :n_features] += l2
    matrix = matrix.astype(dtype, copy=False)
    return matrix if np.isfinite(matrix.diagonal()).all() else None  # which bounds the rest
