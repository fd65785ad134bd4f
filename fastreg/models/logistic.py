"""Logistic and softmax regression as a scikit-learn classifier."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from .._sklearn import Interval, StrOptions
from ..data.rows import Rows
from ..data.training import Training
from ..fitting.record import record_of
from ..fitting.solving import solve, worst_of
from ..fitting.tags import fit_tags
from ..inputs.isolation import isolated
from ..inputs.messages import naming_columns
from ..inputs.terms import naming_terms
from ..inputs.weights import ClassWeight
from .classifier import LinearClassifier
from .docstrings import documented
from .logistic_penalty import UNSET, l1_ratio_of, strength_of, strength_setting, warn_of_ignored
from .parameters import MAX_ITER, check_parameters
from .progress import counting_fits, progress
from .reporting import warn_of_tags
from .training import read_training
from .warm_start import read_start


@documented
class LogisticRegression(LinearClassifier):
    """Logistic regression for two classes, and softmax regression for more.

    It minimises `sum_i weight_i * cross_entropy_i + penalty / C`, where the penalty is
    `l1_ratio * ||coef||_1 + (1 - l1_ratio) * ||coef||^2 / 2`.

    A y with a column of 0 and 1 for each tag is multi-label: each tag gets a logistic regression.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet"} or None
        The older spelling, from scikit-learn 1.9. "l1" and "l2" overrule `l1_ratio`, and None
        means no penalty. The default leaves the choice to the other parameters.
    C : float
        The inverse of the penalty's strength; `np.inf` for no penalty.
    alpha : float
        The penalty's strength, `1 / C`, as in scikit-learn 1.10. Set only one of the two.
    firth : bool
        Whether to use Firth's bias reduction, whose coefficients are finite even for separated
        classes. It needs `C=np.inf`, two classes and no bounds.
    $shared_parameters

    Attributes
    ----------
    $classifier_attributes
    n_iter_ : ndarray of shape (1,), or (n_classes,) for a multi-label y
        The number of steps taken.
    $shared_attributes

    Examples
    --------
    $breast_cancer
    >>> model = fastreg.LogisticRegression(C=0.1).fit(X, y)
    >>> model.predict_proba(X[19:21]).round(2)
    array([[0.02, 0.98],
           [0.01, 0.99]])
    """

    __module__ = "fastreg"  # pickles name the public path

    penalty: str | None
    alpha: float

    _penalty_name = "C"
    _parameter_constraints: ClassVar = LinearClassifier._parameter_constraints | {
        "C": [Interval(Real, 0, None, closed="right")],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "penalty": [StrOptions({UNSET, "l1", "l2", "elasticnet"}), None],
        "firth": ["boolean"],
    }

    def __init__(
        self,
        penalty: str | None = UNSET,
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        tol: float | None = None,
        max_iter: int = MAX_ITER,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        solver: str = "auto",
        random_state: Any = None,
        dual: bool = False,
        intercept_scaling: float = 1.0,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        firth: bool = False,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "error",
        soft_labels: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @documented
    @isolated
    @naming_columns
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            A label for each row, or an array or sparse matrix with a column of 0 and 1 for each
            tag. With `soft_labels`, it holds shares or probabilities.
        $shared_parameters

        $returns_self
        """
        check_parameters(self)
        strength = strength_of(self)
        warn_of_ignored(self, "l1_ratio")
        training = read_training(self, X, y, sample_weight, offset, takes_tags=True)
        if self.firth:
            self._check_firth(2 if training.tags else training.n_present)
        if training.tags:
            return self._fit_tags(training, strength)
        with naming_terms(training.terms), progress(type(self).__name__, self.verbose) as on_step:
            settings = self._settings(strength, training, on_step)
            fit = solve(training, settings, read_start(self, training), self.firth)
        self._keep(fit, training, _record=record_of(fit, training, settings))
        return self

    def _fit_tags(self, training: Training, strength: float) -> Self:
        title, n_tags = type(self).__name__, training.n_outputs
        with naming_terms(training.terms), counting_fits(title, self.verbose, n_tags) as on_fit:
            settings, start = self._settings(strength, training), read_start(self, training)
            coef, reports = fit_tags(training, settings, start, self.firth, on_fit)
        warn_of_tags(title, reports, settings.max_iter, training)
        intercept = np.concatenate([each.intercept for each in reports])
        n_iter = np.array([each.n_iter for each in reports], np.int32)
        fit = worst_of(reports)._replace(coef=coef, intercept=intercept)
        self._store(fit, training, n_iter_=n_iter, _record=None)
        return self

    def _check_firth(self, n_classes: int) -> None:
        if strength_of(self):
            raise ValueError(
                "firth=True takes the place of the penalty, so it needs C=np.inf or alpha=0; "
                f"got {strength_setting(self)}"
            )
        if n_classes > 2:
            raise ValueError(
                f"firth=True needs two classes, but y has {n_classes}; use a finite C instead"
            )
        if self.lower_bounds is not None or self.upper_bounds is not None:
            raise ValueError("firth=True cannot be combined with lower_bounds or upper_bounds")

    def _given_strength(self) -> float:
        return strength_of(self)

    def _l1_share(self) -> float:
        return float(l1_ratio_of(self.penalty, self.l1_ratio))

    def _ready_for_path(self, has_values: bool) -> None:
        if self.penalty is None:
            raise ValueError("A model with penalty=None has no penalty to vary")
        if has_values and self.alpha != 1:
            raise ValueError(
                f"This path's penalties are values of C, but the model has alpha={self.alpha}. "
                "Leave alpha unset, and for values of alpha pass penalties=1 / alphas"
            )
        warn_of_ignored(self, "l1_ratio")
        self.alpha = 1.0

    def _strength(self, penalty: Any, rows: Rows) -> Any:
        return 1 / penalty

    def _penalty(self, strength: Any, rows: Rows) -> Any:
        return 1 / strength

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self.soft_labels
        return tags
