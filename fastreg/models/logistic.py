"""Logistic and softmax regression as a scikit-learn classifier."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils._param_validation import Interval, StrOptions

from ..data.samples import Samples
from ..solvers.logistic import fit_logistic
from .base import OFFSET_REQUEST, LinearModel
from .inputs import Array, check_length, read_features, read_offset, require_y
from .labels import encode_labels
from .parameters import MAX_ITER, SHARED_CONSTRAINTS, check_parameters, thread_count
from .reporting import progress
from .weights import ClassWeight, read_sample_weight, weigh_classes

SOLVER_NAMES = {"auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}


class LogisticRegression(ClassifierMixin, LinearModel):  # type: ignore[misc]
    """Logistic regression for two classes, and softmax regression for more.

    Minimises `C * sum_i weight_i * cross_entropy_i + ||coef||^2 / 2`.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength; `np.inf` for no penalty.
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
    __metadata_request__decision_function: ClassVar = OFFSET_REQUEST
    __metadata_request__predict_proba: ClassVar = OFFSET_REQUEST
    __metadata_request__predict_log_proba: ClassVar = OFFSET_REQUEST

    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "C": [Interval(Real, 0, None, closed="right")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "warm_start": ["boolean"],
        "solver": [StrOptions(SOLVER_NAMES)],
        "random_state": ["random_state"],
    }

    classes_: Array

    def __init__(
        self,
        *,
        C: float = 1.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        tol: float | None = None,
        max_iter: int = MAX_ITER,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        solver: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.solver = solver
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit to X, of shape (n_samples, n_features), and one label a row.

        `offset` is added to the scores, and has the shape of `decision_function(X)`.
        """
        check_parameters(self)
        require_y(y, self)
        X, names = read_features(X, self)
        n_samples, n_features = X.shape
        labels = encode_labels(y)
        check_length(X, labels.codes)
        weight = read_sample_weight(sample_weight, n_samples)
        (classes, codes), weight = weigh_classes(
            labels, weight, self.class_weight, X.dtype == np.float32
        )
        _check_classes(classes, len(labels.classes), n_samples)
        offset = read_offset(offset, n_samples, 1 if len(classes) == 2 else len(classes))

        samples = Samples(X, codes, weight, offset, thread_count(self.n_jobs))
        start = self._start(classes, n_features, names)
        with progress(type(self).__name__, self.verbose) as on_step:
            settings = self._settings(1 / float(self.C), on_step)
            fit = fit_logistic(samples, len(classes), settings, start)
        self._keep(
            fit,
            names,
            offset is not None,
            classes_=classes,
            coef_=fit.coef,
            intercept_=fit.intercept,
            n_iter_=np.array([fit.n_iter], np.int32),
        )
        return self

    def _start(
        self, classes: Array, n_features: int, names: list[str] | None
    ) -> tuple[Array, Array] | None:
        if not (self.warm_start and hasattr(self, "classes_")):
            return None
        if self.classes_.tolist() != classes.tolist() or not self._has_features(n_features, names):
            return None
        intercept = self.intercept_ if self.fit_intercept else np.zeros(len(self.coef_))
        return np.array(self.coef_, np.float64), np.array(intercept, np.float64)

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The scores: (n_samples,) for two classes, else (n_samples, n_classes)."""
        return self._predict(X, offset, "scores")

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The most probable class of each row."""
        codes = self._predict(X, offset, "class")
        return self.classes_[codes]

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The probabilities, (n_samples, n_classes), in the order of `classes_`."""
        return self._predict(X, offset, "proba")

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The log-probabilities, which stay finite where the probabilities round to 0."""
        return self._predict(X, offset, "log_proba")

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy."""
        return float(accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))


def _check_classes(classes: Array, n_in_y: int, n_samples: int) -> None:
    if not len(classes):
        raise ValueError("class_weight leaves every row with a weight of zero")
    if len(classes) == 1:
        where = "y contains only one class" if n_in_y == 1 else "only one class has any weight"
        raise ValueError(f"A fit needs at least 2 classes, but {where}: {classes.tolist()[0]!r}")
    if n_samples > 20 and len(classes) > round(n_samples / 2):  # scikit-learn's rule
        warnings.warn(
            "The number of unique classes is greater than 50% of the number of samples. "
            "`y` could represent a regression problem, not a classification problem.",
            stacklevel=3,
        )
