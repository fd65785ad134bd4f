"""Least squares and ridge regression as scikit-learn regressors."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import Interval, StrOptions

from ..data.samples import Samples
from ..kernels._diagnose import check_finite
from ..solvers.least_squares import fit_least_squares
from ..solvers.settings import Fit
from .base import LinearModel
from .inputs import (
    Array,
    as_real,
    check_length,
    read_features,
    read_offset,
    read_targets,
    require_y,
)
from .parameters import MAX_ITER, SHARED_CONSTRAINTS, check_parameters, thread_count
from .reporting import progress
from .weights import read_sample_weight

SOLVER_NAMES = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}


class LeastSquaresModel(MultiOutputMixin, RegressorMixin, LinearModel):  # type: ignore[misc]
    """What `LinearRegression` and `Ridge` share."""

    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "copy_X": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
    }

    def _alphas(self, n_targets: int) -> list[float]:
        """One penalty for all targets, or one for each."""
        raise NotImplementedError

    def _own_attributes(self, fit: Fit, y_ndim: int) -> dict[str, Any]:
        """`coef_`, whose shape scikit-learn's two models disagree on, and any extras."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit to X, (n_samples, n_features), and y, (n_samples,) or (n_samples, n_targets).

        `offset` is added to the predictions, and has the shape of y.
        """
        check_parameters(self)
        require_y(y, self)
        X, names = read_features(X, self)
        y = read_targets(y)
        check_length(X, y)
        n_targets = 1 if y.ndim == 1 else y.shape[1]
        weight = read_sample_weight(sample_weight, len(y))
        offset = read_offset(offset, len(y), n_targets)
        alphas = self._alphas(n_targets)

        with progress(type(self).__name__, self.verbose) as on_step:

            def solve(alpha: float, y: Array, offset: Array | None) -> Fit:
                samples = Samples(
                    X, _squeezed(y), weight, _squeezed(offset), thread_count(self.n_jobs)
                )
                return fit_least_squares(samples, self._settings(2 * alpha, on_step))

            if len(set(alphas)) == 1:
                fit = solve(alphas[0], y, offset)
            else:
                fit = _solve_for_each_alpha(solve, alphas, y, offset)

        intercept = fit.intercept[0] if y.ndim == 1 else fit.intercept
        self._keep(
            fit,
            names,
            offset is not None,
            intercept_=intercept if self.fit_intercept else 0.0,
            n_iter_=np.array([max(1, fit.n_iter)] * n_targets, np.int32),  # a direct solve is one
            **self._own_attributes(fit, y.ndim),
        )
        return self

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The predictions: (n_samples,) or (n_samples, n_targets)."""
        scores = self._predict(X, offset, "scores")
        return scores[:, None] if scores.ndim < self.coef_.ndim else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R², averaged over the targets."""
        return float(r2_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))


def _squeezed(array: Any) -> Any:
    return array[:, 0] if array is not None and array.shape[1:] == (1,) else array


def _solve_for_each_alpha(solve: Any, alphas: list[float], y: Array, offset: Array | None) -> Fit:
    """Targets with the same alpha share a fit. The result reports the worst of the fits."""
    check_finite(y, "y")  # here, while the columns have the caller's numbers
    check_finite(offset, "offset")
    groups = {alpha: np.flatnonzero(np.equal(alphas, alpha)) for alpha in set(alphas)}
    fits = [
        solve(alpha, y[:, targets], None if offset is None else offset[:, targets])
        for alpha, targets in groups.items()
    ]
    order = np.argsort(np.concatenate(list(groups.values())))
    worst: Fit = max(fits, key=lambda fit: (not fit.converged, fit.gap))
    return worst._replace(
        coef=np.concatenate([fit.coef for fit in fits])[order],
        intercept=np.concatenate([fit.intercept for fit in fits])[order],
        n_iter=max(fit.n_iter for fit in fits),
    )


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

    Attributes
    ----------
    coef_ : float64 array of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or array of shape (n_targets,)
    rank_, singular_ : int, and array
        The rank and the singular values of the centred X; each is set only if the solver found it.
    n_iter_ : array of shape (n_targets,)
    gap_ : float
        An estimate of `objective / optimum - 1`.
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
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _alphas(self, n_targets: int) -> list[float]:
        return [0.0]

    def _own_attributes(self, fit: Fit, y_ndim: int) -> dict[str, Any]:
        coef = fit.coef[0] if y_ndim == 1 else fit.coef
        return {"coef_": coef, "rank_": fit.rank, "singular_": fit.singular}


class Ridge(LeastSquaresModel):
    """Ridge regression: minimises `sum_i weight_i * (y_i - prediction_i)^2 + alpha * ||coef||^2`.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The penalty's strength. The intercept is never penalised.
    fit_intercept, copy_X, tol, max_iter, n_jobs, verbose
        As in `LinearRegression`.
    solver, random_state
        Accepted for code written for scikit-learn. They have no effect.

    Attributes
    ----------
    Those of `LinearRegression`, less `rank_` and `singular_`.
    """

    __module__ = "fastreg"  # pickles name the public path

    _parameter_constraints: ClassVar = LeastSquaresModel._parameter_constraints | {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "solver": [StrOptions(SOLVER_NAMES)],
        "random_state": ["random_state"],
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
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.solver = solver
        self.random_state = random_state

    def _alphas(self, n_targets: int) -> list[float]:
        if isinstance(self.alpha, float | int):
            return [float(self.alpha)]
        alphas = as_real(self.alpha, "alpha").astype(np.float64).ravel()
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"alpha has {len(alphas)} and y has {n_targets}"
            )
        if not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError(f"alpha must hold finite numbers >= 0, got {self.alpha}")
        return [float(alpha) for alpha in alphas]

    def _own_attributes(self, fit: Fit, y_ndim: int) -> dict[str, Any]:
        return {"coef_": fit.coef[0] if len(fit.coef) == 1 else fit.coef}
