"""The losses of a path of fits on a fold's held-out rows, all from one pass."""

from collections.abc import Callable
from functools import partial
from operator import add

import numpy as np

from ..data.rows import Rows
from ..data.samples import Samples
from ..data.shared_passes import sum_for_members
from ..data.training import Training
from ..inputs.numeric import Array
from ..inputs.slabs import slices
from ..problem.losses import Loss
from .solving import loss_of
from .trace import Trace

# A pass takes no more outputs than this, or its blocks' scores would leave the cache.
MOST_OUTPUTS = 256
# Held-out rows that are at least this share of their stretch of X are read in place. Others are
# gathered, in blocks that have no fewer values than the fits have.
IN_PLACE_SHARE = 0.4


def mean_losses(trace: Trace, training: Training, rows: Rows) -> Array:
    """The weighted mean log-loss or squared error at each penalty."""
    if training.n_present == 1:  # the only class has probability 1
        return np.zeros(len(trace.coefs))
    columns, coefs = trace.columns, trace.coefs
    if not 0 < len(columns) < rows.storage.copied_share() * rows.n_features:
        columns, coefs = np.arange(rows.n_features), trace.models()[0]
    of_block = partial(_of_block, loss_of(training), columns, coefs, trace.intercepts)
    of_part = partial(_of_part, of_block, len(columns), coefs.size)
    return np.asarray(rows.reduce_parts(of_part, add) / rows.total_weight)


def _of_part(
    of_block: Callable[[Samples], Array], n_columns: int, n_coefs: int, part: Samples
) -> Array | float:
    held = np.flatnonzero(np.asarray(part.weight) > 0)
    if not len(held):
        return 0.0
    is_compact = len(held) >= IN_PLACE_SHARE * (held[-1] + 1 - held[0])
    if is_compact and part.matrix.slices_are_views and n_columns == part.n_features:
        return of_block(part.taken(slice(held[0], held[-1] + 1)))
    row_values = part.row_values + 1
    return np.asarray(part.reduce(of_block, add, row_values, n_coefs // row_values + 1))


def _of_block(loss: Loss, columns: Array, coefs: Array, intercepts: Array, block: Samples) -> Array:
    block = block if len(columns) == block.n_features else block.columns(columns)
    losses: list[float] = []
    for some in slices(len(coefs), max(MOST_OUTPUTS // loss.n_outputs, 1)):
        models = coefs[some], intercepts[some]
        found = sum_for_members([block], "loss", loss.name, *models)
        losses += found[0].tolist() if found else map(partial(_alone, loss, block), *models)
    return np.array(losses)


def _alone(loss: Loss, block: Samples, coef: Array, intercept: Array) -> float:
    """This names a bad cell, and is infinite where the scores overflow."""
    return block.sum("gradient", loss.name, coef, intercept).loss
