"""The objective that every contender minimises, and what they need to know about it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp, softmax
from sklearn.model_selection import StratifiedKFold

MAX_GAP = 1e-6
N_FOLDS = 5


class Model(NamedTuple):
    """coef is (n_outputs, n_features), or a vector for one output.

    A path has an axis of strengths in front, and cross-validation one of folds in front of that.
    A summary has no row for the first class, and `std_err` has the intercept's first in each row.
    On a frame it leaves out each factor's first level. A fit without coefficients has `scores`.
    """

    coef: Any
    intercept: Any
    n_iter: int = 0
    std_err: Any = None
    scores: Any = None


@dataclass(frozen=True)
class Task:
    """`job` is "l2", "l1" or "fixed effects" for one fit, or "path", "cv" or "summary".

    A strength is 1 / C, Ridge's alpha, or n_samples times ElasticNet's alpha.
    `largest_strength` is the least that zeroes all coefficients, or for L2 the total curvature.
    For a frame, the shape is that of its one-hot matrix.
    """

    model: str
    n_samples: int
    n_features: int
    n_classes: int
    is_sparse: bool
    dtype: str
    job: str = "l2"
    l1_ratio: float = 0.0
    strengths: tuple[float, ...] = (1.0,)
    largest_strength: float = 1.0
    factor_starts: tuple[int, ...] = ()

    @staticmethod
    def of(model: str, X: Any, y: NDArray[Any], job: str = "l2", l1_ratio: float = 0.0) -> "Task":
        n_classes = int(y.max()) + 1 if model == "logistic" else 0
        strength = 0.0 if model == "linear" or job == "summary" else 1.0
        n_samples, n_features = X.shape
        form = (sparse.issparse(X), X.dtype.name)
        return Task(model, n_samples, n_features, n_classes, *form, job, l1_ratio, (strength,))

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
    def strength(self) -> float:
        """That of a single fit."""
        return self.strengths[-1]


def steepest_slope(task: Task, X: Any, y: NDArray[Any]) -> float:
    """The loss's largest derivative at coef = 0: the least L1 strength that keeps it there."""
    targets = np.eye(task.n_classes)[y] if task.is_logistic else y.astype(float)
    return float(np.abs(X.T @ (targets - targets.mean(axis=0))).max())


def total_curvature(X: Any) -> float:
    """The trace of the logistic loss's Hessian at 0: an L2 strength that leaves little."""
    return float(np.linalg.norm(X if isinstance(X, np.ndarray) else X.data)) ** 2 / 4


def weakest_coef(task: Task, model: Model) -> Any:
    """The last fit's coefficients, as (n_outputs, n_features)."""
    return np.reshape(model.coef, (-1, task.n_parameters))[-1].reshape(-1, task.n_features)


def objective(task: Task, X: Any, y: NDArray[Any], model: Model) -> list[float]:
    """The summed loss plus the penalty of each of the task's fits, in float64.

    The squared loss is halved, and the penalty is
    strength * (l1_ratio * |coef| + (1 - l1_ratio) / 2 * coef^2).
    """
    if task.job == "summary":
        # A likelihood near its best says nothing of standard errors. Gaps go as errors squared.
        return [1 + table_error(task, X, y, model) ** 2]
    if model.scores is not None:
        return [float(_losses(task, model.scores[:, None], y).sum())]
    folds = _training_rows(y) if task.job == "cv" else [slice(None)]
    shape = (len(folds), len(task.strengths), -1)
    coefs = np.asarray(model.coef, dtype=float).reshape(*shape, task.n_features)
    intercepts = np.reshape(model.intercept, shape)
    values = np.empty(shape[:2])
    with np.errstate(all="ignore"):
        for fold, point in np.ndindex(values.shape):
            coef = coefs[fold, point]
            losses = _losses(task, X @ coef.T + intercepts[fold, point], y)
            size = task.l1_ratio * np.abs(coef).sum() + (1 - task.l1_ratio) / 2 * np.sum(coef**2)
            values[fold, point] = losses[folds[fold]].sum() + task.strengths[point] * size
    return np.where(np.isfinite(values), values, np.inf).ravel().tolist()


def table_error(task: Task, X: Any, y: NDArray[Any], model: Model) -> float:
    """The worst error, in standard errors, of a coefficient or of a standard error.

    A Newton step measures how far each coefficient is from the likelihood's maximum.
    """
    if task.factor_starts:
        X, y, model = _identified(task, X, y, model)
        design = sparse.hstack([np.ones((len(y), 1)), X], "csr")
    else:
        design = np.column_stack([np.ones(len(y)), X])
    scores = X @ np.atleast_2d(model.coef).T + model.intercept
    proba = softmax(np.column_stack([np.zeros(len(y)), scores]), axis=1)
    classes = range(1, task.n_classes)
    gradient = np.concatenate([(proba[:, k] - (y == k)) @ design for k in classes])
    curvatures = [[proba[:, j] * ((j == k) - proba[:, k]) for k in classes] for j in classes]
    hessian = np.block([[_gram(design, one) for one in row] for row in curvatures])
    covariance = np.linalg.inv(hessian)
    std_err = np.sqrt(np.diag(covariance))
    errors = np.array([covariance @ gradient, np.ravel(model.std_err) - std_err]) / std_err
    return float(np.abs(errors).max()) if np.isfinite(errors).all() else np.inf


def _gram(design: Any, weight: Any) -> Any:
    if sparse.issparse(design):
        return (design.T @ sparse.diags_array(weight) @ design).toarray()
    return (design.T * weight) @ design


def _identified(task: Task, X: Any, y: NDArray[Any], model: Model) -> tuple[Any, Any, Model]:
    """For two classes: less the first levels, and the levels of one class with their rows."""
    columns = np.delete(np.arange(task.n_features), task.factor_starts)
    X = X[:, columns]
    is_separated = (columns >= task.factor_starts[0]) & ((X.T @ y) * (X.T @ (1 - y)) == 0)
    is_kept, rows = ~is_separated, X @ is_separated == 0
    std_err = model.std_err[np.append(True, is_kept)]
    return X[rows][:, is_kept], y[rows], Model(model.coef[is_kept], model.intercept, 0, std_err)


def _losses(task: Task, scores: NDArray[np.float64], y: NDArray[Any]) -> Any:
    if task.is_softmax:
        return logsumexp(scores - scores[np.arange(len(y)), y, None], axis=1)
    if task.is_logistic:
        return np.logaddexp(0, np.where(y, -scores[:, 0], scores[:, 0]))
    return (scores[:, 0] - y) ** 2 / 2


def _training_rows(y: NDArray[Any]) -> list[Any]:
    """The folds that `cv=N_FOLDS` gives a classifier."""
    return [train for train, _ in StratifiedKFold(N_FOLDS).split(y, y)]
