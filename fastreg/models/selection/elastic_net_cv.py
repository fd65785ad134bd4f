"""An elastic net whose penalty is chosen by cross-validation."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import column_or_1d

from fastreg.data.training import Training
from fastreg.fitting.folds import Fold
from fastreg.fitting.trace import Trace
from fastreg.inputs.isolation import isolated
from fastreg.inputs.libraries import is_dask
from fastreg.inputs.locking import locked
from fastreg.inputs.messages import naming_columns

from ..docstrings import documented
from ..elastic_net import ElasticNet
from ..parameters import MAX_ITER
from ..regressor import LinearRegressor
from .cross_validation import GRID_CONSTRAINT, RATIOS_CONSTRAINT, SEARCH_CONSTRAINTS, CrossValidated
from .grid import penalty_grids
from .search import search
from .splits import split_rows


@documented
class ElasticNetCV(CrossValidated, LinearRegressor):
    """`ElasticNet` with the `alpha` and `l1_ratio` that score best on held-out rows.

    Parameters
    ----------
    l1_ratio : float or array-like
        The values to try, from 0 for ridge regression to 1 for the lasso. Each derives its own
        values of `alpha`.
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
    >>> search = fastreg.ElasticNetCV(l1_ratio=[0.5, 1], alphas=20).fit(X, y)
    >>> round(search.score(X, y), 2)
    0.52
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

    @documented
    @isolated
    @naming_columns
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Score each penalty on held-out rows, and fit the model with the one chosen.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            The target.
        $shared_parameters

        $returns_self
        """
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
