"""A quadratic model of the loss whose Hessian is a diagonal with L-BFGS's corrections.

In units where the diagonal is 1, that Hessian is `scale * I - V^T N^-1 V`, and V holds the recent
steps and changes of gradient. Given the few numbers `-N^-1 V step`, each coordinate's minimum is a
closed form, so Newton's method runs on those numbers alone.
"""

import numpy as np
from scipy.linalg.blas import ddot
from scipy.linalg.lapack import dgesv

from fastreg.data.rows import Array

from ._separable import linear_rise, shrink

N_PAIRS = 8
MAX_ROUNDS = 8
# The model is rough, so a round that adds less than this share of the decrease is the last.
ENOUGH = 0.02


class LowRankModel:
    smallest_pivot = 0.0  # unknown

    def __init__(self, diagonal: Array) -> None:
        self.diagonal, self.roots = diagonal, np.sqrt(diagonal)
        self.vectors = np.empty((2 * N_PAIRS, len(diagonal)))  # a step, then its change
        self.products = np.zeros((2 * N_PAIRS, 2 * N_PAIRS))
        self.ages = np.zeros(N_PAIRS)
        self.n_updates, self.scale, self.multiply_adds = 0, 1.0, 0.0

    def update(self, step: Array, change: Array) -> None:
        if not ddot(step, change) > 0:
            return
        slot = self.n_updates % N_PAIRS
        self.ages[slot] = self.n_updates = self.n_updates + 1
        pair, size = slice(2 * slot, 2 * slot + 2), 2 * min(self.n_updates, N_PAIRS)
        step = step * self.roots
        unit = 1 / np.sqrt(ddot(step, step))  # steps shrink fast, which would unbalance N
        np.multiply(step, unit, out=self.vectors[2 * slot])
        np.divide(change * unit, self.roots, out=self.vectors[2 * slot + 1])
        products = self.vectors[pair] @ self.vectors[:size].T
        self.products[pair, :size], self.products[:size, pair] = products, products.T
        self.scale = products[1, 2 * slot + 1] / products[0, 2 * slot + 1]

    def pairs(self) -> list[tuple[Array, Array]]:
        """Oldest first."""
        slots = np.argsort(self.ages[: min(self.n_updates, N_PAIRS)])
        return [
            (self.vectors[2 * i] / self.roots, self.vectors[2 * i + 1] * self.roots) for i in slots
        ]

    def minimise(
        self, terms: Array, point: Array, gradient: Array, guess: Array, negligible: float
    ) -> tuple[Array, float]:
        diagonal, vectors = self.scale * self.diagonal, self.vectors[: 2 * self.n_updates]
        middle = self._middle(len(vectors))
        shares, slopes, best, most = np.zeros(len(vectors)), gradient, point, 0.0
        for n_rounds in range(MAX_ROUNDS):
            minimum, derivative = shrink(terms, point, slopes, diagonal)
            step = (minimum - point) * self.roots
            decrease = -linear_rise(terms, point, minimum, gradient)
            decrease -= self.scale / 2 * ddot(step, step)
            if not len(vectors):
                return minimum, decrease
            along = vectors @ step
            decrease += ddot(along, dgesv(middle, along)[2]) / 2
            self.multiply_adds += 4 * vectors.size
            if decrease > most:
                best, most, gain = minimum, decrease, decrease - most
                if n_rounds and gain < ENOUGH * most:
                    break
            elif n_rounds > 1 and decrease > (1 - ENOUGH) * most:
                break
            if n_rounds % 3 == 0:
                jacobian = middle - (vectors * (derivative * self.diagonal)) @ vectors.T
            shares = shares - dgesv(jacobian, middle @ shares + along)[2]
            slopes = gradient + (shares @ vectors) * self.roots
        if most > 0:
            return best, most
        self.n_updates = 0  # without the corrections, the first round is exact
        return self.minimise(terms, point, gradient, guess, negligible)

    def _middle(self, size: int) -> Array:
        products, ages = self.products[:size, :size], self.ages[: size // 2]
        middle = products / self.scale
        later = middle[::2, 1::2] * (ages[:, None] > ages)
        middle[::2, 1::2], middle[1::2, ::2] = later, later.T
        middle[1::2, 1::2] = np.diag(-products[::2, 1::2].diagonal())
        return middle
