"""Scores a path of fits on a fold's held-out rows."""

import inspect
from functools import partial
from operator import add
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from fastreg.data.blas import serial_blas
from fastreg.data.samples import Samples

from ..inputs import Array
from .folds import Fold
from .trace import Trace

# With fewer rows a block, the products would wait for the coefficients.
FEWEST_ROWS = 32


def mean_losses(trace: Trace, fold: Fold) -> Array:
    """The weighted mean log-loss or squared error at each penalty, from one read of the rows."""
    rows, (n_penalties, n_outputs, n_columns) = fold.held_out, trace.coefs.shape
    coefs = trace.coefs.reshape(n_penalties * n_outputs, n_columns).T
    if rows.is_sparse:  # SciPy would copy them for each block
        coefs = np.ascontiguousarray(coefs)
    of_block = partial(
        _summed_losses, trace.columns, coefs, trace.intercepts, fold.training.classes is not None
    )
    row_cells = rows.n_values // rows.n_samples + n_penalties * n_outputs
    with serial_blas(rows, n_penalties * n_outputs):
        sums: Array = rows.reduce(of_block, add, row_cells // 2, FEWEST_ROWS)
    return sums / rows.total_weight


def _summed_losses(
    columns: Array, coefs: Array, intercepts: Array, has_classes: bool, block: Samples
) -> Array:
    X = block.matrix if len(columns) == block.n_features else block.matrix[:, columns]
    scores = (X @ coefs).reshape(block.n_samples, *intercepts.shape)
    scores += intercepts
    if block.offset is not None:
        scores += block.offset.reshape(block.n_samples, 1, -1)
    if not has_classes:
        losses = np.square(scores[:, :, 0] - block.y[:, None])
    elif intercepts.shape[1] == 1:
        against = scores[:, :, 0] * (1.0 - 2.0 * block.y[:, None])
        losses = np.log1p(np.exp(-np.abs(against))) + np.maximum(against, 0)  # np.logaddexp is slow
    else:
        scores = np.ascontiguousarray(scores.transpose(2, 0, 1))  # NumPy reduces short rows slowly
        scores -= scores.max(axis=0)
        own = scores[block.y, np.arange(block.n_samples)]
        losses = np.log(np.exp(scores, out=scores).sum(axis=0)) - own
    return np.asarray(block.weight @ losses)


def takes(scorer: Any, argument: str) -> bool:
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return argument in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def apply_scorer(
    scoring: Any, model: Any, X: Any, y: Any, sample_weight: Any, offset: Any = None
) -> float:
    """Score a model of our own making, which is changed: scorers pass on no offset, so it is
    given one to use."""
    scorer = get_scorer(scoring)
    keywords = {}
    if sample_weight is not None and takes(scorer, "sample_weight"):
        keywords["sample_weight"] = sample_weight
    if offset is not None:
        model._read_offset = lambda *_: offset
    if isinstance(scoring, str) and model._is_classifier:
        _tell_classes(scorer, model.classes_)
    return float(scorer(model, X, y, **keywords))


def _tell_classes(scorer: Any, classes: Array) -> None:
    """A named scorer, which is a copy, takes its classes from y and calls 1 the positive one."""
    is_on_proba = scorer._response_method == "predict_proba" and takes(scorer, "labels")
    if is_on_proba:
        scorer._kwargs["labels"] = classes  # which y may not all hold
    lacks_positive = len(classes) == 2 and (is_on_proba or 1 not in classes.tolist())
    if lacks_positive and takes(scorer, "pos_label"):
        scorer._kwargs.setdefault("pos_label", classes[1])


def scorer_scores(
    scoring: Any, model: Any, penalties: Array, trace: Trace, fold: Fold, X: Any
) -> Array:
    """A scorer wants an estimator and an X, so the held-out rows are copied, once."""
    rows, training, test = fold.held_out, fold.training, fold.test
    X = _safe_indexing(X, test)
    y = rows.y[test] if training.classes is None else training.classes[rows.y[test]]
    weight, offset = (a if a is None else a[test] for a in (training.sample_weight, rows.offset))
    model, scores = clone(model), np.empty(len(penalties))
    for index, penalty in enumerate(penalties.tolist()):
        setattr(model, model._penalty_name, penalty)
        model._store(trace.fit(index), training, {})
        scores[index] = apply_scorer(scoring, model, X, y, weight, offset)
    return scores
