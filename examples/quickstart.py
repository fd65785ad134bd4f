"""Train a logistic and a softmax model on scikit-learn's bundled data, and time them."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import fastreg
from fastreg.descent import DescentResult
from fastreg.reference import vectorized

N_STEPS = 300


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

    return run(), 1000 * min(timeit.repeat(run, number=1, repeat=3))


def report(title: str, accuracy: float, fastreg_ms: float, numpy_ms: float) -> None:
    print(
        f"{title:24} held-out accuracy {accuracy:.1%}   fastreg {fastreg_ms:5.1f} ms   "
        f"NumPy {numpy_ms:5.1f} ms   ({numpy_ms / fastreg_ms:.1f}x)"
    )


def logistic_on_breast_cancer() -> None:
    X, X_test, y, y_test = split(*load_breast_cancer(return_X_y=True))
    start = np.zeros(X.shape[1])
    (w, b, _), fastreg_ms = train(fastreg.logistic_loss_grad, X, y, start)
    _, numpy_ms = train(vectorized.logistic_loss_grad, X, y, start)
    predicted = fastreg.logistic_proba(X_test, w, b) > 0.5
    report("logistic, breast cancer", np.mean(predicted == y_test), fastreg_ms, numpy_ms)


def softmax_on_digits() -> None:
    X, X_test, y, y_test = split(*load_digits(return_X_y=True))
    start = np.zeros((10, X.shape[1]))
    (W, b, _), fastreg_ms = train(fastreg.softmax_loss_grad, X, y, start)
    _, numpy_ms = train(vectorized.softmax_loss_grad, X, y, start)
    predicted = fastreg.softmax_proba(X_test, W, b).argmax(axis=1)
    report("softmax, digits", np.mean(predicted == y_test), fastreg_ms, numpy_ms)


if __name__ == "__main__":
    info = fastreg.info()
    print(f"fastreg {info['version']}, instruction set {info['isa']}, threads {info['n_threads']}")
    print(f"{N_STEPS} steps of gradient descent:")
    logistic_on_breast_cancer()
    softmax_on_digits()
