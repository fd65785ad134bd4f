"""Fit logistic and softmax models to scikit-learn's bundled data, and time them.

First gradient descent on the kernels, beside NumPy; then the estimator, beside scikit-learn's.
"""

import timeit
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import fastreg
from fastreg.descent import DescentResult
from fastreg.reference import vectorized

N_STEPS = 300


def milliseconds(run: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(run, number=1, repeat=3))


def objective(model: Any, X: NDArray[Any], y: NDArray[Any]) -> float:
    """What both libraries minimise, at C = 1."""
    return float(log_loss(y, model.predict_proba(X), normalize=False) + np.sum(model.coef_**2) / 2)


def compare_estimators(title: str, X: NDArray[Any], y: NDArray[Any]) -> None:
    """Default settings, on the columns as they come."""
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    ours, theirs = fastreg.LogisticRegression(), linear_model.LogisticRegression()
    fastreg_ms = milliseconds(lambda: ours.fit(X, y))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        sklearn_ms = milliseconds(lambda: theirs.fit(X, y))  # its objective shows where it stopped
    report(title, ours.score(X_test, y_test), fastreg_ms, "scikit-learn", sklearn_ms)
    print(
        f"{'':24} objective {objective(ours, X, y):.4f}, "
        f"where scikit-learn stops at {objective(theirs, X, y):.4f}"
    )


def split(X: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Hold out a quarter, and standardise: one learning rate must suit every column."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X_train)
    return scaler.transform(X_train), scaler.transform(X_test), y_train, y_test


def train(
    loss_grad: Callable[..., Any], X: NDArray[Any], y: NDArray[Any], w: NDArray[Any]
) -> tuple[DescentResult, float]:
    """The fit, and the milliseconds that the fastest of three runs took."""

    def run() -> DescentResult:
        return fastreg.gradient_descent(loss_grad, X, y, w, learning_rate=0.5, n_steps=N_STEPS)

    return run(), milliseconds(run)


def report(title: str, accuracy: float, fastreg_ms: float, peer: str, peer_ms: float) -> None:
    print(
        f"{title:24} held-out accuracy {accuracy:.1%}   fastreg {fastreg_ms:5.1f} ms   "
        f"{peer} {peer_ms:5.1f} ms   ({peer_ms / fastreg_ms:.1f}x)"
    )


def logistic_on_breast_cancer() -> None:
    X, X_test, y, y_test = split(*load_breast_cancer(return_X_y=True))
    start = np.zeros(X.shape[1])
    (w, b, _), fastreg_ms = train(fastreg.logistic_loss_grad, X, y, start)
    _, numpy_ms = train(vectorized.logistic_loss_grad, X, y, start)
    predicted = fastreg.logistic_proba(X_test, w, b) > 0.5
    report("logistic, breast cancer", np.mean(predicted == y_test), fastreg_ms, "NumPy", numpy_ms)


def softmax_on_digits() -> None:
    X, X_test, y, y_test = split(*load_digits(return_X_y=True))
    start = np.zeros((10, X.shape[1]))
    (W, b, _), fastreg_ms = train(fastreg.softmax_loss_grad, X, y, start)
    _, numpy_ms = train(vectorized.softmax_loss_grad, X, y, start)
    predicted = fastreg.softmax_proba(X_test, W, b).argmax(axis=1)
    report("softmax, digits", np.mean(predicted == y_test), fastreg_ms, "NumPy", numpy_ms)


if __name__ == "__main__":
    info = fastreg.info()
    print(f"fastreg {info['version']}, instruction set {info['isa']}, threads {info['n_threads']}")
    print(f"The kernels, in {N_STEPS} steps of gradient descent on standardised columns:")
    logistic_on_breast_cancer()
    softmax_on_digits()
    print("LogisticRegression, on default settings and raw columns:")
    compare_estimators("logistic, breast cancer", *load_breast_cancer(return_X_y=True))
    compare_estimators("softmax, digits", *load_digits(return_X_y=True))
