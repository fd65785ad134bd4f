"""Named scores on rows that lack a class, where the scorer would take the classes from y.

Each takes a model, X, the positions of y's labels in `classes_`, and any sample weights.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from fastreg.inputs.numeric import Array

Scorer = Callable[[Any, Any, Array, Any], float]


def _unless_one_class(scorer: Scorer, value: float = math.nan) -> Scorer:
    return lambda model, X, y, weight: scorer(model, X, y, weight) if np.ptp(y) else value


def _predicted_codes(model: Any, X: Any) -> Array:
    return np.asarray(np.searchsorted(model.classes_, model.predict(X)))


def _one_against_rest(model: Any, X: Any, y: Array, weight: Any, average: str) -> float:
    """A class without rows has no ROC curve, but its probability counts in the others'."""
    seen = np.unique(y)
    is_member, proba = y[:, None] == seen, model.predict_proba(X)[:, seen]
    return float(metrics.roc_auc_score(is_member, proba, average=average, sample_weight=weight))


def _average_precision(model: Any, X: Any, y: Array, weight: Any) -> float:
    """A class without rows scores 0, as in scikit-learn."""
    scores = model.decision_function(X)
    if scores.ndim == 1:  # its one class has all the rows or none
        positive = int(model.classes_.tolist()[0] != 1)
        return float(y[0] == positive)
    precisions = [
        metrics.average_precision_score(y == k, scores[:, k], sample_weight=weight)
        for k in np.unique(y)
    ]
    return float(sum(precisions) / len(model.classes_))


def _balanced_accuracy(model: Any, X: Any, y: Array, weight: Any) -> float:
    recall = partial(metrics.recall_score, labels=np.unique(y), average="macro")
    return float(recall(y, _predicted_codes(model, X), sample_weight=weight))


def _matthews(model: Any, X: Any, y: Array, weight: Any) -> float:
    return float(metrics.matthews_corrcoef(y, _predicted_codes(model, X), sample_weight=weight))


def _with_labels(metric: Any, method: str, sign: int = 1, **options: Any) -> Scorer:
    def scorer(model: Any, X: Any, y: Array, weight: Any) -> float:
        predicted, labels = getattr(model, method)(X), np.arange(len(model.classes_))
        return sign * float(metric(y, predicted, labels=labels, sample_weight=weight, **options))

    return scorer


def _on_proba(metric: Any, **options: Any) -> Scorer:
    return _unless_one_class(_with_labels(metric, "predict_proba", **options))


# Where one class leaves a score undefined, it has scikit-learn's value for that case.
SCORERS_WITHOUT_A_CLASS: dict[str, Scorer] = {
    "average_precision": _average_precision,
    "balanced_accuracy": _balanced_accuracy,
    "d2_brier_score": _on_proba(metrics.d2_brier_score),
    "d2_log_loss_score": _on_proba(metrics.d2_log_loss_score),
    "matthews_corrcoef": _unless_one_class(_matthews, 0.0),
    "neg_brier_score": _with_labels(metrics.brier_score_loss, "predict_proba", -1),
    "neg_log_loss": _with_labels(metrics.log_loss, "predict_proba", -1),
    "neg_negative_likelihood_ratio": lambda *_: -1.0,
    "positive_likelihood_ratio": lambda *_: 1.0,
    "roc_auc": lambda *_: math.nan,
    "roc_auc_ovo": _on_proba(metrics.roc_auc_score, multi_class="ovo"),
    "roc_auc_ovo_weighted": _on_proba(metrics.roc_auc_score, multi_class="ovo", average="weighted"),
    "roc_auc_ovr": _unless_one_class(partial(_one_against_rest, average="macro")),
    "roc_auc_ovr_weighted": _unless_one_class(partial(_one_against_rest, average="weighted")),
    "top_k_accuracy": _with_labels(metrics.top_k_accuracy_score, "decision_function"),
}
