"""Finds the coefficients at 0 that should move, from the slopes of all."""

import numpy as np

from fastreg.data.rows import Array

from ..objective import Objective, Point
from ..penalty import Terms
from .working_set import WorkingSet

# A coefficient at 0 is a candidate if its slope is within this share of making it move.
NEARLY = 0.3
FEWEST_CANDIDATES, DENSE_CANDIDATES = 32, 256


def pulls(objective: Objective, point: Point, terms: Terms) -> Array:
    """How steeply the loss falls as each coefficient leaves 0 in a direction that it may take."""
    slopes = objective.split(point.gradient)[0]
    if terms.lower is None and terms.upper is None:
        return np.asarray(np.abs(slopes))
    coef = objective.split(point.theta)[0]
    up = -slopes if terms.upper is None else np.where(coef < terms.upper, -slopes, -np.inf)
    down = slopes if terms.lower is None else np.where(coef > terms.lower, slopes, -np.inf)
    return np.asarray(np.maximum(up, down))


def outside_gain(objective: Objective, point: Point, terms: Terms, inside: WorkingSet) -> float:
    """Roughly what the coefficients outside have to gain; 0 only if all are optimal."""
    if inside.is_everything:
        return 0.0
    excess = (pulls(objective, point, terms) - terms.l1).ravel()
    excess[inside.coef_places] = 0
    if not excess.max() > 0:
        return 0.0
    places = np.flatnonzero(excess > 0)
    scaled = excess[places] / objective.data.spreads[places % objective.n_features]
    weight = objective.data.samples.total_weight
    curvature = 2 * weight if objective.loss == "squared" else point.value / 3 / objective.n_outputs
    return max(float(scaled @ scaled) / (2 * curvature + 1e-300), 1e-300)


def choose(objective: Objective, point: Point, terms: Terms, kept: Array | None) -> WorkingSet:
    """The coefficients that are not 0, those `kept`, and the likeliest of the others."""
    samples, pull = objective.data.samples, pulls(objective, point, terms)
    is_in = point.theta[: objective.n_coef] != 0
    if kept is not None:
        is_in[kept] = True
    n_inside = int(np.count_nonzero(is_in))
    places = np.flatnonzero((pull > (1 - NEARLY) * terms.l1).ravel() & ~is_in)
    columns = places % objective.n_features
    excess = pull.ravel()[places] - (terms.l1 if isinstance(terms.l1, float) else terms.l1[columns])
    scores = excess / objective.data.spreads[columns]
    # A Hessian grows with the square of the set, but a sparse pass hardly at all.
    at_once = samples.n_samples // 4
    at_once = at_once * objective.n_outputs if samples.is_sparse else min(at_once, DENSE_CANDIDATES)
    wanted = int(1.5 * np.count_nonzero(excess > 0)) + n_inside // 4
    count = FEWEST_CANDIDATES + min(wanted, max(n_inside, at_once))
    if count < len(places):
        places = places[np.argpartition(-scores, count)[:count]]
    is_in[places] = True
    is_in[0] |= not (n_inside or len(places))  # a pass needs a column
    return WorkingSet(objective, np.flatnonzero(is_in))
