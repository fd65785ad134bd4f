"""Applies scikit-learn's scorers, which know nothing of offsets, paths or a fold's classes."""

import inspect
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from ..inputs import Array
from .folds import Fold
from .trace import Trace


def takes(scorer: Any, argument: str) -> bool:
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return argument in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def apply_scorer(
    scoring: Any, model: Any, X: Any, y: Any, sample_weight: Any, offset: Any = None
) -> float:
    """`model` must be a throwaway copy: scorers pass on no offset, so it is given one to keep."""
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
        model._store(trace.fit(index), training)
        scores[index] = apply_scorer(scoring, model, X, y, weight, offset)
    return scores
