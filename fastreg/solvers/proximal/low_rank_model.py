"""A quadratic model of the loss whose Hessian is a diagonal with L-BFGS's corrections.

In units where the diagonal is 1, that Hessian is `scale * I - V^T N^-1 V`, and V holds the recent
steps and changes of gradient. Given the few numbers `-N^-1 V step`, each coordinate's minimum is a
closed form, so Newton's method runs on those numbers alone.
"""

import numpy as np
from scipy.linalg.blas import ddot
from scipy.linalg.lapack import dgesv

from fastreg.data.rows import Array

from ._separable import shrink

N_PAIRS = 8
MAX_ROUNDS = 8
# The model is rough, so the search ends once a round could add only this share of the decrease.
ENOUGH = 0.02
FLATTEST = 1 - 1e-5  # the share of the diagonal's curvature that corrections may take away


class LowRankModel:
    smallest_pivot = 0.0  # unknown

    def __init__(self, diagonal: Array, unit: float) -> None:
        """`unit` is about the objective's value: in it, float32 has the range for V."""
        self.unit, self.roots = unit, np.sqrt(diagonal / unit)
        self.vectors = np.empty((2 * N_PAIRS, len(diagonal)), np.float32)  # a step, then its change
        self.products = np.zeros((2 * N_PAIRS, 2 * N_PAIRS))
        self.n_updates, self.scale = 0, 1.0

    def update(self, step: Array, change: Array) -> None:
        step, change = step * self.roots, change / (self.roots * self.unit)
        length, curvature = np.sqrt(ddot(step, step)), ddot(step, change)
        if not 0 < 1e-12 * length**2 < curvature < 1e12 * length**2:
            return
        row, self.n_updates = 2 * (self.n_updates % N_PAIRS), self.n_updates + 1
        vectors = self.vectors[: 2 * self.n_updates]
        for at, vector in enumerate((step, change), row):  # steps shrink, which would unbalance N
            np.multiply(vector, 1 / length, out=vectors[at], casting="same_kind")
        for at in (row, row + 1):
            self.products[at, : len(vectors)] = self.products[: len(vectors), at] = (
                vectors @ vectors[at]
            )
        self.scale = ddot(change, change) / curvature

    def inherit(self, earlier: "LowRankModel", places: Array) -> None:
        """Take its corrections. `places` gives each coordinate's place there, or -1."""
        n_pairs, is_shared = min(earlier.n_updates, N_PAIRS), places >= 0
        ratios = earlier.roots[places] / self.roots
        vectors = earlier.vectors[: 2 * n_pairs].take(places, axis=1)
        vectors[::2] *= (is_shared / ratios).astype(np.float32)
        vectors[1::2] *= (is_shared * ratios * (earlier.unit / self.unit)).astype(np.float32)
        products = vectors @ vectors.T
        if n_pairs and np.isfinite(products).all() and (products[::2, 1::2].diagonal() > 0).all():
            self.vectors[: 2 * n_pairs], self.products[: 2 * n_pairs, : 2 * n_pairs] = (
                vectors,
                products,
            )
            self.n_updates, last = earlier.n_updates, 2 * ((earlier.n_updates - 1) % N_PAIRS)
            self.scale = float(products[last + 1, last + 1] / products[last, last + 1])

    def minimise(
        self, terms: Array, point: Array, gradient: Array, value: float
    ) -> tuple[Array, float]:
        """Return the minimum, roughly, and the decrease to there from the objective's `value`."""
        vectors, unit = self.vectors[: 2 * self.n_updates], self.unit
        size, best, most = len(vectors), point, 0.0
        middle, products = self._middle(size), self.products[:size, :size]
        shares, correction = np.zeros(size), np.zeros(len(point), np.float32)
        step, give = out = np.empty((2, len(point)), np.float32)
        for n_rounds in range(MAX_ROUNDS):
            minimum, decrease = shrink(
                terms, point, gradient, self.roots, unit, self.scale, correction, out
            )
            if not size:
                return minimum, decrease
            along = (vectors @ step).astype(float)
            relief = ddot(along, dgesv(middle, along)[2])
            decrease += unit * relief / 2
            # Nearly parallel steps leave N with few digits, which shows as an absurd model.
            if most < decrease < value and relief < FLATTEST * self.scale * float(step @ step):
                best, most = minimum, decrease
            if n_rounds % 3 == 0:
                free = vectors * give
                jacobian = middle - free @ free.T
            change = dgesv(jacobian, middle @ shares + along)[2]
            if unit * (change @ products @ change) < 2 * ENOUGH * self.scale * most:
                break
            shares -= change
            correction = shares.astype(np.float32) @ vectors
        if most > 0:
            return best, most
        self.n_updates = 0  # without the corrections, the first round is exact
        return self.minimise(terms, point, gradient, value)

    def _middle(self, size: int) -> Array:
        products, ages = (
            self.products[:size, :size],
            (np.arange(size // 2) - self.n_updates) % N_PAIRS,
        )
        middle = products / self.scale
        later = middle[::2, 1::2] * (ages[:, None] > ages)
        middle[::2, 1::2], middle[1::2, ::2] = later, later.T
        middle[1::2, 1::2] = np.diag(-products[::2, 1::2].diagonal())
        return middle
