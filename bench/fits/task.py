"""The objective that every contender minimises, and what they need to know about it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp

MAX_GAP = 1e-6


class Model(NamedTuple):
    """coef is (n_outputs, n_features), or a vector for one output."""

    coef: Any
    intercept: Any
    n_iter: int = 0


@dataclass(frozen=True)
class Task:
    model: str
    n_samples: int
    n_features: int
    n_classes: int
    is_sparse: bool
    dtype: str

    @staticmethod
    def of(model: str, X: Any, y: NDArray[Any]) -> "Task":
        n_classes = int(y.max()) + 1 if model == "logistic" else 0
        return Task(model, *X.shape, n_classes, sparse.issparse(X), X.dtype.name)

    @property
    def is_logistic(self) -> bool:
        return self.model == "logistic"

    @property
    def is_softmax(self) -> bool:
        return self.n_classes > 2

    @property
    def n_parameters(self) -> int:
        return self.n_features * (self.n_classes if self.is_softmax else 1)

    @property
    def l2(self) -> float:
        """Both 1 / C and alpha."""
        return 0.0 if self.model == "linear" else 1.0


def objective(task: Task, X: Any, y: NDArray[Any], model: Model) -> float:
    """The summed loss plus l2 / 2 * ||coef||^2 in float64; the squared loss is halved."""
    coef = np.asarray(model.coef, dtype=float).reshape(-1, task.n_features)
    with np.errstate(all="ignore"):
        scores = X @ coef.T + np.ravel(model.intercept)
        if task.is_softmax:
            losses = logsumexp(scores - scores[np.arange(len(y)), y, None], axis=1)
        elif task.is_logistic:
            losses = np.logaddexp(0, np.where(y, -scores[:, 0], scores[:, 0]))
        else:
            losses = (scores[:, 0] - y) ** 2 / 2
        value = float(losses.sum() + task.l2 / 2 * np.sum(coef**2))
    return value if math.isfinite(value) else math.inf
