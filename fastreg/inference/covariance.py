"""The covariance of the coefficients for each `cov_type`, and the robust test of all slopes."""

from typing import NamedTuple

import numpy as np

from ..data.rows import Array
from ..problem.layout import uncentred_basis
from ..solvers.panels import gram, product
from .estimates import Estimates
from .information import slope_directions
from .optimum import Optimum, against_reference
from .progress import OnStage
from .sandwich import cluster_meat, row_gradients, row_meat
from .wald import chi_squared
from .weighting import Weighting

LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
# A parameter rests on what is fitted exactly if rows of leverage 1 give over this share of its
# plain variance, or if its robust variance is less than this share of that.
RESTING_SHARE = 1e-12


class Covariance(NamedTuple):
    """Over the uncentred parameters of each free output, with its intercept last."""

    matrix: Array
    is_fitted_exactly: Array
    scale: float  # times the information's root, it is the bread
    meat: Array | None = None
    wald_statistic: float = np.nan  # chi-squared; used with a robust covariance


def covariance_of(
    optimum: Optimum,
    n_classes: int,
    free: Array,
    constant: Array | None,
    cov_type: str,
    n_clusters: int,
    weighting: Weighting,
    on_stage: OnStage,
) -> Covariance:
    """For `constant`, see `constant_direction`."""
    on_stage("covariance")
    information, data = optimum.information, optimum.information.data
    n_samples = weighting.n_samples
    df_resid = n_samples - optimum.rank
    # Uncentring the root, not the covariance, cancels no squares of large means.
    by_output = np.split(information.root, len(free))
    root = np.vstack([uncentred_basis(each, data.centre) for each in by_output])
    rests = np.zeros(len(root), bool)
    is_robust = cov_type != "nonrobust"
    if df_resid <= 0 and (is_robust or not n_classes):
        return Covariance(np.full((len(root), len(root)), np.nan), rests, np.nan)
    # What takes the Hessian's inverse to the covariance, or for a sandwich to its usual size.
    if not n_classes:
        scale = 2 * optimum.loss / df_resid  # squared loss has curvature 2
    elif is_robust and weighting.weighs_rows:
        scale = data.samples.total_weight / n_samples
    else:
        scale = 1 / data.samples.weight_unit
    if not (is_robust and scale and root.size):  # an exact fit has only rounding for a meat
        root *= np.sqrt(scale)
        return Covariance(gram(root), rests, np.sqrt(scale), None, np.inf)

    gradients = row_gradients(information, optimum.model, free)
    least = RESTING_SHARE * (root * root).sum(axis=1)
    if cov_type == "cluster":
        meat = cluster_meat(information, gradients, n_clusters, on_stage)
    else:
        power = LEVERAGE_POWERS.get(cov_type, 0)
        meat, blind = row_meat(information, gradients, power, weighting.weighs_rows)
        if blind.any():
            rests = (product(root, blind) * root).sum(axis=1) > least
    meat *= _small_sample_factor(cov_type, weighting, df_resid, n_clusters)
    matrix = product(root, meat, root.T)
    rests |= matrix.diagonal() < scale * least
    if rests.any() or optimum.is_separated.any():
        return Covariance(matrix, rests, 1.0, meat)
    return Covariance(matrix, rests, 1.0, meat, _wald_statistic(optimum, free, constant, meat))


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
    return chi_squared(slopes @ (coordinates @ parameters.ravel()), slopes, meat)


def estimates_of(optimum: Optimum, covariance: Covariance, free: Array) -> Estimates:
    information, (n_free, size) = optimum.information, optimum.is_collinear.shape
    centre, (directions, spreads) = information.data.centre, optimum.flat

    def with_intercept(array: Array) -> Array:
        missing = np.zeros((n_free, len(centre) + 1 - size, *array.shape[2:]), array.dtype)
        return np.concatenate((array, missing), axis=1)

    # A term that is identified has only rounding in a flat direction.
    is_open = with_intercept(optimum.is_collinear | optimum.is_separated)[:, :, None]
    flat = with_intercept(directions) * is_open
    flat[:, -1] = np.where(is_open[:, -1], flat[:, -1], centre @ flat[:, :-1])
    return Estimates(
        against_reference(np.column_stack(optimum.model), free),
        centre.copy(),
        with_intercept(covariance.scale * information.root.reshape(n_free, size, -1)),
        covariance.meat,
        flat,
        np.append(spreads, 0.0)[: len(centre) + 1],
        with_intercept(covariance.is_fitted_exactly.reshape(n_free, size)),
    )
