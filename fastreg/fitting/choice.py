"""Chooses a penalty from the folds' scores, and says when the grid was too short."""

from typing import NamedTuple

import numpy as np

from ..inputs.isolation import ignoring_float_errors
from ..inputs.numeric import Array

# A score still rises at the grid's edge if its last decade gains this share of its whole range.
RISING_SHARE = 0.01


class Choice(NamedTuple):
    """Indices into the grids. `rising_edge` is the end, if any, that a wider grid should pass."""

    ratio: int
    point: int
    is_at_edge: bool
    rising_edge: str | None


def scored_folds(scores: Array) -> Array:
    """For each fold, whether it has any score. Only those count."""
    return np.asarray(~np.isnan(scores).all(axis=(1, 2)))


@ignoring_float_errors  # a score may be infinite
def mean_and_error(scores: Array) -> tuple[Array, Array]:
    """The mean over the folds that have a score, and its standard error; 0 for a single fold."""
    scores = scores[scored_folds(scores)]
    deviation = scores.std(axis=0, ddof=len(scores) > 1)
    return scores.mean(axis=0), deviation / np.sqrt(len(scores))


def choose(
    means: Array, errors: Array | None, strengths: Array, is_complete: bool = False
) -> Choice:
    """The best mean score or, given `errors`, the strongest penalty of the best l1_ratio that is
    within one of it. All are (n_l1_ratios, n_penalties). A tie goes to the stronger penalty.

    A grid that `is_complete` is meant to reach far enough, so there a gain must also be large
    beside the score itself: on noise, the whole range is small.
    """
    means = np.where(np.isnan(means), -np.inf, means)
    ratio = int(means.max(axis=1).argmax())
    order = np.argsort(-strengths[ratio], kind="stable")
    curve, along = means[ratio, order], strengths[ratio, order]
    best = chosen = int(curve.argmax())
    if not np.isfinite(curve[best]):
        raise ValueError("No penalty has a finite score in every fold")
    if errors is not None:
        chosen = int(np.argmax(curve >= curve[best] - errors[ratio, order[best]]))

    worst = curve[np.isfinite(curve)].min()
    material = RISING_SHARE * max(curve[best] - worst, abs(worst) * is_complete)
    edge, last = None, len(curve) - 1
    if (
        best == last
        and along[last] > 0
        and _gain(curve, along <= 10 * along[last], last) > material
    ):
        edge = "weakest"
    elif chosen == 0 and (best > 0 or _gain(curve, along >= along[0] / 10, 0) > material):
        edge = "strongest"
    return Choice(ratio, int(order[chosen]), last > 0 and chosen in (0, last), edge)


def _gain(curve: Array, is_near: Array, end: int) -> float:
    """Of the score at an end over the last decade, or the last step if that is longer."""
    return float(curve[end] - curve[is_near | (np.abs(np.arange(len(curve)) - end) == 1)].min())
