"""The covariance of the coefficients for each `cov_type`, and the robust test of all slopes."""

from typing import NamedTuple

import numpy as np

from ..data.rows import Array
from ..problem.layout import uncentred_basis
from ..solvers.factor import RESOLVED_PIVOT, pivoted
from .information import slope_directions
from .optimum import Optimum, against_reference
from .sandwich import cluster_meat, row_gradients, row_meat
from .weighting import Weighting

LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
# A parameter rests on what is fitted exactly if rows of leverage 1 give over this share of its
# plain variance, or if its robust variance is less than this share of that.
RESTING_SHARE = 1e-12


class Covariance(NamedTuple):
    """Over the uncentred parameters of each free output, with its intercept last."""

    matrix: Array
    is_fitted_exactly: Array
    wald_statistic: float = np.nan  # chi-squared; used with a robust covariance


def covariance_of(
    optimum: Optimum,
    n_classes: int,
    free: Array,
    constant: Array | None,
    cov_type: str,
    n_clusters: int,
    weighting: Weighting,
) -> Covariance:
    """For `constant`, see `constant_direction`."""
    information, data = optimum.information, optimum.information.data
    n_samples = weighting.n_samples
    df_resid = n_samples - optimum.rank
    # Uncentring the root, not the covariance, cancels no squares of large means.
    by_output = np.split(information.root, len(free))
    root = np.vstack([uncentred_basis(each, data.centre) for each in by_output])
    rests = np.zeros(len(root), bool)
    is_robust = cov_type != "nonrobust"
    if df_resid <= 0 and (is_robust or not n_classes):
        return Covariance(np.full((len(root), len(root)), np.nan), rests)
    # What takes the Hessian's inverse to the covariance, or for a sandwich to its usual size.
    if not n_classes:
        scale = 2 * optimum.loss / df_resid  # squared loss has curvature 2
    elif is_robust and weighting.weighs_rows:
        scale = data.samples.total_weight / n_samples
    else:
        scale = 1 / data.samples.weight_unit
    if not (is_robust and scale and root.size):  # an exact fit has only rounding for a meat
        root *= np.sqrt(scale)
        return Covariance(root @ root.T, rests, np.inf)

    gradients = row_gradients(information, optimum.model, free)
    least = RESTING_SHARE * (root * root).sum(axis=1)
    if cov_type == "cluster":
        meat = cluster_meat(information, gradients, n_clusters)
    else:
        power = LEVERAGE_POWERS.get(cov_type, 0)
        meat, blind = row_meat(information, gradients, power, weighting.weighs_rows)
        if blind.any():
            rests = ((root @ blind) * root).sum(axis=1) > least
    meat *= _small_sample_factor(cov_type, weighting, df_resid, n_clusters)
    matrix = root @ meat @ root.T
    rests |= matrix.diagonal() < scale * least
    if rests.any() or optimum.is_separated.any():
        return Covariance(matrix, rests)
    return Covariance(matrix, rests, _wald_statistic(optimum, free, constant, meat))


def _small_sample_factor(
    cov_type: str, weighting: Weighting, df_resid: float, n_clusters: int
) -> float:
    n_samples = weighting.n_samples
    if cov_type == "cluster":
        for_parameters = 1 if weighting.is_sampling else (n_samples - 1) / df_resid
        return n_clusters / (n_clusters - 1) * for_parameters
    if cov_type == "linearized":
        return n_samples / (n_samples - 1)
    return n_samples / df_resid if cov_type == "HC1" else 1


def _wald_statistic(optimum: Optimum, free: Array, constant: Array | None, meat: Array) -> float:
    """That only the constant moves the scores; NaN for a singular meat, as of few clusters."""
    objective, coordinates = optimum.information.objective, optimum.information.coordinates
    parameters = objective.theta(optimum.model).reshape(objective.loss.n_outputs, -1)
    parameters = against_reference(parameters, free)
    slopes = slope_directions(coordinates, len(free), constant)
    variance, effects = slopes @ meat @ slopes.T, slopes @ (coordinates @ parameters.ravel())
    if not (size := variance.diagonal().max(initial=0)) > 0:
        return np.nan
    factor = pivoted(variance, RESOLVED_PIVOT[np.float64], np.sqrt(size))
    if factor.rank < len(effects):
        return np.nan
    return float(factor.solve(effects[None])[0] @ effects)
