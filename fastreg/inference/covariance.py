"""The covariance of the coefficients for each `cov_type`, and the robust test of all slopes."""

from typing import NamedTuple

import numpy as np

from ..data.rows import Array
from ..solvers.centring import centred, uncentred_basis
from ..solvers.factor import pivoted
from ..solvers.settings import loss_and_outputs
from .information import slope_directions
from .optimum import Optimum, against_reference
from .sandwich import cluster_meat, row_gradients, row_meat

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
# A parameter rests on what is fitted exactly if rows of leverage 1 give over this share of its
# plain variance, or if its robust variance is less than this share of that.
RESTING_SHARE = 1e-12
SINGULAR_PIVOT = 1e-11


class Covariance(NamedTuple):
    """Over the uncentred parameters of each free output, with its intercept last."""

    matrix: Array
    is_fitted_exactly: Array
    wald_statistic: float = np.nan  # chi-squared; used with a robust covariance


def covariance_of(
    optimum: Optimum, n_classes: int, free: Array, cov_type: str, n_clusters: int
) -> Covariance:
    information, data = optimum.information, optimum.information.data
    unit = data.samples.weight_unit
    n_samples = data.samples.total_weight * unit
    df_resid = n_samples - optimum.rank
    # Uncentring the root, not the covariance, cancels no squares of large means.
    by_output = np.split(information.root, len(free))
    root = np.vstack([uncentred_basis(each, data.centre) for each in by_output])
    rests = np.zeros(len(root), bool)
    is_robust = cov_type != "nonrobust"
    if df_resid <= 0 and (is_robust or not n_classes):
        return Covariance(np.full((len(root), len(root)), np.nan), rests)
    scale = 1 / unit if n_classes else 2 * optimum.loss / df_resid  # squared loss has curvature 2
    if not (is_robust and scale and root.size):  # an exact fit has only rounding for a meat
        root *= np.sqrt(scale)
        return Covariance(root @ root.T, rests, np.inf if optimum.model[0].any() else np.nan)

    gradients = row_gradients(information, optimum.model, loss_and_outputs(n_classes)[0], free)
    least = RESTING_SHARE * (root * root).sum(axis=1)
    if cov_type == "cluster":
        meat = cluster_meat(information, gradients, n_clusters)
        meat *= n_clusters / (n_clusters - 1) * (n_samples - 1) / df_resid
    else:
        meat, blind = row_meat(information, gradients, LEVERAGE_POWERS[cov_type])
        meat *= n_samples / df_resid if cov_type == "HC1" else 1
        if blind.any():
            rests = ((root @ blind) * root).sum(axis=1) > least
    matrix = root @ meat @ root.T
    rests |= matrix.diagonal() < scale * least
    if rests.any() or optimum.is_separated.any():
        return Covariance(matrix, rests)
    return Covariance(matrix, rests, _wald_statistic(optimum, free, meat))


def _wald_statistic(optimum: Optimum, free: Array, meat: Array) -> float:
    """That only the intercepts move the scores; NaN for a singular meat, as of few clusters."""
    data, coordinates = optimum.information.data, optimum.information.coordinates
    parameters = against_reference(centred(optimum.model, data), free)
    slopes = slope_directions(coordinates, len(free), len(data.centre))
    variance, effects = slopes @ meat @ slopes.T, slopes @ (coordinates @ parameters.ravel())
    if not (size := variance.diagonal().max(initial=0)) > 0:
        return np.nan
    factor = pivoted(variance, SINGULAR_PIVOT, np.sqrt(size))
    if factor.rank < len(effects):
        return np.nan
    return float(factor.solve(effects[None])[0] @ effects)
