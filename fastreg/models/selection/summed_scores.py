"""The named scores that can be put together from blocks of rows, and so serve on Dask."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassifierMixin

from fastreg.data.metrics import Errors
from fastreg.data.samples import Samples
from fastreg.fitting.folds import Fold
from fastreg.inputs.axes import match_columns
from fastreg.inputs.coding import codes_among
from fastreg.inputs.design import Design
from fastreg.inputs.labels import encode_labels
from fastreg.inputs.numeric import Array
from fastreg.inputs.shares import as_hard_labels, shares_for
from fastreg.inputs.targets import OUTPUTS
from fastreg.problem.settings import Fit

# Smaller blocks would spend their time in scikit-learn's checks.
BLOCK_CELLS = 1 << 21

# These take weights, and depend only on that of each pair of a true and a predicted class.
OF_CONFUSION = (
    "accuracy",
    "balanced_accuracy",
    "matthews_corrcoef",
    *(
        metric + average
        for metric in ("f1", "jaccard", "precision", "recall")
        for average in ("", "_macro", "_micro", "_weighted")
    ),
)
CLASS_MEANS = ("neg_brier_score", "neg_log_loss")
TARGET_MEANS = (
    "neg_mean_absolute_error",
    "neg_mean_absolute_percentage_error",
    "neg_mean_gamma_deviance",
    "neg_mean_poisson_deviance",
    "neg_mean_squared_error",
    "neg_mean_squared_log_error",
)
OF_ERRORS = ("neg_root_mean_squared_error", "r2")


def check_summable(scoring: Any, is_classifier: bool) -> None:
    names = OF_CONFUSION + CLASS_MEANS if is_classifier else TARGET_MEANS + OF_ERRORS
    if scoring is not None and scoring not in names:
        raise TypeError(
            f"scoring={scoring!r} would collect the rows of a Dask collection. Use None, or a "
            f"score that is summed on the workers: {', '.join(sorted(names))}"
        )


class SummedScore(NamedTuple):
    name: str
    apply_scorer: Callable[..., float]

    def of_block(self, model: Any, X: Any, y: Any, weight: Array, offset: Any) -> Any:
        """`model` must be a throwaway copy."""
        if self.name in OF_CONFUSION:
            classes = model.classes_
            predicted = np.searchsorted(classes, model.predict(X, offset=offset))
            if model.soft_labels:
                shares = shares_for(classes, match_columns(y, model._target_labels, "y", OUTPUTS))
                rows, codes, weight = as_hard_labels(shares, weight)
                cells = codes, predicted[rows]
            else:
                cells = codes_among(classes, encode_labels(y)), predicted
            return csr_array((weight, cells), (len(classes),) * 2)
        if self.name in OF_ERRORS:
            predicted = model.predict(X, offset=offset).reshape(len(y), -1)
            return Errors.of(np.asarray(y, float).reshape(predicted.shape), predicted, weight)
        return weight.sum() * np.array(
            [self.apply_scorer(self.name, model, X, y, weight, offset), 1]
        )

    def join(self, first: Any, second: Any) -> Any:
        return (Errors.joined if self.name in OF_ERRORS else add)(first, second)

    def value(self, sums: Any, classes: Any) -> float:
        if self.name in OF_CONFUSION:  # each cell stands in for its rows
            cells = sums.tocoo()
            true, predicted, weight = (each[cells.data > 0] for each in (*cells.coords, cells.data))
            return self.apply_scorer(self.name, _Chosen(classes), predicted, classes[true], weight)
        if self.name == "r2":
            return float(sums.r_squared)
        if self.name in OF_ERRORS:
            return float(-np.sqrt(sums.residual / sums.weight).mean())
        return float(sums[0] / sums[1])

    def of_fold(self, model: Any, fold: Fold, penalties: Array, fits: Iterable[Fit]) -> Array:
        """Of all the fits, in one round."""
        parameters = []
        for fit in fits:
            model._store(fit, fold.training)
            parameters.append((model.coef_, model.intercept_))
        for name in ("_terms", "_record"):  # the blocks are coded already
            vars(model).pop(name, None)
        rows, classes = fold.scored, fold.training.classes
        n_outputs = fold.training.n_outputs
        sums = rows.reduce(
            partial(self._of_fits, model, parameters, classes),
            lambda *both: list(map(self.join, *both)),
            n_outputs,
            1 + BLOCK_CELLS // (n_outputs + rows.row_values),
        )
        return np.array([self.value(each, classes) for each in sums])

    def _of_fits(
        self, model: Any, parameters: list[Any], classes: Array | None, block: Samples
    ) -> list[Any]:
        X, weight = Design(block.matrix.operand, None, None), np.asarray(block.weight, float)
        y, sums = block.y if classes is None or model.soft_labels else classes[block.y], []
        for coef, intercept in parameters:
            own = copy.copy(model)
            own.coef_, own.intercept_, own.n_jobs = coef, intercept, block.n_threads
            sums.append(self.of_block(own, X, y, weight, block.offset))
        return sums


class _Chosen(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Scorers want an estimator and an X, so this one's X is the codes of its predictions."""

    _is_classifier, soft_labels = True, False

    def __init__(self, classes_: Array) -> None:
        self.classes_ = classes_

    def predict(self, X: Array) -> Array:
        return np.asarray(self.classes_[X])
