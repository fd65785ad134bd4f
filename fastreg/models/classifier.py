"""What the classifiers share: their attributes, and predicting classes."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._sklearn import Interval, StrOptions
from ..data.metrics import accuracy
from ..data.training import Training
from ..fitting.absent_classes import widen_model
from ..inputs.numeric import Array
from ..problem.settings import Fit
from .base import OFFSET_REQUEST, LinearModel
from .docstrings import documented
from .parameters import SHARED_CONSTRAINTS, defaults_of

NEWTON_SOLVERS = {"newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"}
SOLVER_NAMES = {"auto", "lbfgs", "liblinear", "sag", "saga"} | NEWTON_SOLVERS
# These parameters' defaults are changing in scikit-learn, whose `get_params` gives a placeholder.
IN_TRANSITION = (
    "C",
    "Cs",
    "dual",
    "intercept_scaling",
    "l1_ratios",
    "scoring",
    "use_legacy_attributes",
)
PLACEHOLDERS = {"warn", "deprecated"}


class LinearClassifier(ClassifierMixin, LinearModel):  # type: ignore[misc]
    """A model that predicts the class with the highest score."""

    __metadata_request__decision_function: ClassVar = OFFSET_REQUEST
    __metadata_request__predict_proba: ClassVar = OFFSET_REQUEST
    __metadata_request__predict_log_proba: ClassVar = OFFSET_REQUEST

    _is_classifier = True
    _parameter_constraints: ClassVar = SHARED_CONSTRAINTS | {
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
        "soft_labels": ["boolean"],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "solver": [StrOptions(SOLVER_NAMES)],
        "dual": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
    }

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """A placeholder stands for a parameter that the user left out, so it is the default."""
        super()._keep_parameters(arguments)
        for name in IN_TRANSITION:
            if isinstance(value := arguments.get(name), str) and value in PLACEHOLDERS:
                own_class: type = type(self)
                setattr(self, name, defaults_of(own_class).get(name, value))

    def _attributes(self, fit: Fit, training: Training) -> dict[str, Any]:
        is_present, tags = training.is_present, training.tags
        if tags and not tags.is_present.all():
            is_present = tags.is_present
        coef, intercept = widen_model(fit[:2], is_present)
        return {
            "classes_": training.classes,
            "coef_": coef,
            "intercept_": intercept,
            "_is_present": is_present,
            "_indicator": tags and (tags.dtype, tags.container),
            "n_iter_": np.array([fit.n_iter], np.int32),
        }

    @documented
    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Compute the scores, which for two classes are the log-odds of the second.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        scores : ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
            A multi-label model has a column for each tag.
        """
        return self._predict(X, offset, "scores")

    @documented
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Values of `classes_`. A multi-label model gives an indicator like the y of its fit.
        """
        return self._predict(X, offset, "class")

    @documented
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Compute the probability of each class.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`. A multi-label model gives each tag's own probability,
            so its rows need not sum to 1.
        """
        return self._predict(X, offset, "proba")

    @documented
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Compute the logarithm of each class's probability.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            They stay finite where the probabilities round to 0.
        """
        return self._predict(X, offset, "log_proba")

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Compute the accuracy, or for a cross-validating estimator any `scoring` that it has.

        Parameters
        ----------
        y : array-like
            The true labels, in the form that `fit` takes.
        $shared_parameters

        Returns
        -------
        score : float
            With tags, a row counts only if all of them are right. With soft labels, it counts by
            its share of the predicted class.
        """
        return self._score(X, y, sample_weight, offset)

    def sparsify(self) -> Self:
        """Convert `coef_` to a SciPy CSR array, and return the model.

        The model then holds less memory if most coefficients are 0. Prediction is slower, since
        it converts them back for each call. Pickles are small without this.
        """
        check_is_fitted(self, "coef_")
        self.coef_ = csr_array(self.coef_)  # type: ignore[assignment]
        return self

    def densify(self) -> Self:
        """Convert `coef_` back to a NumPy array after `sparsify`, and return the model."""
        check_is_fitted(self, "coef_")
        self.coef_ = self._coef_rows()
        return self

    def _metric(self, y: Any, predicted: Array, sample_weight: Any) -> float:
        return accuracy(self.classes_, y, predicted, sample_weight, self.soft_labels)
