"""Assembles Hessians from the Gram matrices of a pass."""

import numpy as np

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
