"""An elastic net whose penalty is chosen by cross-validation."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import column_or_1d

from fastreg.data.training import Training
from fastreg.fitting.trace import Trace
from fastreg.inputs.isolation import isolated
from fastreg.inputs.libraries import is_dask
from fastreg.inputs.locking import locked
from fastreg.inputs.messages import naming_columns

from ..elastic_net import ElasticNet
from ..parameters import MAX_ITER
from ..regressor import LinearRegressor
from .cross_validation import GRID_CONSTRAINT, RATIOS_CONSTRAINT, SEARCH_CONSTRAINTS, CrossValidated
from .folds import Fold
from .grid import penalty_grids
from .search import search
from .splits import split_rows


class ElasticNetCV(CrossValidated, LinearRegressor):
    """`ElasticNet` with the `alpha` and `l1_ratio` that score best on held-out rows.

    Parameters
    ----------
    l1_ratio : float or array, default=0.5
        Any values from 0, for ridge regression, to 1, for the lasso.
    alphas : int or array, default=100
        The values of alpha, or how many to derive from the data for each `l1_ratio`.
    eps, cv, rule
        As in `LogisticRegressionCV`, but the folds are not stratified.
    scoring : str, callable or None, default=None
        A scikit-learn scorer. None chooses by squared error, and leaves `score` R²;
        any other is used by `score` too.
    fit_intercept, tol, max_iter, n_jobs, verbose, positive, standardize, penalty_factor, \
lower_bounds, upper_bounds, categorical_features, handle_unknown
        As in `ElasticNet`.
    precompute, copy_X, selection, random_state
        Accepted for code written for scikit-learn. They have no effect.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : array of shape (n_alphas,), or (n_l1_ratios, n_alphas) for several derived grids
        In descending order.
    l1_ratios_ : array of shape (n_l1_ratios,)
    mse_path_ : array of shape (n_l1_ratios, n_alphas, n_folds), less any axis of length 1
    scores_ : array of shape (n_folds, n_l1_ratios, n_alphas)
        A fold that has no score holds NaN, and does not count.
    standard_errors_ : array of shape (n_l1_ratios, n_alphas)
        Of the mean score.
    n_nonzero_ : array of the shape of `scores_`
        The number of features and levels that each fit uses.
    at_grid_edge_ : bool
    And those of `ElasticNet` with one target, less `sparse_coef_`.
    """

    __module__ = "fastreg"  # pickles name the public path

    _plain_class = ElasticNet
    _own_scoring = "neg_mean_squared_error"
    _grid_name = "alphas"
    _parameter_constraints: ClassVar = {
        **ElasticNet._parameter_constraints,
        **SEARCH_CONSTRAINTS,
        "l1_ratio": RATIOS_CONSTRAINT,
        "alphas": GRID_CONSTRAINT,
    }

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float | None = None,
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

    @isolated
    @naming_columns
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """As `ElasticNet.fit`, for one target. `groups`, one label a row, goes to the splitter."""
        return self._fit(X, y, sample_weight, offset, groups)

    def _search_and_keep(self, training: Training, X: Any, y: Any, groups: Any) -> None:
        if training.y_ndim > 1:
            if is_dask(X):  # y stays where it is
                if (n_targets := training.rows.n_targets) > 1:
                    raise ValueError(f"y should be a 1d array, but has {n_targets} columns")
                y = np.zeros((1, 1))
            y, training = locked(column_or_1d, y, warn=True), training._replace(y_ndim=1)
        models = self._plain_models(self.l1_ratio, "l1_ratio")
        splits = split_rows(self.cv, training, X, y, groups)
        grids = -np.sort(-penalty_grids(models, training, self.alphas, self.eps, "alphas"))
        first_traces: dict[int, Trace] = {}  # one fold's fits are enough to start the last from

        def on_trace(i: int, j: int, fold: Fold, trace: Trace) -> None:
            first_traces.setdefault(j, trace)

        found = search(self, models, grids, training, splits, X, on_trace)
        choice = self._choose(found, grids)
        model, alpha = models[choice.ratio], float(grids[choice.ratio, choice.point])
        start = first_traces[choice.ratio].fit(choice.point)[:2]
        fit = self._refit(model, model._strength(alpha, training.rows), training, start)
        self._keep_choice(
            fit,
            training,
            found,
            choice,
            alpha_=alpha,
            l1_ratio_=model.l1_ratio,
            alphas_=grids if isinstance(self.alphas, Integral) and len(grids) > 1 else grids[0],
            l1_ratios_=np.array([each.l1_ratio for each in models]),
            mse_path_=np.moveaxis(found.losses, 0, -1).squeeze(),
            n_iter_=self._count_steps(fit),
        )
