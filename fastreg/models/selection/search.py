"""Fits and scores every fold, l1_ratio and penalty."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import indexable

from fastreg.solvers.settings import Fit

from ..inputs import Array
from ..labels import label_list
from ..reporting import counting_fits, listed, warn, worst_of
from ..training import Training
from .choice import standard_errors
from .fold_losses import mean_losses
from .folds import Fold, Split, make_fold, settings_for
from .scorers import scorer_scores, takes
from .trace import Trace, trace_path


class Search(NamedTuple):
    """Arrays are (n_folds, n_l1_ratios, n_penalties). A fold that has no score holds the mean of
    the others, which leaves means over the folds right."""

    scores: Array
    losses: Array
    n_iter: Array
    is_scored: Array  # for each fold
    is_whole: Array  # for each fold: whether it was trained on every class
    worst: Fit

    @property
    def errors(self) -> Array:
        return standard_errors(self.scores[self.is_scored])


def search(
    owner: Any,
    models: list[Any],
    grids: Array,
    training: Training,
    splits: list[Split],
    X: Any,
    on_trace: Callable[[int, int, Fold, Trace], object],
) -> Search:
    """`owner` is the cross-validating estimator, and `models` its plain ones, one an l1_ratio."""
    scoring = None if owner.scoring in (None, owner._own_scoring) else owner.scoring
    if scoring is not None:
        (X,) = indexable(X)
        scorer = check_scoring(owner, scoring)  # which tells a metric from a scorer
        if training.sample_weight is not None and not takes(scorer, "sample_weight"):
            warn(f"The scorer {scoring!r} takes no sample_weight, so its scores are unweighted.")
    shape = len(splits), *grids.shape
    scores, losses = np.full(shape, np.nan), np.full(shape, np.nan)
    n_iter, troubles = np.zeros(shape, np.int32), []
    has_class = np.zeros((len(splits), training.n_classes), bool)
    all_settings = [model._settings(1.0, training) for model in models]
    with counting_fits(type(owner).__name__, owner.verbose, scores.size) as on_fit:
        for i, split in enumerate(splits):
            fold = make_fold(training, split, getattr(owner, "class_weight", None))
            has_class[i, fold.present] = True
            if fold.training.n_classes == 1:
                continue
            for j, (model, grid) in enumerate(zip(models, grids, strict=True)):
                settings = settings_for(fold, all_settings[j], training.n_classes)
                trace = trace_path(model, fold.training, settings, grid, on_fit)
                on_trace(i, j, fold, trace)
                n_iter[i, j] = [max(1, report.n_iter) for report in trace.reports]
                troubles.append(worst_of(trace.reports))
                if not len(fold.test):
                    continue
                losses[i, j] = mean_losses(trace, fold)
                scores[i, j] = (
                    -losses[i, j]
                    if scoring is None
                    else scorer_scores(scoring, model, grid, trace, fold, X)
                )

    is_scored = np.asarray(~np.isnan(scores).all(axis=(1, 2)))
    _report_gaps(is_scored, has_class, training.classes)
    for values in (scores, losses):
        values[~is_scored] = values[is_scored].mean(axis=0)
    is_whole = np.asarray(has_class.all(axis=1))
    return Search(scores, losses, n_iter, is_scored, is_whole, worst_of(troubles))


def _report_gaps(is_scored: Array, has_class: Array, classes: Array | None) -> None:
    notes = []
    if classes is not None and not has_class.all():
        named = listed(label_list(classes[~has_class.all(axis=0)]))
        notes.append(
            f"The training rows of {np.count_nonzero(~has_class.all(axis=1))} of the "
            f"{len(is_scored)} folds lack class {named}; held-out rows of a class that their fold "
            "lacks are left out of its score."
        )
    if not is_scored.all():
        notes.append(
            f"{np.count_nonzero(~is_scored)} of the {len(is_scored)} folds have no score, and do "
            "not count: they have one class to train on, no row to score, or a score of NaN."
        )
    if not is_scored.any():
        raise ValueError(" ".join(notes))
    if notes:
        warn(" ".join(notes))
