"""The model without slopes: the offset, and a constant if the full model can make one."""

from functools import partial

import numpy as np
from scipy.special import xlogy

from ..data.centred import Centred
from ..data.rows import Array, Rows
from ..data.samples import Samples
from ..inputs.shares import is_soft, share_totals
from ..problem.losses import loss_for
from ..problem.settings import POLISHED_GAP, Regularisation, Settings
from ..solvers.factor import factorise
from ..solvers.fit import fit_model


def without_features(rows: Rows) -> Rows:
    """X is one column of zeros, so that a pass reads only what lies beside X."""
    return rows.mapped(lambda part: part.replacing(X=np.broadcast_to(0.0, (part.n_samples, 1))))


def total_class_weights(rows: Rows, n_classes: int) -> Array:
    def of_block(block: Samples) -> Array:
        weight = None if block.weight is None else block.weight.astype(np.float64)
        if is_soft(block.y, n_classes):
            return share_totals(block.y, weight)
        return np.bincount(block.y, weight, n_classes)

    return without_features(rows).reduce(of_block, np.add, 2)


def constant_direction(rows: Rows, fit_intercept: bool, rank: int) -> Array | None:
    """A change of one output's parameters that adds the same to every score, if there is one.
    Without an intercept, a column of ones or all levels of a factor give it: then an intercept
    would not raise the `rank`."""
    if fit_intercept:
        return np.append(np.zeros(rows.n_features), 1.0)
    data = Centred(rows, fit_intercept=True, rows_saturate=True)
    factor = factorise(data.in_float64())
    if factor.rank > rank:
        return None
    null = factor.null_space()
    # Each row's slopes add this to every score, which is 0 where columns only repeat each other.
    shifts = null[:, :-1] @ data.centre - null[:, -1]
    lengths = np.linalg.norm(null[:, factor.order] * factor.scales, axis=1)
    return np.asarray(null[np.argmax(np.abs(shifts) / lengths), :-1])


def null_loss(rows: Rows, has_constant: bool, totals: Array) -> float:
    """`totals` holds the classes' weights, and is empty for least squares."""
    n_classes, rows = len(totals), without_features(rows)
    if n_classes and has_constant and not rows.has_offset:
        return -float(xlogy(totals, totals / totals.sum()).sum())
    loss = loss_for(n_classes)
    at = partial(rows.sum, "gradient", loss.name, np.zeros((loss.n_outputs, 1)))
    intercept = np.zeros(loss.n_outputs)
    if has_constant and loss.is_quadratic:  # from one of y's values, a large mean costs no digits
        intercept = loss.first_intercept(rows.row())
        intercept -= at(intercept).for_intercept / (2 * rows.total_weight)
    elif has_constant:
        intercept = fit_model(rows, loss, Settings(Regularisation(0.0), tol=POLISHED_GAP)).intercept
    return at(intercept).loss
