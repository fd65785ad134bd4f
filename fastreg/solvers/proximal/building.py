"""Builds a working set's quadratic models from passes over X."""

import numpy as np

from fastreg.data.rows import Array

from ..hessians import JITTER, cover_missed_rows, diagonal_rows, softmax_hessian_on, whole_hessian
from ._dense_model import DenseModel
from ._low_rank_model import LowRankModel
from .working_set import View, WorkingSet

# No coordinate's curvature counts as less than this share of what its column could give it.
LEAST_CURVATURE = 1e-30
# A rare column whose rows are all wrong has no curvature. Its step may move their scores this far.
LONGEST_MOVE = 2.0
# A column whose rows are saturated can regain its curvature within a few steps. In the low-rank
# model it keeps this share of what average rows would give it.
LEAST_SHARE = 0.1


def low_rank_model(
    working_set: WorkingSet, values: Array, value: float, slopes: Array
) -> LowRankModel:
    """`value` and `slopes` are the objective's."""
    diagonal, row_curvatures = _diagonal(working_set, values)
    diagonal = _positive(working_set, diagonal)
    if not working_set.is_quadratic:
        sizes = working_set.whole.objective.data.value_sizes[working_set.features]
        of_coef, typical = diagonal[: len(sizes)], working_set.typical_scales
        spreads = working_set.spreads[: len(sizes)]
        spreads = np.where(typical, np.minimum(spreads, typical), spreads)
        np.maximum(
            of_coef, LEAST_SHARE * row_curvatures[working_set.outputs] * spreads**2, out=of_coef
        )
        np.maximum(of_coef, np.abs(slopes[: len(sizes)]) * sizes / LONGEST_MOVE, out=of_coef)
    return LowRankModel(diagonal, value)


def dense_model(
    working_set: WorkingSet, values: Array, thinning: int, from_grams: bool
) -> DenseModel:
    view = working_set.curved
    objective, theta, places = view.objective, view.theta(values), _places_in_rows(view)
    if from_grams:
        hessian = whole_hessian(objective, theta, thinning)
        if objective.n_outputs > 1 or len(places) < len(hessian):
            hessian = hessian.take(places, 0).take(places, 1)
    else:
        hessian = softmax_hessian_on(objective, theta, places, thinning)
    diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
    if thinning > 1 and not _has_seen_every_column(working_set, values):
        cover_missed_rows(diagonal, _diagonal(working_set, values)[0])
    diagonal[:] = _positive(working_set, diagonal * (1 + JITTER[objective.data.dtype]))
    if (n := working_set.n_intercepts) > 1:  # no gradient moves them all alike
        hessian[-n:, -n:] += diagonal[-n:].min() / n
    return DenseModel(hessian)


def _has_seen_every_column(working_set: WorkingSet, values: Array) -> bool:
    """At the start all rows have one curvature, so the columns' moments tell without a pass."""
    objective = working_set.whole.objective
    is_start = not (values[: len(working_set.features)].any() or objective.data.samples.has_offset)
    is_sampled = is_start and not objective.data.samples.is_sparse
    return is_sampled and bool(objective.data.variance[working_set.features].all())


def _diagonal(working_set: WorkingSet, values: Array) -> tuple[Array, Array]:
    """The Hessian's, and each output's curvature summed over the rows."""
    view = working_set.passes
    rows = diagonal_rows(view.objective, view.theta(values))
    return rows.take(_places_in_rows(view)), rows[:, -1]


def _positive(working_set: WorkingSet, diagonal: Array) -> Array:
    weight = working_set.whole.objective.data.samples.total_weight
    least = LEAST_CURVATURE * weight * working_set.spreads**2 + 1e-300
    return np.where(diagonal > least, diagonal, least)


def _places_in_rows(view: View) -> Array:
    """From the order of theta to that of the Hessians, where each intercept follows its coef."""
    places, n_coef, n_features = view.places, view.objective.n_coef, view.objective.n_features
    if view.objective.n_outputs == 1:
        return places
    of_intercepts = (places - n_coef + 1) * (n_features + 1) - 1
    in_rows: Array = np.where(places < n_coef, places + places // n_features, of_intercepts)
    return in_rows
