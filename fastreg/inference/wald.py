"""Wald's test that some parameters are 0: W = b' V⁻¹ b, for their estimates b of covariance V."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..data.rows import Array
from ..solvers.factor import RESOLVED_PIVOT, pivoted, solve_upper
from ..solvers.panels import orthonormalised, product
from .estimates import ESTIMABLE_SHARE, Estimates

# An estimate of which the others leave less than this share is a combination of them.
DEPENDENT_SHARE = 1e-14


class NullTest(NamedTuple):
    """The result of a test that some coefficients are all 0.

    `Summary.wald_test` returns one. `Summary.null_test` is the test of all slopes.

    Attributes
    ----------
    name : str
        The kind of test, such as "Likelihood ratio", "F" or "Wald chi-squared".
    statistic : float
        F if there is a `df_resid`, and otherwise chi-squared.
    df : int
        The degrees of freedom of what is tested.
    df_resid : float or None
        The denominator's degrees of freedom, for an F test.
    p_value : float
        The upper tail probability of the statistic.
    """

    name: str
    statistic: float
    df: int
    df_resid: float | None
    p_value: float


NullTest.__module__ = "fastreg"  # pickles name the public path


def null_test(name: str, chi_squared: float, df: int, df_resid: float | None) -> NullTest:
    """An F test if there are residual degrees of freedom."""
    chi_squared = float(chi_squared) if df else math.nan
    if df_resid is None:
        return NullTest(name, chi_squared, df, None, float(chdtrc(df, chi_squared)))
    statistic = chi_squared / max(df, 1)
    return NullTest(name, statistic, df, df_resid, float(fdtrc(df, df_resid, statistic)))


def wald_name(df_resid: float | None) -> str:
    return "Wald chi-squared" if df_resid is None else "Wald F"


def chi_squared(effects: Array, directions: Array, meat: Array) -> float:
    """Of effects along orthonormal rows, in coordinates where the plain covariance is the identity.
    It is NaN for a singular meat, as of few clusters."""
    variance = product(directions, meat, directions.T)
    if not (size := variance.diagonal().max(initial=0)) > 0:
        return math.nan
    factor = pivoted(variance, RESOLVED_PIVOT[np.float64], np.sqrt(size))
    if factor.rank < len(effects):
        return math.nan
    return float(factor.solve(effects[None])[0] @ effects)


def wald_test(estimates: Estimates, is_tested: Array, df_resid: float | None) -> NullTest:
    """Of the estimable combinations of those parameters; `df` counts them."""
    is_tested = is_tested & ~estimates.is_fitted_exactly
    root = estimates.uncentred(estimates.root) if is_tested[:, -1].any() else estimates.root
    lines = np.column_stack((estimates.parameters[is_tested], root[is_tested]))
    lines = _estimable(estimates, is_tested, lines)
    return null_test(wald_name(df_resid), _statistic(lines, estimates.meat), len(lines), df_resid)


def _estimable(estimates: Estimates, is_tested: Array, lines: Array) -> Array:
    """Independent combinations of the tested parameters' lines, which no flat direction moves."""
    flat = estimates.uncentred(estimates.flat)
    spreads = np.where(estimates.spreads, estimates.spreads, 1)
    flat *= spreads[:, None]
    flat[np.abs(flat) <= estimates.tolerances[:, None]] = 0
    flat = flat[is_tested]
    if not (is_moved := flat.any(axis=1)).any():
        return lines
    flat = flat[np.ix_(is_moved, flat.any(axis=0))]
    basis, sizes, _ = np.linalg.svd(flat / np.linalg.norm(flat, axis=0))
    contrasts = basis[:, np.count_nonzero(sizes > ESTIMABLE_SHARE) :].T
    contrasts = contrasts * np.broadcast_to(spreads, is_tested.shape)[is_tested][is_moved]
    return np.vstack((lines[~is_moved], product(contrasts, lines[is_moved])))


def _statistic(lines: Array, meat: Array | None) -> float:
    """Each line holds an estimate and its row of the root. QR squares no condition number."""
    estimates, root = lines[:, 0], lines[:, 1:]
    if not (0 < len(root) <= root.shape[1] and np.isfinite(root).all()):
        return math.nan
    if not root.any():  # an exact fit
        return math.inf if estimates.any() else 0.0
    directions, triangle = orthonormalised(root)
    if not (np.abs(triangle.diagonal()) > DEPENDENT_SHARE * np.linalg.norm(root, axis=1)).all():
        return math.nan
    effects = solve_upper(triangle, estimates, transposed=True)
    return float(effects @ effects) if meat is None else chi_squared(effects, directions, meat)
