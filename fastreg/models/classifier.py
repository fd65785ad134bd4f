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
from .parameters import SHARED_CONSTRAINTS

NEWTON_SOLVERS = {"newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"}
SOLVER_NAMES = {"auto", "lbfgs", "liblinear", "sag", "saga"} | NEWTON_SOLVERS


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

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The scores: (n_samples,) for two classes, else a column for each class or tag."""
        return self._predict(X, offset, "scores")

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The most probable class of each row; for a multi-label model, an indicator like y."""
        return self._predict(X, offset, "class")

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The probabilities, (n_samples, n_classes), in the order of `classes_`.

        A multi-label model gives each tag's own, so its rows need not sum to 1.
        """
        return self._predict(X, offset, "proba")

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The log-probabilities, which stay finite where the probabilities round to 0."""
        return self._predict(X, offset, "log_proba")

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy. With tags, a row counts only if all of them are right. With soft labels,
        it counts by its share of the predicted class."""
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
