"""The objective that every contender minimises, and what they need to know about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp, softmax
from sklearn.model_selection import KFold, StratifiedKFold

MAX_GAP = 1e-6
LOO_STRENGTHS = np.logspace(-3, 6, 10)
N_FOLDS = 5
BLOCK_ROWS = 2048  # Their scores under all of a task's fits are held at once.


class Model(NamedTuple):
    """coef is (n_outputs, n_features), or a vector for one output.

    A path has an axis of strengths in front, and cross-validation one of folds in front of that.
    A summary has no row for the first class, and `std_err` has the intercept's first in each row.
    On a frame it leaves out each factor's first level. A fit without coefficients has `scores`.
    A search that keeps no fold's coefficients has `recover`, which fits them again, untimed.
    """

    coef: Any
    intercept: Any
    n_iter: int = 0
    std_err: Any = None
    scores: Any = None
    recover: Callable[[], "Model"] | None = None


@dataclass(frozen=True)
class Task:
    """`job` is "l2", "l1" or "fixed effects" for one fit, "tags" or "targets" for one to each of
    y's `n_outputs` columns, or "path", "cv", "loo" (leave-one-out ridge) or "summary".

    A strength is 1 / C, Ridge's alpha, or the number of rows fitted times ElasticNet's alpha.
    Leave-one-out chooses among `LOO_STRENGTHS`, and is judged at the right choice.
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
    n_outputs: int = 0
    has_default_grid: bool = False

    @staticmethod
    def of(model: str, X: Any, y: NDArray[Any], job: str = "l2", l1_ratio: float = 0.0) -> "Task":
        n_classes = int(y.max()) + 1 if model == "logistic" else 0
        strength = 0.0 if model == "linear" or job == "summary" else 1.0
        n_samples, n_features = X.shape
        form = (sparse.issparse(X), X.dtype.name)
        task = Task(model, n_samples, n_features, n_classes, *form, job, l1_ratio, (strength,))
        return replace(task, n_outputs=y.shape[1]) if y.ndim == 2 else task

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

    @property
    def n_fitted(self) -> float:
        """The number of rows in each fit."""
        return self.n_samples * (1 - 1 / N_FOLDS if self.job == "cv" else 1)

    @property
    def alphas(self) -> NDArray[np.float64]:
        """The strengths for a library that averages the loss."""
        return np.array(self.strengths) / self.n_fitted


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
        return [float(_losses(task, model.scores, y).sum())]
    folds = [train for train, _ in split(task, y)] if task.job == "cv" else [np.arange(len(y))]
    shape = (len(folds), task.n_outputs or len(task.strengths), -1)
    coefs = np.asarray(model.coef, dtype=float).reshape(*shape, task.n_features)
    fits = zip(folds, coefs, np.reshape(model.intercept, shape), strict=True)
    with np.errstate(all="ignore"):
        values = np.array([_summed_losses(task, X, y, *fit) for fit in fits])
        sizes = task.l1_ratio * np.abs(coefs) + (1 - task.l1_ratio) / 2 * coefs**2
        values += task.strengths * sizes.sum(axis=(2, 3))
    return np.where(np.isfinite(values), values, np.inf).ravel().tolist()


def split(task: Task, y: NDArray[Any]) -> list[Any]:
    """The rows to train on and to hold out in each fold that `cv=N_FOLDS` gives."""
    return list((StratifiedKFold if task.is_logistic else KFold)(N_FOLDS).split(y, y))


def _summed_losses(task: Task, X: Any, y: Any, rows: Any, coefs: Any, intercepts: Any) -> Any:
    """For each of the fits, which lie along the first axis."""
    columns = np.ascontiguousarray(coefs.reshape(-1, task.n_features).T)
    total = np.zeros(len(coefs))
    for block in np.array_split(rows, 1 + len(rows) // BLOCK_ROWS):
        scores = (X[block] @ columns).reshape(len(block), *intercepts.shape) + intercepts
        scores = scores if task.is_softmax else scores[..., 0]
        total += _losses(task, scores, y[block].reshape(len(block), -1)).sum(axis=0)
    return total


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
    """Softmax has its classes along a last axis."""
    if task.is_softmax:
        return logsumexp(scores - np.take_along_axis(scores, y[..., None], -1), axis=-1)
    if task.is_logistic:
        margins = scores * (1 - 2 * y)
        return np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
    return (scores - y) ** 2 / 2
