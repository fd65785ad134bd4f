"""A lasso whose penalty is chosen by cross-validation."""

from typing import Any

from ..parameters import MAX_ITER
from .elastic_net_cv import ElasticNetCV


class LassoCV(ElasticNetCV):
    """`Lasso` with the `alpha` that scores best on held-out rows: `ElasticNetCV(l1_ratio=1)`.

    Parameters
    ----------
    eps : float or None, default=1e-3
        The weakest derived penalty over the strongest. The default gives scikit-learn's grid, and
        None suits it to the shape and the units of X.
    alphas, cv, scoring, rule, fit_intercept, tol, max_iter, n_jobs, verbose, positive, \
standardize, penalty_factor, lower_bounds, upper_bounds, precompute, copy_X, selection, \
random_state, categorical_features, handle_unknown
        As in `ElasticNetCV`.

    Attributes
    ----------
    Those of `ElasticNetCV`.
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
