"""Fit L2-penalised softmax regression with SciPy, and check it against scikit-learn.

`jac=True` tells SciPy that one function returns the value and the gradient, as an `Objective` does.
"""

import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import fastreg

PENALTY = 1e-3


def main() -> None:
    pixels, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(pixels / 16, digits, stratify=digits, random_state=0)

    f = fastreg.Objective(X, y, "softmax", l2=PENALTY)  # mean cross entropy + PENALTY / 2 * |W|²
    fit = minimize(f, np.zeros(f.size), jac=True, hessp=f.hessp, method="trust-ncg", tol=1e-7)
    if not fit.success:
        raise SystemExit(f"Newton's method did not converge: {fit.message}")
    predicted = fastreg.softmax_proba(X_test, *f.unpack(fit.x)).argmax(axis=1)
    print(f"converged after {fit.nfev} gradients and {fit.nhev} Hessian products")
    print(f"held-out accuracy {np.mean(predicted == y_test):.1%}")

    peer = LogisticRegression(C=1 / (PENALTY * len(X)), solver="newton-cg", tol=1e-10).fit(X, y)
    peer_objective, _ = f(np.column_stack([peer.coef_, peer.intercept_]).ravel())
    print(f"objective {fit.fun:.9f} (scikit-learn: {peer_objective:.9f})")


if __name__ == "__main__":
    main()
