"""A lasso whose penalty is chosen by cross-validation."""

from typing import Any

from ..docstrings import documented
from ..parameters import MAX_ITER
from .elastic_net_cv import ElasticNetCV


@documented
class LassoCV(ElasticNetCV):
    """`Lasso` with the `alpha` that scores best on held-out rows.

    Parameters
    ----------
    $shared_parameters

    Attributes
    ----------
    $regressor_attributes
    $squared_error_search_attributes
    $search_attributes
    $shared_attributes

    Examples
    --------
    $diabetes
    >>> search = fastreg.LassoCV(rule="1se").fit(X, y)
    >>> round(search.alpha_, 2)
    0.19
    """

    __module__ = "fastreg"  # pickles name the public path

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        eps: float | None = 1e-3,
        alphas: Any = 100,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        verbose: int = 0,
        positive: bool = False,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "error",
    ) -> None:
        self._keep_parameters(locals())
