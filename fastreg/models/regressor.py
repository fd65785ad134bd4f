"""What the least-squares estimators share: fitting one or several targets, and predicting them."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import Interval

from ..data.rows import Rows
from ..data.samples import Samples
from ..kernels._diagnose import check_finite
from ..kernels._naming import naming_columns
from ..solvers.fitting import fit_model
from ..solvers.settings import Fit, Settings
from .base import LinearModel
from .inputs import Array
from .metrics import r_squared
from .parameters import SHARED_CONSTRAINTS, check_parameters
from .record import record_of
from .reporting import progress, worst_of
from .solving import needs_solver, solve
from .training import Training, read_training, squeezed
from .warm_start import read_start


class LinearRegressor(RegressorMixin, LinearModel):  # type: ignore[misc]
    """A model that predicts its scores."""

    _is_classifier = False
    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "copy_X": ["boolean"],
        "max_iter": [Interval(Integral, 0, None, closed="left"), None],
    }

    def _attributes(self, fit: Fit, training: Training) -> dict[str, Any]:
        intercept = fit.intercept[0] if training.y_ndim == 1 else fit.intercept
        n_targets, n_iter = len(fit.coef), self._count_steps(fit)
        return {
            "coef_": fit.coef[0] if n_targets == 1 else fit.coef,
            "intercept_": intercept if self.fit_intercept else 0.0,
            "n_iter_": np.array([n_iter] * n_targets, np.int32),
        }

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The predictions: (n_samples,) or (n_samples, n_targets)."""
        scores = self._predict(X, offset, "scores")
        return scores[:, None] if scores.ndim < self.coef_.ndim else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R², averaged over the targets."""
        return self._score(X, y, sample_weight, offset)

    def _metric(self, y: Any, predicted: Array, sample_weight: Any) -> float:
        return r_squared(y, predicted, sample_weight)


class LeastSquaresModel(MultiOutputMixin, LinearRegressor):  # type: ignore[misc]
    """A regressor whose penalty is given, not chosen."""

    def _strengths(self, training: Training) -> list[float]:
        """One for all targets, or one for each."""
        raise NotImplementedError

    @naming_columns
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit to X, (n_samples, n_features), and y, (n_samples,) or (n_samples, n_targets).

        `offset` is added to the predictions, and has the shape of y.
        """
        check_parameters(self)
        training = read_training(self, X, y, sample_weight, offset)
        strengths = self._strengths(training)
        with progress(type(self).__name__, self.verbose) as on_step:
            settings = self._settings(max(strengths), training, on_step)
            if len(set(strengths)) == 1 or not needs_solver(training, settings):
                fit = solve(training, settings, read_start(self, training))
            else:
                fit = _fit_each_strength(training.rows, settings, strengths)
        self._keep(fit, training, _record=record_of(fit, training, settings))
        return self


def _fit_each_strength(rows: Rows, settings: Settings, strengths: list[float]) -> Fit:
    """Targets with the same strength share a fit. The result reports the worst of the fits."""
    if isinstance(rows, Samples):  # here, while the columns have the caller's numbers
        check_finite(rows.y, "y")
        check_finite(rows.offset, "offset")
    groups = {each: np.flatnonzero(np.equal(strengths, each)) for each in set(strengths)}
    fits = [_fit_targets(rows, settings, each, targets) for each, targets in groups.items()]
    order = np.argsort(np.concatenate(list(groups.values())))
    return worst_of(fits)._replace(
        coef=np.concatenate([fit.coef for fit in fits])[order],
        intercept=np.concatenate([fit.intercept for fit in fits])[order],
        n_iter=max(fit.n_iter for fit in fits),
    )


def _fit_targets(rows: Rows, settings: Settings, strength: float, targets: Array) -> Fit:
    def with_targets(part: Samples) -> Samples:
        offset = None if part.offset is None else squeezed(part.offset[:, targets])
        return part.replacing(y=squeezed(part.y[:, targets]), offset=offset)

    lower, upper = (
        bound if bound is None or bound.ndim == 1 else bound[targets]
        for bound in (settings.penalty.lower, settings.penalty.upper)
    )
    penalty = settings.penalty._replace(strength=strength, lower=lower, upper=upper)
    return fit_model(rows.mapped(with_targets), 0, settings._replace(penalty=penalty))
