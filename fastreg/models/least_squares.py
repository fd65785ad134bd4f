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
from .docstrings import documented
from .parameters import MAX_ITER
from .regressor import LeastSquaresModel

SOLVER_NAMES = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}


@documented
class LinearRegression(LeastSquaresModel):
    """Ordinary least squares, which minimises `sum_i weight_i * (y_i - prediction_i)^2`.

    Where the optimum is not unique, `coef_` is the one of least norm.

    Parameters
    ----------
    $shared_parameters

    Attributes
    ----------
    $regressor_attributes
    rank_ : int
        The rank of the centred X. It is set only if the solver found it.
    singular_ : ndarray
        The singular values of the centred X. They are set only if the solver found them.
    $shared_attributes

    Examples
    --------
    $diabetes
    >>> model = fastreg.LinearRegression().fit(X, y)
    >>> model.predict(X[:2]).round(1)
    array([206.1,  68.1])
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


@documented
class Ridge(LeastSquaresModel):
    """Least squares with an L2 penalty.

    It minimises `sum_i weight_i * (y_i - prediction_i)^2 + alpha * ||coef||^2`.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,)
        The strength of the penalty, for all targets or for each.
    $shared_parameters

    Attributes
    ----------
    $regressor_attributes
    $shared_attributes

    Examples
    --------
    $diabetes
    >>> model = fastreg.Ridge(alpha=0.1).fit(X, y)
    >>> round(model.score(X, y), 3)
    0.513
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
