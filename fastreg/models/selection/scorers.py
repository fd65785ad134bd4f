"""Applies scikit-learn's scorers, which know nothing of offsets, paths or a fold's classes."""

import copy
import inspect
import math
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import check_scoring
from sklearn.utils import indexable

from fastreg._sklearn import safe_indexing
from fastreg.data.matrix import to_scipy
from fastreg.data.samples import Samples
from fastreg.data.training import Training
from fastreg.fitting.folds import Fold
from fastreg.inputs._compressed import Csr, is_sparse
from fastreg.inputs.axes import match_columns
from fastreg.inputs.coding import codes_among
from fastreg.inputs.design import Design
from fastreg.inputs.diagnose import check_finite
from fastreg.inputs.labels import encode_labels
from fastreg.inputs.libraries import is_dask
from fastreg.inputs.locking import locked
from fastreg.inputs.messages import warn
from fastreg.inputs.numeric import Array
from fastreg.inputs.shares import as_hard_labels, shares_for
from fastreg.inputs.targets import OUTPUTS, read_targets
from fastreg.inputs.weights import read_sample_weight
from fastreg.kernels._sparse import as_matrix, take_rows
from fastreg.problem.settings import Fit

from ..parameters import thread_count
from .missing_classes import SCORERS_WITHOUT_A_CLASS
from .summed_scores import SummedScore

# These compare the errors with y's spread, which one row does not have.
NEED_TWO_ROWS = ("r2", "explained_variance", "d2_absolute_error_score")
# The metrics themselves let more classes pass on rows that show only two.
NEED_TWO_CLASSES = (
    "f1",
    "jaccard",
    "neg_negative_likelihood_ratio",
    "positive_likelihood_ratio",
    "precision",
    "recall",
    "roc_auc",
)


def takes(scorer: Any, argument: str) -> bool:
    """Whether a function, or the metric inside one of scikit-learn's scorers, has the argument."""
    if hasattr(scorer, "set_score_request"):
        return scorer.get_metadata_routing().score.requests.get(argument, False) is not False
    parameters = inspect.signature(scorer).parameters
    return argument in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def apply_scorer(
    scoring: Any, model: Any, X: Any, y: Any, sample_weight: Any, offset: Any = None
) -> float:
    """`model` must be a throwaway copy: scorers pass on no offset, so it is given one to keep."""
    scorer = metrics.get_scorer(scoring)
    keywords = {}
    if sample_weight is not None and takes(scorer, "sample_weight"):
        weight = read_sample_weight(sample_weight, y.shape[0] if is_sparse(y) else len(y))
        keywords["sample_weight"] = np.asarray(weight, np.float64)  # the metrics sum in its dtype
    if offset is not None:
        model._read_offset = lambda *_: offset
    if not isinstance(scoring, str):
        return float(scorer(model, X, y, **keywords))
    if model.soft_labels:
        return _score_shares(scoring, model, X, y, keywords.get("sample_weight"))
    if model._is_classifier:
        return locked(_score_with_all_classes, scoring, scorer, model, X, y, keywords)
    if scoring in NEED_TWO_ROWS and len(y) < 2:
        return math.nan
    return float(locked(scorer, model, X, y, **keywords))


def _score_shares(name: str, model: Any, X: Any, y: Any, weight: Array | None) -> float:
    """Each row's prediction is repeated for each class that has a share, with that weight."""
    scorer = metrics.get_scorer(name)
    if not takes(scorer, "sample_weight"):
        raise ValueError(f"scoring={name!r} takes no sample_weight, so it cannot score soft labels")
    shares = shares_for(model.classes_, match_columns(y, model._target_labels, "y", OUTPUTS))
    rows, codes, weight = as_hard_labels(shares, weight)
    repeating, n_rows = copy.copy(model), len(shares)

    def predict(X: Any, offset: Any, kind: str) -> Array:
        predicted: Array = model._predict(X, offset, kind)
        if len(predicted) != n_rows:
            raise ValueError(f"y has {n_rows} rows, but X has {len(predicted)}")
        return predicted[rows]

    repeating._predict, y = predict, model.classes_[codes]
    return locked(_score_with_all_classes, name, scorer, repeating, X, y, {"sample_weight": weight})


