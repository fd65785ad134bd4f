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
from fastreg.inputs.groups import is_read_with_partitions, read_groups
from fastreg.inputs.isolation import isolated
from fastreg.inputs.libraries import any_dask, is_dask
from fastreg.inputs.messages import warn
from fastreg.inputs.numeric import Array
from fastreg.inputs.targets import read_targets, require_y
from fastreg.inputs.terms import naming_terms
from fastreg.problem.settings import Fit

from ..base import OFFSET_REQUEST, LinearModel
from ..parameters import check_parameters, defaults_of
from ..reporting import warn_of_trouble
from ..training import read_training
from .scorers import apply_scorer, check_scorer, score_on_dask
from .search import Search
from .splits import check_dealable
from .summed_scores import check_summable

GRID_CONSTRAINT = [Interval(Integral, 1, None, closed="left"), "array-like"]
RATIOS_CONSTRAINT = [Interval(Real, 0, 1, closed="both"), "array-like"]
SEARCH_CONSTRAINTS: dict[str, list[Any]] = {
    "eps": [Interval(Real, 0, 1, closed="right"), None],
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
            self._check_for_dask(groups)
            is_ready = groups is None or is_read_with_partitions(groups, X)
            paired = groups if is_ready else read_groups(groups)
            training = read_training(self, X, y, sample_weight, offset, groups=paired)
        else:
            y, sample_weight, offset, groups = _in_memory(
                X, y=y, sample_weight=sample_weight, offset=offset, groups=groups
            )
            training = read_training(self, X, y, sample_weight, offset)
        with naming_terms(training.terms):
            self._search_and_keep(training, X, y, groups)
        return self

    def _check_for_dask(self, groups: Any) -> None:
        """Before anything is read."""
        check_summable(self.scoring, self._is_classifier)
        check_dealable(self.cv, self._is_classifier, groups is not None)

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
        is_usual = self.scoring == ("accuracy" if self._is_classifier else "r2")
        if self.scoring is None or (is_usual and is_dask(X)):
            return super()._score(X, y, sample_weight, offset)
        check_is_fitted(self, "coef_")
        model = copy.copy(self)
        model.scoring = None  # a scorer may call `score`
        if is_dask(X):
            check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
            check_summable(self.scoring, self._is_classifier)
            require_y(y, self)
            return score_on_dask(self.scoring, model, X, y, sample_weight, offset)
        y, sample_weight, offset = _in_memory(X, y=y, sample_weight=sample_weight, offset=offset)
        if offset is not None:
            offset = self._read_offset(offset, len(y), len(self._coef_rows()))
        if isinstance(self.scoring, str) and not self._is_classifier:
            y = read_targets(y)
        check_scorer(self, sample_weight)
        return apply_scorer(self.scoring, model, X, y, sample_weight, offset)


def _in_memory(X: Any, **others: Any) -> list[Any]:
    check_row_order(X=X, **others)
    if not any_dask(*others.values()):
        return list(others.values())
    from fastreg.data.dask.arguments import collected

    return collected(X, **others)
