"""Fits and scores every fold, l1_ratio and penalty."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastreg.data.lockstep import in_batches
from fastreg.data.training import Training
from fastreg.fitting.absent_classes import narrow_bounds
from fastreg.fitting.choice import scored_folds
from fastreg.fitting.fold_losses import mean_losses
from fastreg.fitting.folds import Fold, make_fold
from fastreg.fitting.solving import worst_of
from fastreg.fitting.trace import Trace, most_paths_at_once, trace_paths
from fastreg.inputs.labels import label_list
from fastreg.inputs.messages import warn
from fastreg.inputs.numeric import Array
from fastreg.problem.settings import Fit, Settings

from ..progress import counting_fits
from ..reporting import listed
from .grid import path_strengths
from .scorers import fold_scorer, scorable_table
from .splits import Splits

# Scores within the first share are tied. Fits whose losses differ by the second are distinct.
TIED_SCORES, DISTINCT_LOSSES = 1e-12, 1e-6


class Search(NamedTuple):
    """Arrays are (n_folds, n_l1_ratios, n_penalties). A fold that has no score holds NaN."""

    scores: Array
    losses: Array
    ranking: Array  # what to choose by: the scores, unless they are all tied
    n_iter: Array
    n_nonzero: Array  # the features and levels in use
    is_whole: Array  # for each fold: whether it was trained on every class
    worst: Fit


def search(
    owner: Any,
    models: list[Any],
    grids: Array,
    training: Training,
    splits: Splits,
    X: Any,
    on_trace: Callable[[int, int, Fold, Trace], object],
) -> Search:
    """`owner` is the cross-validating estimator, and `models` its plain ones, one an l1_ratio.

    The folds know nothing of a class that has no weight at all.
    """
    scoring = None if owner.scoring in (None, owner._own_scoring) else owner.scoring
    if training.n_present == 1:  # it is predicted perfectly, whatever the penalty
        scoring = None
    if scoring is not None:
        X = scorable_table(owner, training, X)
    all_settings = [model._settings(1.0, training) for model in models]
    training = training.without_absent_classes()
    results, is_whole, is_blind = [], [], True
    worst: list[Fit] = []  # the one so far
    is_in_all_folds = np.ones(training.n_classes, bool)
    n_folds = splits.count_folds() if owner.verbose else None
    n_fits = n_folds and n_folds * grids.size
    with counting_fits(type(owner).__name__, owner.verbose, n_fits) as on_fit:
        class_weight = getattr(owner, "class_weight", None)
        folds = (make_fold(training, split, class_weight) for split in splits.pairs)
        size = most_paths_at_once(training, all_settings)
        traced = partial(_traced, models, all_settings, grids, on_fit)
        for i, (fold, traces) in enumerate(
            chain.from_iterable(map(traced, in_batches(folds, size)))
        ):
            is_present = fold.training.is_present
            is_whole.append(is_present is None)
            if is_present is not None:
                is_in_all_folds &= is_present
            is_scorable = fold.held_out.total_weight > 0
            is_scorable &= is_present is None or bool(is_present.sum() > 1)
            scores, losses = np.full((2, *grids.shape), np.nan)
            n_iter, n_nonzero = np.zeros((2, *grids.shape), np.int32)
            results.append((scores, losses, n_iter, n_nonzero))
            for j, (model, grid, trace) in enumerate(zip(models, grids, traces, strict=True)):
                on_trace(i, j, fold, trace)
                n_iter[j] = [owner._count_steps(report) for report in trace.reports]
                n_nonzero[j] = trace.coefs.any(axis=1).sum(axis=1)
                worst = [worst_of([*worst, *trace.reports])]
                if is_scorable:
                    losses[j] = mean_losses(trace, fold.training, fold.held_out)
                    if scoring is None:
                        scores[j] = -losses[j]
                    else:
                        score = fold_scorer(scoring, model, fold, training, X)
                        scores[j] = score(grid, map(trace.fit, range(len(grid))))
            if is_scorable and scoring is not None and is_blind:
                last = trace.fit(len(grid) - 1)
                is_blind = _is_blind(scores, partial(score, grid[[-1, -1]]), last)
    scores, losses, n_iter, n_nonzero = map(np.array, zip(*results, strict=True))
    ranking = _ranking(scores, losses, scoring, is_blind)
    found = Search(scores, losses, ranking, n_iter, n_nonzero, np.array(is_whole), *worst)
    lacking = [] if training.classes is None else label_list(training.classes[~is_in_all_folds])
    _report_gaps(found, lacking, scoring)
    return found


def _traced(
    models: list[Any],
    all_settings: list[Settings],
    grids: Array,
    on_fit: Callable[[], object],
    folds: list[Fold],
) -> Iterator[tuple[Fold, tuple[Trace, ...]]]:
    """Each fold, with its trace for each l1_ratio."""
    trainings, traces = [fold.training for fold in folds], []
    for model, settings, grid in zip(models, all_settings, grids, strict=True):
        narrowed = [
            settings._replace(penalty=narrow_bounds(settings.penalty, each.is_present))
            for each in trainings
        ]
        strengths = [path_strengths(model, grid, each.rows) for each in trainings]
        traces.append(trace_paths(trainings, narrowed, strengths, on_fit))
    return zip(folds, zip(*traces, strict=True), strict=True)


def _is_blind(scores: Array, score: Callable[[Iterable[Fit]], Array], fit: Fit) -> bool:
    """Whether a fold's scores are tied even with those of a null and of a reversed model."""
    if scores.size == 1 or np.isnan(scores).all():
        return True
    if _varies(scores[None], TIED_SCORES):
        return False
    others = (fit._replace(coef=k * fit.coef, intercept=k * fit.intercept) for k in (0, -1))
    return not _varies(np.array([[[scores.flat[0], *score(others)]]]), TIED_SCORES)


def _ranking(scores: Array, losses: Array, scoring: Any, is_blind: bool) -> Array:
    """Fits that differ can tie on merit, as in a perfect ROC area. Then their losses decide."""
    is_scored = scored_folds(scores)
    if _varies(scores[is_scored], TIED_SCORES) or not _varies(losses[is_scored], DISTINCT_LOSSES):
        return scores
    if is_blind:
        raise ValueError(
            f"scoring={scoring!r} gives every penalty the same score in each fold, and a null "
            "model too, so it cannot choose one. Use scoring=None or larger held-out folds"
        )
    return -losses


def _varies(values: Array, tolerance: float) -> bool:
    """Within any fold."""
    return not np.allclose(values, values[:, :1, :1], tolerance, 0, equal_nan=True)


def _report_gaps(found: Search, lacking: list[Any], scoring: Any) -> None:
    notes, n_folds = [], len(found.scores)
    if lacking:
        notes.append(
            f"The training rows of {np.count_nonzero(~found.is_whole)} of the {n_folds} folds "
            f"lack class {listed(lacking)}; held-out rows of a class that their fold lacks are "
            "left out of its score."
        )
    is_scored, has_loss = scored_folds(found.scores), scored_folds(found.losses)
    causes = {
        "they have one class to train on, or no row to score": ~has_loss,
        f"scoring={scoring!r} is undefined on their held-out rows, as many scores are on a single "
        "row or a single class": has_loss & ~is_scored,
    }
    notes += [
        f"{is_hit.sum()} of the {n_folds} folds have no score, and do not count: {cause}."
        for cause, is_hit in causes.items()
        if is_hit.any()
    ]
    if not is_scored.any():
        raise ValueError(" ".join(notes))
    if notes:
        warn(" ".join(notes))
