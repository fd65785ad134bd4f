"""Whether a model solves Firth's equations: X^T (weight (y - p) + leverage (1/2 - p)) = 0."""

import numpy as np

from .design import dense
from .problem import Problem


def firth_gap(model, X, y, sample_weight=None, offset=None):
    """Their Newton decrement, as a share of the loss plus 1. The penalised likelihood is not
    concave, so this speaks only of the nearest maximum."""
    problem = Problem(model, X, y, sample_weight, offset)
    loss = problem.at(problem.fitted).loss
    design = dense(problem.design.matrix)[:, : None if problem.has_intercept else -1]
    root = np.sqrt(problem.weight * loss.proba.prod(axis=0))[:, None]
    design = design / np.maximum(np.linalg.norm(root * design, axis=0), 1e-300)  # for the rank
    basis, lengths, rotation = np.linalg.svd(root * design, full_matrices=False)
    is_kept = lengths > 1e-12 * lengths[0]
    leverage = (basis[:, is_kept] ** 2).sum(axis=1)
    score = design.T @ (leverage * (0.5 - loss.proba[1]) - loss.residual[0])
    return np.sum((rotation[is_kept] @ score / lengths[is_kept]) ** 2) / 2 / (loss.value + 1)
