"""What the cross-validating estimators share: a search, a choice and a last fit."""

import copy
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.utils.validation import check_is_fitted

from fastreg._sklearn import Interval, StrOptions
from fastreg.data.training import Training
from fastreg.fitting.choice import Choice, choose, mean_and_error
from fastreg.fitting.solving import solve, worst_of
from fastreg.inputs.arrays import as_array
from fastreg.inputs.axes import check_row_order
from fastreg.inputs.isolation import isolated
from fastreg.inputs.libraries import any_dask, is_dask
from fastreg.inputs.messages import warn
from fastreg.inputs.numeric import Array
from fastreg.inputs.targets import read_targets
from fastreg.inputs.terms import naming_terms
from fastreg.problem.settings import Fit

from ..base import OFFSET_REQUEST, LinearModel
from ..parameters import check_parameters, defaults_of
from ..reporting import warn_of_trouble
from ..training import read_training
from .scorers import apply_scorer
from .search import Search

GRID_CONSTRAINT = [Interval(Integral, 1, None, closed="left"), "array-like"]
RATIOS_CONSTRAINT = [Interval(Real, 0, 1, closed="both"), "array-like"]
SEARCH_CONSTRAINTS: dict[str, list[Any]] = {
    "eps": [Interval(Real, 0, 1, closed="neither"), None],
    "cv": ["cv_object"],
    "scoring": [StrOptions(set(get_scorer_names())), callable, None],
    "rule": [StrOptions({"best", "1se"})],
}


class CrossValidated(LinearModel):
    """An estimator that chooses the penalty of a `_plain_class`."""

    # Folds that ignored the groups would leak, so routing passes them on without being asked.
    __metadata_request__fit: ClassVar = OFFSET_REQUEST | {"groups": True}

    _plain_class: ClassVar[Any]
    _own_scoring: ClassVar[str]  # the scorer that `mean_losses` stands in for
    _grid_name: ClassVar[str]

    eps: float | None
    cv: Any
    scoring: Any
    rule: str

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any) -> Self:
        check_parameters(self)
        if is_dask(X):
            raise TypeError(
                f"{type(self).__name__} does not take X as a Dask collection; "
                "if X fits in memory, pass X.compute()"
            )
        check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
        training = read_training(self, X, y, sample_weight, offset)
        with naming_terms(training.terms):
            self._search_and_keep(training, X, y, groups)
        return self

    def _search_and_keep(self, training: Training, X: Any, y: Any, groups: Any) -> None:
        raise NotImplementedError

    def _plain_models(self, l1_ratios: Any, name: str) -> list[Any]:
        ratios = np.atleast_1d(as_array(l1_ratios, name))
        if ratios.ndim > 1 or not len(ratios) or not ((ratios >= 0) & (ratios <= 1)).all():
            raise ValueError(f"{name} must hold numbers from 0 to 1, got {l1_ratios!r}")
        names = defaults_of(self._plain_class).keys() & self.get_params(deep=False).keys()
        shared = {each: getattr(self, each) for each in names}
        return [self._plain_class(**shared | {"l1_ratio": float(ratio)}) for ratio in ratios]

    def _choose(self, found: Search, strengths: Array) -> Choice:
        means, errors = mean_and_error(found.ranking)
        own_class: type = type(self)
        is_default = self.eps in (None, defaults_of(own_class).get("eps"))
        is_complete = is_default and isinstance(getattr(self, self._grid_name), Integral)
        return choose(means, errors if self.rule == "1se" else None, strengths, is_complete)

    def _refit(self, model: Any, strength: float, training: Training, start: Any) -> Fit:
        return solve(training, model._settings(float(strength), training), start)

    def _keep_choice(
        self, fit: Fit, training: Training, found: Search, choice: Choice, **fitted: Any
    ) -> None:
        title, given = type(self).__name__, getattr(self, self._grid_name)
        warn_of_trouble(title, worst_of([fit, found.worst]), self._iteration_limit(), training)
        # A derived grid starts where nearly nothing is left to shrink.
        is_derived = isinstance(given, Integral)
        if choice.rising_edge == "weakest" or (
            choice.rising_edge == "strongest" and not is_derived and fit.coef.any()
        ):
            remedy = "Set a smaller eps" if is_derived else f"Extend {self._grid_name}"
            warn(
                f"{title} found the {choice.rising_edge} penalty it tried the most suitable, so a "
                f"better one may lie beyond the edge of the grid. {remedy}."
            )
        self._store(
            fit,
            training,
            scores_=found.scores,
            standard_errors_=mean_and_error(found.scores)[1],
            n_nonzero_=found.n_nonzero,
            at_grid_edge_=choice.is_at_edge,
            **fitted,
        )

    @isolated
    def _score(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
        if self.scoring is None:
            return super()._score(X, y, sample_weight, offset)
        check_is_fitted(self, "coef_")
        check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
        if any_dask(X, y, sample_weight, offset):
            raise TypeError("A scorer would collect Dask data; score it with scoring=None")
        if offset is not None:
            offset = self._read_offset(offset, len(y), len(np.atleast_2d(self.coef_)))
        if isinstance(self.scoring, str) and not self._is_classifier:
            y = read_targets(y)
        model = copy.copy(self)
        model.scoring = None  # a scorer may call `score`
        return apply_scorer(self.scoring, model, X, y, sample_weight, offset)
