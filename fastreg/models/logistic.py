"""Logistic and softmax regression as a scikit-learn classifier."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import Interval, StrOptions

from ..data.rows import Rows
from ..solvers.firth import fit_firth
from ..solvers.fitting import fit_model
from ..solvers.settings import Fit
from .base import OFFSET_REQUEST, LinearModel
from .inputs import Array
from .metrics import accuracy
from .parameters import MAX_ITER, SHARED_CONSTRAINTS, check_parameters
from .record import record_of
from .reporting import progress
from .training import Training, read_training
from .weights import ClassWeight

SOLVER_NAMES = {"auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}


class LinearClassifier(ClassifierMixin, LinearModel):  # type: ignore[misc]
    """What `LogisticRegression` and `LogisticRegressionCV` share."""

    __metadata_request__decision_function: ClassVar = OFFSET_REQUEST
    __metadata_request__predict_proba: ClassVar = OFFSET_REQUEST
    __metadata_request__predict_log_proba: ClassVar = OFFSET_REQUEST

    _is_classifier = True
    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "solver": [StrOptions(SOLVER_NAMES)],
    }

    classes_: Array

    def _attributes(self, fit: Fit, training: Training) -> dict[str, Any]:
        return {
            "classes_": training.classes,
            "coef_": fit.coef,
            "intercept_": fit.intercept,
            "n_iter_": np.array([fit.n_iter], np.int32),
        }

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The scores: (n_samples,) for two classes, else (n_samples, n_classes)."""
        return self._predict(X, offset, "scores")

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The most probable class of each row."""
        codes = self._predict(X, offset, "class")
        if isinstance(codes, np.ndarray):
            return self.classes_[codes]
        return codes.map_blocks(self.classes_.copy().take, meta=self.classes_[:0])  # on Dask

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The probabilities, (n_samples, n_classes), in the order of `classes_`."""
        return self._predict(X, offset, "proba")

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The log-probabilities, which stay finite where the probabilities round to 0."""
        return self._predict(X, offset, "log_proba")

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy."""
        return self._score(X, y, sample_weight, offset)

    def _metric(self, y: Any, predicted: Array, sample_weight: Any) -> float:
        return accuracy(self.classes_, y, predicted, sample_weight)


class LogisticRegression(LinearClassifier):
    """Logistic regression for two classes, and softmax regression for more.

    Minimises `C * sum_i weight_i * cross_entropy_i + penalty`, where the penalty is
    `l1_ratio * ||coef||_1 + (1 - l1_ratio) * ||coef||^2 / 2`.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength; `np.inf` for no penalty.
    l1_ratio : float, default=0.0
        From 0 for L2 to 1 for L1. Above 0, coefficients can be exactly 0.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights. "balanced" gives each class the same total.
    tol : float or None, default=None
        The relative objective gap to stop at; None for the default of X's dtype.
    max_iter : int, default=10000
    warm_start : bool, default=False
        Start from the last fit, if it had the same classes and features.
    n_jobs : int or None, default=None
        Threads. None or -1 is every core allowed, -2 all but one.
    verbose : int, default=0
        If not 0, show a progress bar.
    solver, random_state
        Accepted for code written for scikit-learn. They have no effect.
    standardize : bool, default=False
        Penalise each coefficient times its column's standard deviation. `coef_` stays in X's units.
    penalty_factor : float, array of shape (n_features,), dict or None, default=None
        Multiplies each feature's penalty; 0 leaves it unpenalised. A dict or a pandas Series is
        keyed by column name.
    lower_bounds, upper_bounds : like `penalty_factor`, or of the shape of `coef_`, default=None
        Limits on `coef_`, in X's units. They may be infinite.
    firth : bool, default=False
        Firth's bias reduction, whose coefficients are finite even for separated classes. It needs
        `C=np.inf`, two classes and no bounds.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        Sorted. A class whose rows all have weight 0 is left out.
    coef_ : float64 array of shape (1, n_features) or (n_classes, n_features)
    intercept_ : float64 array of shape (1,) or (n_classes,)
    n_iter_ : array of shape (1,)
    gap_ : float
        An estimate of `objective / optimum - 1`.
    converged_, requires_offset_ : bool
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    __module__ = "fastreg"  # pickles name the public path

    _penalty_name = "C"
    _parameter_constraints: ClassVar = LinearClassifier._parameter_constraints | {
        "C": [Interval(Real, 0, None, closed="right")],
        "firth": ["boolean"],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        tol: float | None = None,
        max_iter: int = MAX_ITER,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        solver: str = "auto",
        random_state: Any = None,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        firth: bool = False,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.solver = solver
        self.random_state = random_state
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.firth = firth

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit to X, of shape (n_samples, n_features), and one label a row.

        `offset` is added to the scores, and has the shape of `decision_function(X)`.
        """
        check_parameters(self)
        training = read_training(self, X, y, sample_weight, offset)
        strength = self._strength(float(self.C), training.rows)
        with progress(type(self).__name__, self.verbose) as on_step:
            settings = self._settings(strength, training, on_step)
            if self.firth:
                self._check_firth(training.n_classes)
                fit = fit_firth(training.rows, settings, self._start(training))
            else:
                fit = fit_model(training.rows, training.n_classes, settings, self._start(training))
        self._keep(fit, training, _record=record_of(fit, training, settings))
        return self

    def _check_firth(self, n_classes: int) -> None:
        if math.inf != self.C:
            raise ValueError(
                f"firth=True takes the place of the penalty, so it needs C=np.inf; got C={self.C}"
            )
        if n_classes > 2:
            raise ValueError(
                f"firth=True needs two classes, but y has {n_classes}; use a finite C instead"
            )
        if self.lower_bounds is not None or self.upper_bounds is not None:
            raise ValueError("firth=True cannot be combined with lower_bounds or upper_bounds")

    def _strength(self, penalty: Any, rows: Rows) -> Any:
        return 1 / penalty

    def _penalty(self, strength: Any, rows: Rows) -> Any:
        return 1 / strength
