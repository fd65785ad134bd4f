"""Gradient descent at a fixed learning rate, on any `*_loss_grad` function."""

from __future__ import annotations

import math
import numbers
import operator
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .inputs._compressed import is_sparse
from .inputs.arrays import as_array, read_matrix
from .inputs.axes import check_kernel_labels
from .inputs.isolation import ignoring_float_errors
from .kernels._sparse import as_matrix, take_rows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

# (X, y, w, b) -> (loss, dw, db), or (w, b) -> the same once the data is bound.
LossFunction = Callable[..., tuple[float, Any, Any]]

# A step that gains less than this share of what its gradient promised has jumped the valley.
_LEAST_GAIN = 1e-3
# Mini-batch noise may multiply the loss by this much: more would hide a blow-up, less cry wolf.
_NOISE_FACTOR = 1.5


class DescentResult(NamedTuple):
    """The trained parameters, and the mean loss of each step's batch before that step."""

    w: NDArray[Any]
    b: Any
    losses: NDArray[np.float64]


class _Path(NamedTuple):
    w: NDArray[Any]
    b: Any
    losses: list[float]  # before each step, and after the last
    promised_gain: float  # what one more step would gain if the loss were linear


def gradient_descent(
    loss_grad: LossFunction,
    X: Any,
    y: ArrayLike,
    w: ArrayLike,
    b: ArrayLike | None = None,
    *,
    learning_rate: float,
    n_steps: int,
    batch_size: int | None = None,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    shuffle: bool = True,
    random_state: int | np.random.Generator | None = 0,
) -> DescentResult:
    """Run gradient descent at a fixed learning rate, on all rows or on mini-batches.

    Each step does `w -= learning_rate * dw` and `b -= learning_rate * db`. A rate that is too large
    raises ValueError if the numbers overflow, and gives a RuntimeWarning if the loss grows or
    oscillates but stays finite.

    Parameters
    ----------
    loss_grad : callable
        A `*_loss_grad` function of `fastreg`, `reference.loops` or `reference.vectorized`, or your
        own function from `(X, y, w, b)` to `(loss, dw, db)`.
    X, y
        The features and the labels or targets, as `loss_grad` takes them.
    w : array-like
        The coefficients to start from, which are not modified.
    b : float or array-like, default=None
        The intercept to start from, which is 0 by default.
    learning_rate : float
        The step size.
    n_steps : int
        The number of updates, not of epochs.
    batch_size : int, default=None
        The number of rows in each step; by default, all of them.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight for each sample. Mini-batches draw rows in proportion to it.
    offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        A known term that is added to the scores.
    shuffle : bool, default=True
        Whether each epoch of mini-batches visits the rows in a new order.
    random_state : int, numpy.random.Generator or None, default=0
        The seed of that order. With None, each call has another.

    Returns
    -------
    DescentResult
        The named tuple `(w, b, losses)`. `w` and `b` have the gradient's dtype. `losses[i]` is the
        mean loss of step i's batch, before that step.

    Examples
    --------
    >>> import fastreg
    >>> X, y = [[0], [1], [2]], [1, 3, 5]
    >>> w, b, losses = fastreg.gradient_descent(
    ...     fastreg.squared_loss_grad, X, y, w=[0], learning_rate=0.2, n_steps=100
    ... )
    >>> print(w.round(3), b.round(3))
    [2.] 1.0
    """
    _check_settings(loss_grad, learning_rate, n_steps, batch_size)
    rate = float(learning_rate)

    # The backend sees the arguments once as they came, so its checks apply to all of them and its
    # errors name the caller's rows. Only then is it safe to convert them.
    optional = {"sample_weight": sample_weight, "offset": offset}
    given = {name: values for name, values in optional.items() if values is not None}
    start = first_loss, dw, db = loss_grad(X, y, w, *_first_intercept(w, b), **given)
    dtype = np.asarray(dw).dtype
    check_kernel_labels(np.ndim(db) == 1, X, y, w, b, sample_weight, offset)  # for one's own loss
    w = np.array(as_array(w, "w"), dtype, order="C")
    b = np.array(np.zeros_like(db) if b is None else as_array(b, "b"), dtype)
    b = b.reshape(np.shape(db))[()]
    X = read_matrix(X)
    X = X.tocsr() if is_sparse(X) else X[:]
    n_samples = X.shape[0]
    y = _by_rows(y, "y", n_samples)
    per_row = {name: _by_rows(values, name, n_samples) for name, values in given.items()}
    on_all_rows = partial(loss_grad, X, y, **per_row)

    weights = per_row.get("sample_weight")
    n_kept = n_samples if weights is None else np.count_nonzero(weights)
    if batch_size is None or batch_size >= n_kept:
        path = _descend(on_all_rows, w, b, rate, n_steps, start)
        symptom = partial(_symptom, path, first_loss, path.losses[-1], noisy=False)
    else:
        rng = np.random.default_rng(random_state)
        epochs = _epochs(n_samples, weights, shuffle, rng)
        on_next_batch = _on_batches(loss_grad, X, y, per_row.get("offset"), epochs, batch_size)
        path = _descend(on_next_batch, w, b, rate, n_steps)
        # Batch losses are too noisy to judge by. Two trial steps on all rows have no noise.
        trial = _descend(on_all_rows, path.w, path.b, rate, min(n_steps, 2))
        symptom = partial(_symptom, trial, first_loss, trial.losses[0], noisy=True)

    # The loss of the all-zero model sets the scale of rounding. Only a suspect run pays for it.
    if n_steps and symptom(null_loss=0.0):
        per_row.pop("offset", None)
        null_loss = loss_grad(X, y, np.zeros_like(w), np.zeros_like(b)[()], **per_row)[0]
        if found := symptom(null_loss=null_loss):
            warnings.warn(_too_large(rate, found), RuntimeWarning, stacklevel=2)
    return DescentResult(path.w, path.b, np.array(path.losses[:-1], np.float64))


