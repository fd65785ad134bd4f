"""The losses of a path of fits on a fold's held-out rows, which are read in place."""

from functools import partial
from operator import add

import numpy as np

from fastreg.data.blas import serial_blas
from fastreg.data.rows import Rows
from fastreg.data.samples import Samples

from ..data.training import Training
from ..inputs.numeric import Array
from .trace import Trace

# With fewer rows a block, the products would wait for the coefficients.
FEWEST_ROWS = 32


def mean_losses(trace: Trace, training: Training, rows: Rows) -> Array:
    """The weighted mean log-loss or squared error at each penalty, from one read of the rows."""
    n_penalties, n_outputs, n_columns = trace.coefs.shape
    if training.n_present == 1:  # the only class has probability 1
        return np.zeros(n_penalties)
    coefs = trace.coefs.reshape(n_penalties * n_outputs, n_columns).T
    if rows.storage.skips_zeros:  # SciPy would copy them for each block
        coefs = np.ascontiguousarray(coefs)
    of_block = partial(
        _summed_losses, trace.columns, coefs, trace.intercepts, training.classes is not None
    )
    row_cells = rows.n_values // rows.n_samples + n_penalties * n_outputs
    with serial_blas(rows, n_penalties * n_outputs):
        sums: Array = rows.reduce(of_block, add, row_cells // 2, FEWEST_ROWS)
    return sums / rows.total_weight


def _summed_losses(
    columns: Array, coefs: Array, intercepts: Array, has_classes: bool, block: Samples
) -> Array:
    X = block.matrix.to_array()
    X = X if len(columns) == block.n_features else X[:, columns]
    scores = (X @ coefs).reshape(block.n_samples, *intercepts.shape)
    scores += intercepts
    if block.offset is not None:
        scores += block.offset.reshape(block.n_samples, 1, -1)
    if not has_classes:
        losses = np.square(scores[:, :, 0] - block.y[:, None])
    elif intercepts.shape[1] == 1:
        scores, y = scores[:, :, 0], block.y[:, None].astype(np.float64)
        losses = np.log1p(np.exp(-np.abs(scores)))  # np.logaddexp is slow
        losses += scores * ((scores > 0) - y)
    else:
        scores = np.ascontiguousarray(scores.transpose(2, 0, 1))  # NumPy reduces short rows slowly
        scores -= scores.max(axis=0)
        if block.y.ndim == 2:
            own = np.einsum("kip,ik->ip", scores, block.y)
        else:
            own = scores[block.y, np.arange(block.n_samples)]
        losses = np.log(np.exp(scores, out=scores).sum(axis=0)) - own
    return np.asarray(block.weight @ losses)
