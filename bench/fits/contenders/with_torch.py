"""All tags at once by PyTorch's L-BFGS, with the gradient written out.

It starts from each tag's log odds, on centred columns. Each tag's coefficients are scaled by its
curvature there, or the rare tags would hold the others up.
"""

from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from bench.fits.contenders import MAX_ITER, Fitter, Rank, Solver
from bench.fits.task import Model, Task

COMPILES_ON_FIRST_USE = True  # Its optimisers import its compiler.
HISTORY = 10


def solvers(task: Task) -> list[Solver]:
    return [Solver("batched L-BFGS", 3e-3, Rank.FAVOURITE, threads_first=True)]


def prepare(task: Task, X: Any, y: Any) -> Fitter:
    X = torch.from_numpy(X.copy())
    y = torch.from_numpy(y.copy()).to(X.dtype)

    def fit(solver: str, tol: Any, n_threads: int) -> Model:
        torch.set_num_threads(n_threads)
        means, shares = X.mean(0), y.mean(0)
        centred, start = X - means, shares.logit()
        curvature = len(X) * shares * (1 - shares)
        scales = torch.empty(task.n_features + 1, task.n_outputs, dtype=X.dtype)
        scales[:-1] = (curvature * centred.square().mean() + task.strength).rsqrt()
        scales[-1] = curvature.rsqrt()
        scaled = torch.zeros_like(scales)

        def loss_and_gradient() -> float:
            weights = scales * scaled
            coef = weights[:-1]
            scores = torch.addmm(start + weights[-1], centred, coef)
            losses = binary_cross_entropy_with_logits(scores, y, reduction="none").sum(0)
            residuals = scores.sigmoid_().sub_(y)
            slopes = torch.addmm(coef, centred.T, residuals, beta=task.strength)
            scaled.grad = scales * torch.vstack([slopes, residuals.sum(0)])
            return float((losses + task.strength / 2 * coef.square().sum(0)).double().sum())

        limits = {"tolerance_grad": tol, "tolerance_change": 1e-12, "history_size": HISTORY}
        optimizer: Any = torch.optim.LBFGS(
            [scaled], max_iter=MAX_ITER, line_search_fn="strong_wolfe", **limits
        )
        optimizer.step(loss_and_gradient)
        weights = scales * scaled
        return Model(weights[:-1].T.numpy(), (start + weights[-1] - means @ weights[:-1]).numpy())

    return fit
