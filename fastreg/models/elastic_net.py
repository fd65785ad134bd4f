"""The elastic net and the lasso as scikit-learn regressors."""

from numbers import Real
from typing import Any, ClassVar, Self

import scipy.sparse
from sklearn.utils.metadata_routing import UNUSED

from .._sklearn import Interval, StrOptions
from ..data.rows import Rows
from ..data.training import Training
from ..problem.settings import Fit
from .parameters import MAX_ITER
from .regressor import LeastSquaresModel


class ElasticNet(LeastSquaresModel):
    """Least squares with L1 and L2 penalties.

    Minimises half the weighted mean of the squared errors, plus
    `alpha * (l1_ratio * ||coef||_1 + (1 - l1_ratio) * ||coef||^2 / 2)`.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty's strength. The intercept is never penalised.
    l1_ratio : float, default=0.5
        From 0 for L2 to 1 for L1. Above 0, coefficients can be exactly 0.
    fit_intercept, tol, max_iter, n_jobs, verbose, positive, lower_bounds, upper_bounds
        As in `LinearRegression`.
    warm_start, standardize, penalty_factor, categorical_features, handle_unknown
        As in `LogisticRegression`.
    precompute, copy_X, selection, random_state
        Accepted for code written for scikit-learn. They have no effect.

    Attributes
    ----------
    Those of `Ridge`, except that for one target `n_iter_` is an int; and `sparse_coef_`.
    """

    __module__ = "fastreg"  # pickles name the public path

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    _penalty_name = "alpha"
    _parameter_constraints: ClassVar = LeastSquaresModel._parameter_constraints | {
        "alpha": [Interval(Real, 0, None, closed="left")],
        "precompute": ["boolean", StrOptions({"auto"}), "array-like"],
        "selection": [StrOptions({"cyclic", "random"})],
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int | None = MAX_ITER,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        positive: bool = False,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "error",
    ) -> None:
        self._keep_parameters(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        offset: Any = None,
    ) -> Self:
        """Fit the model, and return it."""
        return super().fit(X, y, sample_weight, offset=offset)

    def _strength(self, penalty: Any, rows: Rows) -> Any:
        return 2 * penalty * rows.total_weight * rows.weight_unit

    def _strengths(self, training: Training) -> list[float]:
        return [self._strength(float(self.alpha), training.rows)]

    def _attributes(self, fit: Fit, training: Training) -> dict[str, Any]:
        fitted = super()._attributes(fit, training)
        if len(fit.coef) == 1:
            fitted["n_iter_"] = int(fitted["n_iter_"][0])
        return fitted

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a CSR array, with one row for each target."""
        return scipy.sparse.csr_array(self._coef_rows())


class Lasso(ElasticNet):
    """Least squares with an L1 penalty: `ElasticNet` with `l1_ratio=1`.

    Minimises half the weighted mean of the squared errors, plus `alpha * ||coef||_1`.
    """

    __module__ = "fastreg"  # pickles name the public path

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int | None = MAX_ITER,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        positive: bool = False,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "error",
    ) -> None:
        self._keep_parameters(locals())
