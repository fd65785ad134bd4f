"""Fit L2-penalised softmax regression with SciPy's L-BFGS, and check it against scikit-learn.

`jac=True` tells SciPy that one function returns the value and the gradient, as a kernel does.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import fastreg

Array = NDArray[np.float64]
N_CLASSES = 10
PENALTY = 1e-3


def unpack(parameters: Array) -> tuple[Array, Array]:
    """W and b, as views of the one flat vector that SciPy works on."""
    return parameters[:-N_CLASSES].reshape(N_CLASSES, -1), parameters[-N_CLASSES:]


def pack(W: Array, b: Array) -> Array:
    return np.concatenate([W.ravel(), b])


def objective(parameters: Array, X: Array, y: NDArray[np.int64]) -> tuple[float, Array]:
    """Mean cross entropy + PENALTY / 2 * |W|², and its gradient."""
    W, b = unpack(parameters)
    loss, dW, db = fastreg.softmax_loss_grad(X, y, W, b)
    return loss + PENALTY / 2 * np.sum(W**2), pack(dW + PENALTY * W, db)


def main() -> None:
    pixels, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(pixels / 16, digits, stratify=digits, random_state=0)

    start = np.zeros(N_CLASSES * (X.shape[1] + 1))
    fit = minimize(objective, start, args=(X, y), jac=True, method="L-BFGS-B", tol=1e-12)
    if not fit.success:
        raise SystemExit(f"L-BFGS did not converge: {fit.message}")
    predicted = fastreg.softmax_proba(X_test, *unpack(fit.x)).argmax(axis=1)
    print(f"L-BFGS converged after {fit.nfev} kernel calls")
    print(f"held-out accuracy {np.mean(predicted == y_test):.1%}")

    weights = np.full(len(X), 1 / (PENALTY * len(X)))  # which give it the same objective
    peer = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y, weights)
    peer_objective, _ = objective(pack(peer.coef_, peer.intercept_), X, y)
    print(f"objective {fit.fun:.9f} (scikit-learn: {peer_objective:.9f})")


if __name__ == "__main__":
    main()
