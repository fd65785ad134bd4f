"""The elastic net and the lasso as scikit-learn regressors."""

from numbers import Real
from typing import Any, ClassVar, Self

import scipy.sparse
from sklearn.utils.metadata_routing import UNUSED

from .._sklearn import Interval, StrOptions
from ..data.rows import Rows
from ..data.training import Training
from ..problem.settings import Fit
from .docstrings import documented
from .parameters import MAX_ITER
from .regressor import LeastSquaresModel


@documented
class ElasticNet(LeastSquaresModel):
    """Least squares with L1 and L2 penalties.

    It minimises half the weighted mean of the squared errors, plus
    `alpha * (l1_ratio * ||coef||_1 + (1 - l1_ratio) * ||coef||^2 / 2)`.

    Parameters
    ----------
    $shared_parameters

    Attributes
    ----------
    $regressor_attributes
    $sparse_coef
    $shared_attributes

    Examples
    --------
    $diabetes
    >>> model = fastreg.ElasticNet(alpha=0.01, l1_ratio=0.9).fit(X, y)
    >>> model.coef_[:3].round(1)
    array([  15.6, -134.7,  394.4])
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

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        offset: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        $shared_parameters

        $returns_self
        """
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


@documented
class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which sets some coefficients to exactly 0.

    It minimises half the weighted mean of the squared errors, plus `alpha * ||coef||_1`.

    Parameters
    ----------
    $shared_parameters

    Attributes
    ----------
    $regressor_attributes
    $sparse_coef
    $shared_attributes

    Examples
    --------
    $diabetes
    >>> model = fastreg.Lasso(alpha=0.5).fit(X, y)
    >>> model.coef_.nonzero()[0]
    array([2, 3, 6, 8])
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