@ignoring_float_errors  # they are reported below, with the cause
def _descend(
    evaluate: LossFunction,
    w: NDArray[Any],
    b: Any,
    learning_rate: float,
    n_steps: int,
    start: tuple[float, Any, Any] | None = None,
) -> _Path:
    w = w.copy()
    # NumPy multiplies fastest by its own types: an array for dw, a scalar for a scalar db.
    w_rate = np.array(learning_rate, w.dtype)
    b_rate = w_rate[()]
    try:
        loss, dw, db = evaluate(w, b) if start is None else start
        losses = [loss]
        for _ in range(n_steps):
            w -= w_rate * dw
            b = b - b_rate * db
            loss, dw, db = evaluate(w, b)
            losses.append(loss)
            if not math.isfinite(loss):
                raise OverflowError(f"the loss is {loss}")
    except (ValueError, OverflowError) as error:
        overflowed = isinstance(error, OverflowError) or "overflow" in str(error)
        if overflowed or not (np.isfinite(w).all() and np.isfinite(b).all()):
            raise ValueError(_too_large(learning_rate, "the numbers overflowed")) from error
        raise
    squared_norm = sum(float(np.square(part, dtype=np.float64).sum()) for part in (dw, db))
    return _Path(w, b, losses, learning_rate * squared_norm)


