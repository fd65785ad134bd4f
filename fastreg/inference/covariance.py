"""The covariance of the coefficients for each `cov_type`, and the robust test of all slopes."""

from typing import NamedTuple

import numpy as np

from ..data.rows import Array
from ..solvers.whitened import centred_rows, uncentred_basis
from .optimum import Optimum, pivoted
from .sandwich import cluster_meat, row_gradients, row_meat

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
# A parameter rests on a row of leverage 1 if that row gives over this share of its plain variance.
RESTING_SHARE = 1e-12
SINGULAR_PIVOT = 1e-11


class Covariance(NamedTuple):
    """Over the uncentred parameters of each free output, with its intercept last."""

    matrix: Array
    rests_on_one_row: Array
    wald_statistic: float = np.nan  # chi-squared, for a robust covariance


def _uncentred_root(optimum: Optimum) -> Array:
    """Uncentring the root, not the covariance, cancels no squares of large means."""
    root, centre = optimum.information.root, optimum.information.data.centre
    by_output = np.split(root, len(optimum.is_collinear))
    return np.vstack([uncentred_basis(each, centre) for each in by_output])


def plain_covariance(optimum: Optimum, scale: float) -> Covariance:
    root = _uncentred_root(optimum) * np.sqrt(scale / optimum.information.data.samples.weight_unit)
    return Covariance(root @ root.T, np.zeros(len(root), bool))


def robust_covariance(
    optimum: Optimum, loss: str, free: Array, cov_type: str, n_samples: float, n_clusters: int
) -> Covariance:
    information, root = optimum.information, _uncentred_root(optimum)
    rests = np.zeros(len(root), bool)
    if not root.size or n_samples <= optimum.rank:
        return Covariance(np.full((len(root), len(root)), np.nan), rests)
    gradients = row_gradients(information, optimum.model, loss, free)
    if cov_type == "cluster":
        meat = cluster_meat(information, gradients, n_clusters)
        meat *= n_clusters / (n_clusters - 1) * (n_samples - 1) / (n_samples - optimum.rank)
    else:
        meat, blind = row_meat(information, gradients, LEVERAGE_POWERS[cov_type])
        meat *= n_samples / (n_samples - optimum.rank) if cov_type == "HC1" else 1
        if blind.any():
            rests = ((root @ blind) * root).sum(axis=1) > RESTING_SHARE * (root * root).sum(axis=1)
    is_testable = not (rests.any() or optimum.is_separated.any())
    statistic = _wald_statistic(optimum, free, meat) if is_testable else np.nan
    return Covariance(root @ meat @ root.T, rests, statistic)


def _wald_statistic(optimum: Optimum, free: Array, meat: Array) -> float:
    """That only the intercepts move the scores; NaN for a singular meat, as of few clusters."""
    data, coordinates = optimum.information.data, optimum.information.coordinates
    rows = centred_rows(optimum.model, data)
    if len(rows) > 1:
        rows = rows[free] - np.delete(rows, free, axis=0)
    intercepts = coordinates.reshape(len(coordinates), *rows.shape)[:, :, len(data.centre) :]
    intercepts = intercepts.reshape(len(coordinates), -1)
    slopes = np.linalg.qr(intercepts, mode="complete")[0][:, intercepts.shape[1] :]
    variance, effects = slopes.T @ meat @ slopes, slopes.T @ (coordinates @ rows.ravel())
    if not (size := variance.diagonal().max(initial=0)) > 0:
        return np.nan
    factor = pivoted(variance, np.full(len(variance), np.sqrt(size)), SINGULAR_PIVOT)
    return (
        float(factor.solve(effects[None])[0] @ effects) if factor.rank == len(effects) else np.nan
    )