def _score_with_all_classes(
    name: str, scorer: Any, model: Any, X: Any, y: Any, keywords: dict[str, Any]
) -> float:
    """Left to itself, a named scorer takes its classes from y, and calls 1 the positive one."""
    labels, classes = encode_labels(y), model.classes_
    if name in NEED_TWO_CLASSES and len(classes) > 2:
        raise ValueError(
            f"scoring={name!r} needs 2 classes, but there are {len(classes)}. "
            "Use a score that averages over them, such as 'f1_macro' or 'roc_auc_ovr'"
        )
    y = labels.classes[labels.codes]
    # A Brier score is the same for either positive class, but must be told if they are 1 and 2.
    lacks_positive = len(classes) == 2 and ("brier" in name or 1 not in classes.tolist())
    is_bytes = classes.dtype.kind == "S"  # which the metrics refuse
    if is_bytes or (lacks_positive and takes(scorer, "pos_label")):
        y, model.classes_ = codes_among(classes, labels), np.arange(len(classes))
    lacks_class = set(labels.classes.tolist()) < set(classes.tolist())
    if lacks_class and name in SCORERS_WITHOUT_A_CLASS:
        codes = codes_among(classes, labels)
        return SCORERS_WITHOUT_A_CLASS[name](model, X, codes, keywords.get("sample_weight"))
    if "likelihood_ratio" in name:  # undefined, and so 1, at each penalty that predicts one class
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            return float(scorer(model, X, y, **keywords))
    if takes(scorer, "zero_division"):
        scorer = _counting_scorer(name, model.classes_ if lacks_class else None)
    return float(scorer(model, X, y, **keywords))


def _counting_scorer(name: str, labels: Array | None) -> Any:
    """Such as "f1_macro", without the warning of a zero division at each penalty. The named scorer
    would take these keywords only with metadata routing switched on."""
    metric, _, average = name.partition("_")
    options = {"average": average, "pos_label": None} if average else {}
    function = getattr(metrics, f"{metric}_score")
    return metrics.make_scorer(function, labels=labels, zero_division=0.0, **options)


def check_scorer(owner: Any, sample_weight: Any) -> None:
    if (scoring := owner.scoring) is not None:
        scorer = check_scoring(owner, scoring)  # which tells a metric from a scorer
        if sample_weight is not None and not takes(scorer, "sample_weight"):
            warn(f"The scorer {scoring!r} takes no sample_weight, so its scores are unweighted.")


def scorable_table(owner: Any, training: Training, X: Any) -> Any:
    """X as `fold_scorer` takes it. Checks the estimator's `scoring` first."""
    check_scorer(owner, training.sample_weight)
    if is_dask(X):
        return None
    return as_matrix(X) if is_sparse(X) else indexable(X)[0]


def fold_scorer(
    scoring: Any, model: Any, fold: Fold, whole: Training, X: Any
) -> Callable[[Array, Iterable[Fit]], Array]:
    """A function that scores fits, given their values of C or alpha.

    A scorer wants an estimator and an X, so held-out rows in memory are copied, once.
    """
    if not isinstance(whole.rows, Samples):
        return partial(SummedScore(scoring, apply_scorer).of_fold, clone(model), fold)
    rows, test = whole.rows, fold.test_rows()
    if whole.terms and isinstance(scoring, str):  # which passes X on unread, so it can stay coded
        X = Design(rows.matrix.rows(test).operand, whole.names, whole.columns, whole.terms)
    else:
        X = to_scipy(take_rows(X, test)) if isinstance(X, Csr) else safe_indexing(X, test)
    weight, offset = (a if a is None else a[test] for a in (whole.sample_weight, rows.offset))
    if whole.is_soft:  # a row keeps the shares of the classes that its fold has
        scored: Any = fold.scored
        y, weight = scored.y[test], scored.weight[test] * rows.weight_unit / np.bincount(test)[test]
    else:
        y = rows.y[test] if whole.classes is None else whole.classes[rows.y[test]]
    model = clone(model)

    def score(penalty: float, fit: Fit) -> float:
        setattr(model, model._penalty_name, float(penalty))
        model._store(fit, fold.training)
        return apply_scorer(scoring, model, X, y, weight, offset)

    return lambda penalties, fits: np.fromiter(map(score, penalties, fits), float)


def score_on_dask(
    scoring: str, model: Any, X: Any, y: Any, sample_weight: Any, offset: Any
) -> float:
    """For a score that can be summed."""
    from fastreg.data.dask.prediction import scan_scored_rows

    def of_partition(X: Any, y: Any, weight: Array, offset: Any, n_threads: int) -> Any:
        own = copy.copy(model)
        own.n_jobs = n_threads
        y = y if own._is_classifier else read_targets(y)
        check_finite(None if own._is_classifier else y, "y")
        if offset is not None:
            offset = own._read_offset(offset, len(weight), len(own._coef_rows()))
        return summed.of_block(own, X, y, weight, offset)

    summed = SummedScore(scoring, apply_scorer)
    others = {"offset": offset, "y": y, "sample_weight": sample_weight}
    sums = scan_scored_rows(of_partition, summed.join, X, others, thread_count(model.n_jobs))
    return summed.value(sums, getattr(model, "classes_", None))