def _symptom(
    path: _Path, first_loss: float, final_loss: float, *, noisy: bool, null_loss: float
) -> str | None:
    """What shows that the rate is too large, given a path of steps on all rows.

    At a rate below 2 / curvature every such step lowers the loss. Early rises are forgiven: the
    curvature of cross entropy falls as the fit improves, so a run may settle later.
    """
    epsilon = float(np.finfo(path.w.dtype).eps)
    rounding = math.sqrt(epsilon) * abs(min(first_loss, final_loss)) + epsilon * abs(null_loss)
    ceiling = _NOISE_FACTOR * max(first_loss, null_loss) if noisy else first_loss
    if final_loss > ceiling + rounding:
        return f"the loss rose from {first_loss:.4g} to {final_loss:.4g}"

    last_quarter = path.losses[-max(3, len(path.losses) // 4) :]
    gains = [before - after for before, after in pairwise(last_quarter)]
    stalled = path.promised_gain > rounding and gains[-1] < _LEAST_GAIN * path.promised_gain
    if stalled or min(gains) < -rounding:
        return f"the steps overshoot, and the loss oscillates around {final_loss:.4g}"
    return None


def _too_large(learning_rate: float, symptom: str) -> str:
    return (
        f"gradient descent diverged at learning_rate={learning_rate:g}: {symptom}. "
        "Lower learning_rate, or standardise the columns of X."
    )


def _epochs(
    n_samples: int, weights: NDArray[Any] | None, shuffle: bool, rng: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    """The rows of each epoch, without end.

    A row of twice the weight comes twice as often. Weighting within a batch instead would be
    biased (a batch of one ignores its weight), and fail on a batch whose weights are all 0.
    """
    rows = np.arange(n_samples)
    if weights is not None:
        kept = np.flatnonzero(weights)
        shares = weights.ravel()[kept].astype(np.float64)
        edges = np.cumsum(shares / shares.max())
    while True:
        if weights is not None:
            ticks = (np.arange(len(kept)) + rng.random()) * (edges[-1] / len(kept))
            rows = kept[np.searchsorted(edges[:-1], ticks, side="right")]
        yield rng.permutation(rows) if shuffle else rows


def _on_batches(
    loss_grad: LossFunction,
    X: Any,
    y: NDArray[Any],
    offset: NDArray[Any] | None,
    epochs: Iterator[NDArray[np.intp]],
    batch_size: int,
) -> LossFunction:
    """A function of (w, b) that sees the next batch on each call."""
    pending, rows_of_X = next(epochs), _row_taker(X)

    def evaluate(w: NDArray[Any], b: Any) -> tuple[float, Any, Any]:
        nonlocal pending
        while len(pending) < batch_size:  # a short last batch would be the noisiest step of all
            pending = np.concatenate([pending, next(epochs)])
        rows, pending = pending[:batch_size], pending[batch_size:]
        if offset is None:
            return loss_grad(rows_of_X(rows), y[rows], w, b)
        return loss_grad(rows_of_X(rows), y[rows], w, b, offset=offset[rows])

    return evaluate


def _first_intercept(w: ArrayLike, b: ArrayLike | None) -> tuple[ArrayLike, ...]:
    """The b argument of the first call. There is none where only the backend knows its shape."""
    if b is not None:
        return (b,)
    shape = np.shape(w)
    if len(shape) == 2 and 1 in shape:  # a row or column vector, or a softmax with one feature
        return ()
    return (np.zeros(shape[:-1])[()],)


def _row_taker(X: Any) -> Callable[[NDArray[np.intp]], Any]:
    """For an array or CSR. SciPy sees only the copies, as it may sort a matrix in place."""
    if not is_sparse(X):
        return partial(operator.getitem, X)
    csr = as_matrix(X)
    return lambda rows: type(X)(take_rows(csr, rows)[:3], (len(rows), X.shape[1]))


def _by_rows(values: ArrayLike, name: str, n_samples: int) -> NDArray[Any]:
    """An array whose first axis is the samples, also when given as a single row."""
    array = as_array(values, name)
    return array if array.shape[:1] == (n_samples,) else array.reshape(n_samples)


def _check_settings(loss_grad: Any, learning_rate: Any, n_steps: Any, batch_size: Any) -> None:
    if not callable(loss_grad):
        raise TypeError("loss_grad must be a function, such as fastreg.logistic_loss_grad")
    if isinstance(learning_rate, bool) or not isinstance(learning_rate, numbers.Real):
        raise TypeError(f"learning_rate must be a number, not {learning_rate!r}")
    if not 0 < float(learning_rate) < math.inf:
        raise ValueError(f"learning_rate must be positive and finite, not {learning_rate}")
    _check_count("n_steps", n_steps, least=0)
    if batch_size is not None:
        _check_count("batch_size", batch_size, least=1)


def _check_count(name: str, count: Any, least: int) -> None:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {count!r}")
    if int(count) < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
