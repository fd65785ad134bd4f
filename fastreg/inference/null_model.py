"""The model without features: the intercepts, if there are any, and the offset."""

import numpy as np
from scipy.special import xlogy

from ..data.rows import Array, Rows
from ..data.samples import Samples
from ..solvers.fitting import fit_model
from ..solvers.settings import POLISHED_GAP, Penalty, Settings, loss_and_outputs


def without_features(rows: Rows) -> Rows:
    """X is one column of zeros, so that a pass reads only what lies beside X."""
    return rows.mapped(lambda part: part.replacing(X=np.broadcast_to(0.0, (part.n_samples, 1))))


def class_weights(rows: Rows, n_classes: int) -> Array:
    def of_block(block: Samples) -> Array:
        weight = None if block.weight is None else block.weight.astype(np.float64)
        return np.bincount(block.y, weight, n_classes)

    return without_features(rows).reduce(of_block, np.add, 2)


def null_loss(rows: Rows, fit_intercept: bool, totals: Array) -> float:
    """`totals` holds the classes' weights, and is empty for least squares."""
    n_classes, rows = len(totals), without_features(rows)
    if n_classes and fit_intercept and not rows.has_offset:
        return -float(xlogy(totals, totals / totals.sum()).sum())
    loss, n_outputs = loss_and_outputs(n_classes)
    intercept = np.zeros(n_outputs)
    if fit_intercept:
        intercept = fit_model(rows, n_classes, Settings(Penalty(0.0), tol=POLISHED_GAP)).intercept
    return rows.sum("gradient", loss, np.zeros((n_outputs, 1)), intercept).loss
