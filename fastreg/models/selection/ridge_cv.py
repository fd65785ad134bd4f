"""Ridge regression whose penalty is chosen by leave-one-out, or by other cross-validation."""

from numbers import Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from fastreg._sklearn import Interval, StrOptions
from fastreg.data.samples import Samples
from fastreg.data.training import Training
from fastreg.fitting.choice import mean_and_error, scored_folds
from fastreg.fitting.folds import make_fold
from fastreg.fitting.leave_one_out import Scorer, best_of, leave_one_out, ridge_fits
from fastreg.fitting.solving import worst_of
from fastreg.inputs.arrays import as_array
from fastreg.inputs.isolation import isolated
from fastreg.inputs.messages import naming_columns, warn
from fastreg.inputs.numeric import Array
from fastreg.inputs.targets import squeezed
from fastreg.problem.settings import Fit

from ..base import LinearModel
from ..docstrings import documented
from ..least_squares import Ridge
from ..regressor import LinearRegressor
from ..reporting import warn_of_trouble
from .cross_validation import SEARCH_CONSTRAINTS, CrossValidated
from .scorers import apply_scorer, check_scorer, fold_scorer, scorable_table
from .splits import split_rows


@documented
class RidgeCV(MultiOutputMixin, CrossValidated, LinearRegressor):  # type: ignore[misc]
    """`Ridge` with the `alpha` that scores best on held-out rows, by default one at a time.

    Parameters
    ----------
    alphas : float or array-like
        The values to try. They must be above 0, unless `cv` is set. A tie goes to the first.
    scoring : str, callable or None
        A scikit-learn scorer. None is the squared error for leave-one-out, and R² with `cv`.
        `score` is always R².
    cv : int, splitter, iterable of (train, test) or None
        The number of folds, or the splits themselves. None is exact leave-one-out, which needs no
        refits; a scorer then gets all rows' predictions at once.
    store_cv_results : bool
        Whether to keep `cv_results_`. It needs `cv=None`.
    alpha_per_target : bool
        Whether to choose a penalty for each target. It needs `cv=None`.
    $shared_parameters

    Attributes
    ----------
    $regressor_attributes
    alpha_ : float, or ndarray of shape (n_targets,) with `alpha_per_target`
        The chosen strength of the penalty.
    best_score_ : float or ndarray of shape (n_targets,)
        Its held-out score; higher is better.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each left-out row's squared error times its weight or, with a scorer, its prediction,
        which is NaN for a row of weight 0. It is set only with `store_cv_results`.
    $shared_attributes

    Examples
    --------
    $diabetes
    >>> fastreg.RidgeCV(alphas=[0.001, 0.01, 0.1, 1]).fit(X, y).alpha_
    0.01
    """

    __module__ = "fastreg"  # pickles name the public path

    _plain_class = Ridge
    _parameter_constraints: ClassVar = {
        **LinearRegressor._parameter_constraints,
        **SEARCH_CONSTRAINTS,
        "alphas": ["array-like", Interval(Real, 0, None, closed="neither")],
        "gcv_mode": [StrOptions({"auto", "svd", "eigen"}), None],
        "store_cv_results": ["boolean"],
        "alpha_per_target": ["boolean"],
    }
    _score = LinearModel._score

    alphas: Any
    store_cv_results: bool
    alpha_per_target: bool
    tol = max_iter = lower_bounds = upper_bounds = None

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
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
        $shared_parameters

        $returns_self
        """
        if self.cv is None and groups is not None:
            raise ValueError("Leave-one-out cannot keep groups whole; set cv, such as cv=5")
        return self._fit(X, y, sample_weight, offset, groups)

    def _check_for_dask(self, groups: Any) -> None:
        if self.cv is not None:
            super()._check_for_dask(groups)
        elif self.scoring is not None or self.store_cv_results:
            raise TypeError(
                "With leave-one-out, scoring and store_cv_results would collect a value for each "
                "row of a Dask collection. Leave them out, or for a scorer set cv, such as cv=5"
            )

    def _search_and_keep(self, training: Training, X: Any, y: Any, groups: Any) -> None:
        alphas = self._read_alphas()
        if self.cv is not None:
            for name in ("store_cv_results", "alpha_per_target"):
                if getattr(self, name):
                    raise ValueError(f"cv!=None and {name}=True are incompatible")
            self._keep_best_of_folds(alphas, training, X, y, groups)
        else:
            self._keep_best_left_out(alphas, training)

    def _read_alphas(self) -> Array:
        alphas = np.atleast_1d(as_array(self.alphas, "alphas")).astype(np.float64)
        is_valid = (alphas > 0 if self.cv is None else alphas >= 0) & (alphas < 1e300)
        if alphas.ndim > 1 or not len(alphas) or not is_valid.all():
            rule = "> 0" if self.cv is None else ">= 0"
            raise ValueError(f"alphas must be a list of finite numbers {rule}, got {self.alphas!r}")
        return alphas

    def _keep_best_left_out(self, alphas: Array, training: Training) -> None:
        rows = training.rows
        is_each = bool(self.alpha_per_target) and rows.n_targets > 1
        scorer = None if self.scoring is None else self._left_out_scorer(training, is_each)
        fit, chosen, scores, results = leave_one_out(
            rows, self._settings(1.0, training), alphas, scorer, is_each, self.store_cv_results
        )
        if results is not None:
            results = results.T[:, 0] if training.y_ndim == 1 else results.T
        self._keep(
            fit,
            training,
            alpha_=chosen if is_each else float(chosen[0]),
            best_score_=scores if is_each else float(scores[0]),
            cv_results_=results,
        )

    def _left_out_scorer(self, training: Training, is_each: bool) -> Scorer:
        check_scorer(self, training.sample_weight)
        rows, weight = cast(Samples, training.rows), training.sample_weight
        kept = slice(None) if rows.weight is None else np.flatnonzero(rows.weight)
        y, weight = rows.y[kept], None if weight is None else weight[kept]

        def score(predictions: Array) -> Array:
            pairs = (
                zip(predictions, y.T, strict=True) if is_each else [(squeezed(predictions.T), y)]
            )
            scores = (apply_scorer(self.scoring, _Predicted(), a, b, weight) for a, b in pairs)
            return np.fromiter(scores, float)

        return score

    def _keep_best_of_folds(
        self, alphas: Array, training: Training, X: Any, y: Any, groups: Any
    ) -> None:
        settings, scoring = self._settings(1.0, training), self.scoring or "r2"
        model = Ridge(fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)
        model.handle_unknown = self.handle_unknown
        table, all_scores = scorable_table(self, training, X), []
        worst: list[Fit] = []  # the one so far
        for split in split_rows(self.cv, training, X, y, groups).pairs:
            fold = make_fold(training, split, None)
            all_scores.append(np.full((1, len(alphas)), np.nan))
            if fold.held_out.total_weight > 0:
                fits = ridge_fits(fold.training.rows, settings, alphas)
                score = fold_scorer(scoring, model, fold, training, table)
                all_scores[-1][0] = score(alphas, fits)
                worst = [worst_of(worst + fits)]
        scores = np.array(all_scores)
        if not (is_scored := scored_folds(scores)).all():
            note = (
                f"{np.count_nonzero(~is_scored)} of the {len(scores)} folds have no score, and do "
                f"not count: scoring={scoring!r} is undefined on their held-out rows."
            )
            if not is_scored.any():
                raise ValueError(f"{note} For leave-one-out, use cv=None")
            warn(note)
        means = mean_and_error(scores)[0]
        best = best_of(means.T)
        (fit,) = ridge_fits(training.rows, settings, alphas[best])
        warn_of_trouble("RidgeCV", worst_of([fit, *worst]), self._iteration_limit(), training)
        chosen = {"alpha_": float(alphas[best[0]]), "best_score_": float(means[0, best[0]])}
        self._store(fit, training, cv_results_=None, **chosen)


class _Predicted(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Scorers want an estimator and an X, so this one's X is its predictions."""

    _is_classifier = soft_labels = False

    def predict(self, X: Array) -> Array:
        return X
