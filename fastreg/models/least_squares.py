"""Least squares and ridge regression as scikit-learn regressors."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn import linear_model

from .._sklearn import Interval, StrOptions
from ..data.rows import Rows
from ..data.training import Training
from ..inputs.arrays import as_array
from ..inputs.axes import match_index
from ..inputs.numeric import Array
from ..problem.settings import Fit
from .parameters import MAX_ITER
from .regressor import LeastSquaresModel

SOLVER_NAMES = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}


class LinearRegression(LeastSquaresModel):
    """Ordinary least squares: minimises `sum_i weight_i * (y_i - prediction_i)^2`.

    Where the optimum is not unique, `coef_` is the one of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Has no effect: X is never written to.
    tol : float or None, default=None
        The relative objective gap to stop at; None for the default of X's dtype.
    max_iter : int or None, default=10000
    n_jobs : int or None, default=None
        Threads. None or -1 is every core allowed, -2 all but one.
    verbose : int, default=0
        If not 0, show a progress bar.
    positive : bool, default=False
        Keep the coefficients at 0 or above.
    lower_bounds, upper_bounds : float, array, dict or None, default=None
        Limits on `coef_`: one for all, one for each feature, or one for each coefficient. A dict or
        a pandas Series is keyed by column name.
    categorical_features, handle_unknown
        As in `LogisticRegression`.

    Attributes
    ----------
    coef_ : float64 array of shape (n_coefs,) or (n_targets, n_coefs)
    coef_names_, categories_
        As in `LogisticRegression`.
    intercept_ : float or array of shape (n_targets,)
    rank_, singular_ : int, and array
        The rank and the singular values of the centred X; each is set only if the solver found it.
    n_iter_ : array of shape (n_targets,)
    gap_ : float
        A bound on `objective / optimum - 1`; an estimate if the fit has not converged.
    converged_, requires_offset_ : bool
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    __module__ = "fastreg"  # pickles name the public path

    rank_: int
    singular_: Array

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        max_iter: int | None = MAX_ITER,
        n_jobs: int | None = None,
        verbose: int = 0,
        positive: bool = False,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "error",
    ) -> None:
        self._keep_parameters(locals())

    def _strengths(self, training: Training) -> list[float]:
        return [0.0]

    def _attributes(self, fit: Fit, training: Training) -> dict[str, Any]:
        coef = fit.coef[0] if training.y_ndim == 1 else fit.coef
        own = {"coef_": coef, "rank_": fit.rank, "singular_": fit.singular}
        return super()._attributes(fit, training) | own


# `RANSACRegressor` has a default `min_samples` only for an instance of scikit-learn's class.
linear_model.LinearRegression.register(LinearRegression)


class Ridge(LeastSquaresModel):
    """Ridge regression: minimises `sum_i weight_i * (y_i - prediction_i)^2 + alpha * ||coef||^2`.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The penalty's strength. The intercept is never penalised.
    fit_intercept, copy_X, tol, max_iter, n_jobs, verbose, positive, lower_bounds, upper_bounds
        As in `LinearRegression`.
    standardize, penalty_factor, categorical_features, handle_unknown
        As in `LogisticRegression`.
    solver, random_state
        Accepted for code written for scikit-learn. They have no effect.

    Attributes
    ----------
    Those of `LinearRegression`, less `rank_` and `singular_`.
    """

    __module__ = "fastreg"  # pickles name the public path

    _penalty_name = "alpha"
    _parameter_constraints: ClassVar = LeastSquaresModel._parameter_constraints | {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "solver": [StrOptions(SOLVER_NAMES)],
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        max_iter: int | None = MAX_ITER,
        n_jobs: int | None = None,
        verbose: int = 0,
        solver: str = "auto",
        random_state: Any = None,
        positive: bool = False,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "error",
    ) -> None:
        self._keep_parameters(locals())

    def _strength(self, penalty: Any, rows: Rows) -> Any:
        return 2 * penalty

    def _strengths(self, training: Training) -> list[float]:
        return [self._strength(alpha, training.rows) for alpha in self._alphas(training)]

    def _alphas(self, training: Training) -> list[float]:
        if isinstance(self.alpha, float | int):
            return [float(self.alpha)]
        given = match_index(self.alpha, training.targets, "alpha", "the columns of y")
        alphas, n_targets = as_array(given, "alpha").astype(np.float64).ravel(), training.n_outputs
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"alpha has {len(alphas)} and y has {n_targets}"
            )
        if not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError(f"alpha must hold finite numbers >= 0, got {self.alpha}")
        return [float(alpha) for alpha in alphas]
