"""What the least-squares estimators share: fitting one or several targets, and predicting them."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._sklearn import Interval
from ..data.metrics import r_squared
from ..data.training import Training
from ..fitting.record import record_of
from ..fitting.solving import needs_solver, solve
from ..inputs.isolation import isolated
from ..inputs.messages import naming_columns
from ..inputs.numeric import Array
from ..inputs.terms import naming_terms
from ..problem.settings import Fit
from ..solvers.fit import fit_each_strength
from .base import LinearModel
from .docstrings import documented
from .parameters import SHARED_CONSTRAINTS, check_parameters
from .progress import progress
from .training import read_training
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

    @documented
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict the targets.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        predictions : ndarray of shape (n_samples,) or (n_samples, n_targets)
            They are float64 for any dtype of X.
        """
        scores = self._predict(X, offset, "scores")
        return scores[:, None] if scores.ndim < self.coef_.ndim else scores

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Compute R², or for `ElasticNetCV` and `LassoCV` any `scoring` that they have.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        score : float
            R² is averaged over the targets.
        """
        return self._score(X, y, sample_weight, offset)

    def _metric(self, y: Any, predicted: Array, sample_weight: Any) -> float:
        return r_squared(y, predicted, sample_weight)


class LeastSquaresModel(MultiOutputMixin, LinearRegressor):  # type: ignore[misc]
    """A regressor whose penalty is given, not chosen."""

    def _strengths(self, training: Training) -> list[float]:
        """One for all targets, or one for each."""
        raise NotImplementedError

    @documented
    @isolated
    @naming_columns
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        $shared_parameters

        $returns_self
        """
        check_parameters(self)
        training = read_training(self, X, y, sample_weight, offset)
        strengths = self._strengths(training)
        with naming_terms(training.terms), progress(type(self).__name__, self.verbose) as on_step:
            settings = self._settings(max(strengths), training, on_step)
            if len(set(strengths)) == 1 or not needs_solver(training, settings):
                fit = solve(training, settings, read_start(self, training))
            else:
                fit = fit_each_strength(training.rows, settings, strengths)
        self._keep(fit, training, _record=record_of(fit, training, settings))
        return self
