"""Bayesian logistic regression by Hamiltonian Monte Carlo, with 64 chains in each read of X.

The energy is minus the log posterior: the summed loss, plus an L2 penalty for a normal prior on the
coefficients. The intercept's prior is flat.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import fastreg

Array = NDArray[np.float64]
PRIOR_VARIANCE = 1.0
N_CHAINS, N_WARM_UP, N_DRAWS = 64, 50, 150
N_LEAPFROG_STEPS, STEP_SIZE = 6, 0.3


def sample(energy: fastreg.Objective, rng: np.random.Generator) -> tuple[Array, float]:
    """Draws of shape (N_DRAWS, N_CHAINS, energy.size), and the share of proposals accepted."""
    start = np.zeros(energy.size)
    mode = minimize(energy, start, jac=True, hessp=energy.hessp, method="trust-ncg").x
    # With the Hessian at the mode as the mass matrix, one step size suits all directions.
    root = np.linalg.cholesky(np.linalg.inv(energy.hessian(mode)))

    theta = mode + 2 * rng.standard_normal((N_CHAINS, energy.size)) @ root.T
    potential, gradient = energy(theta)
    draws, acceptances = [], []
    for _ in range(N_WARM_UP + N_DRAWS):
        momentum = rng.standard_normal(theta.shape)
        before = potential + (momentum**2).sum(axis=1) / 2
        step = STEP_SIZE * rng.uniform(0.2, 1.5, (N_CHAINS, 1))  # a fixed one can resonate
        proposal, new_gradient = theta, gradient
        for _ in range(N_LEAPFROG_STEPS):
            momentum -= step / 2 * new_gradient @ root
            proposal = proposal + step * momentum @ root.T
            new_potential, new_gradient = energy(proposal)  # all chains at once
            momentum -= step / 2 * new_gradient @ root
        after = new_potential + (momentum**2).sum(axis=1) / 2

        accepted = rng.exponential(size=N_CHAINS) > after - before
        theta = np.where(accepted[:, None], proposal, theta)
        gradient = np.where(accepted[:, None], new_gradient, gradient)
        potential = np.where(accepted, new_potential, potential)
        draws.append(theta)
        acceptances.append(accepted)
    return np.array(draws[N_WARM_UP:]), float(np.mean(acceptances[N_WARM_UP:]))


def r_hat(draws: Array) -> Array:
    """Gelman and Rubin's statistic for each parameter. It nears 1 as the chains come to agree."""
    within, between = draws.var(axis=0, ddof=1).mean(axis=0), draws.mean(axis=0).var(axis=0, ddof=1)
    return np.asarray(np.sqrt(1 - 1 / len(draws) + between / within))


def main() -> None:
    features, benign = load_breast_cancer(return_X_y=True)
    X, X_test, y, y_test = train_test_split(features, benign, stratify=benign, random_state=0)
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)

    energy = fastreg.Objective(X, y, "logistic", l2=1 / PRIOR_VARIANCE, reduction="sum")
    draws, acceptance = sample(energy, np.random.default_rng(0))
    print(f"{N_CHAINS} chains of {N_DRAWS} draws, acceptance rate {acceptance:.0%}")
    print(f"largest R-hat {r_hat(draws).max():.3f}")

    # Each draw is one output, so this too reads X once.
    W, b = energy.unpack(draws.reshape(-1, energy.size))
    proba = fastreg.logistic_proba(X_test, W, b)
    low, high = np.quantile(proba, [0.05, 0.95], axis=1)
    print(f"held-out accuracy {np.mean((proba.mean(axis=1) > 0.5) == y_test):.1%}")
    print(f"{np.sum((low < 0.5) & (high > 0.5))} of {len(low)} have 0.5 in their 90% interval")


if __name__ == "__main__":
    main()
