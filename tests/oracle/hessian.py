"""The objective's Hessian at a point: its products, and a factor of a block of it."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, qr, solve_triangular
from scipy.linalg.lapack import dpstrf

from .problem import EPS

# Smaller squared pivots are not taken from a Gram matrix, which has half the columns' digits.
GRAM_PIVOT = 1e-8
# A combination of columns is 0 if it is within so many roundings of their spreads, or their means.
SPREAD_ROUNDINGS, MEAN_ROUNDINGS = 32, 4
LARGEST_BLOCK, MOST_CELLS = 5000, 20_000_000


class TooLarge(Exception):
    pass


class Hessian:
    def __init__(self, design, loss, l2):
        self.design, self.loss, self.l2 = design, loss, l2

    def times(self, step):
        change = self.loss.hessian_times(self.design.times(step))
        return self.design.transposed_times(change) + self.l2 * step

    @cached_property
    def row_curvatures(self):
        return np.array([self.loss.curvature(k, k) for k in range(len(self.l2))])

    @cached_property
    def diagonal(self):
        return self.design.squares.transposed_times(self.row_curvatures) + self.l2

    def matrix(self, is_in):
        """Of those parameters, in the order of `theta[is_in]`."""
        columns, ends = [np.flatnonzero(row) for row in is_in], np.cumsum(is_in.sum(axis=1))
        places = [slice(end - len(own), end) for own, end in zip(columns, ends, strict=True)]
        matrix = np.diag(self.l2[is_in])
        outputs = np.flatnonzero(is_in.any(axis=1))
        for k in outputs:
            for other in outputs[outputs <= k]:
                if (weight := self.loss.curvature(k, other)) is not None:
                    gram = self.design.gram(weight, columns[k], columns[other])
                    matrix[places[k], places[other]] += gram
                    if other != k:
                        matrix[places[other], places[k]] = gram.T
        return matrix


class Factor:
    """Of a block. Pivoted Cholesky takes the columns that a Gram matrix resolves. What the others
    add to those is computed from X itself, and factorised by QR. That gives two sets of directions,
    a row each: the `weak` ones, of curvature 1, and the `flat` ones, which no row of X feels."""

    def __init__(self, hessian, is_in):
        self.hessian, self.is_in, size = hessian, is_in, np.count_nonzero(is_in)
        if size > LARGEST_BLOCK:
            raise TooLarge(f"{size} parameters would need one factor")
        matrix = hessian.matrix(is_in)
        self.scales = np.sqrt(np.where(matrix.diagonal() > 1e-290, matrix.diagonal(), 1))
        scaled = matrix / self.scales / self.scales[:, None]
        triangle, order, rank = np.zeros((0, 0)), np.arange(size) + 1, 0
        if size and scaled.diagonal().max() > GRAM_PIVOT:
            triangle, order, rank, _ = dpstrf(scaled.T, GRAM_PIVOT, overwrite_a=True)
        self.triangle = np.asfortranarray(triangle[:rank, :rank])
        self.strong, rest = np.split(order - 1, [rank])
        self.weak = self.flat = np.zeros((0, size))
        self.is_left_out, self.is_trusted = np.zeros(size, bool), True
        if len(rest) * (hessian.row_curvatures.size + is_in.size) > MOST_CELLS:
            raise TooLarge(f"{len(rest)} parameters are collinear, or nearly")
        if len(rest):
            self._resolve(rest, matrix[rest])

    def expand(self, of_block):
        whole = np.zeros((*of_block.shape[:-1], *self.is_in.shape))
        whole[..., self.is_in] = of_block
        return whole

    def solve(self, gradient):
        """For the block's entries. Parameters that are left out stay at 0."""
        return self._solve_strong(gradient) + self.weak @ gradient @ self.weak

    def _solve_strong(self, gradients):
        steps, scales = np.zeros_like(gradients), self.scales[self.strong]
        scaled = (gradients[..., self.strong] / scales).T
        steps[..., self.strong] = cho_solve((self.triangle, False), scaled, False, False).T / scales
        return steps

    def _resolve(self, rest, their_rows):
        hessian, is_in = self.hessian, self.is_in
        directions = -self._solve_strong(their_rows)
        directions[np.arange(len(rest)), rest] = 1
        for _ in range(2):
            directions -= self._solve_strong(hessian.times(self.expand(directions))[:, is_in])
        means = np.sqrt(hessian.row_curvatures.sum(axis=1))[:, None] * abs(hessian.design.centre)
        rounding = EPS * (SPREAD_ROUNDINGS * self.scales + MEAN_ROUNDINGS * means[is_in])
        directions /= np.linalg.norm(directions * rounding, axis=1, keepdims=True)
        images = hessian.loss.hessian_root_times(hessian.design.times(self.expand(directions)))
        images = np.hstack([images.reshape(len(rest), -1), np.sqrt(hessian.l2[is_in]) * directions])
        (_, _), triangle, order = qr(images.T, mode="raw", pivoting=True, check_finite=False)
        rank = np.count_nonzero(abs(triangle.diagonal()) > 1)
        kept, dropped = np.split(directions[order], [rank])
        self.weak = solve_triangular(triangle[:rank, :rank], kept, trans="T")
        self.flat = dropped - triangle[:rank, rank:].T @ self.weak
        self.is_left_out[rest[order[rank:]]] = True
        self.is_trusted = not len(self.flat) or self._is_flat_in_every_row()

    def _is_flat_in_every_row(self):
        """One row of huge values makes all columns look alike, though they differ in the others."""
        design, shares = self.hessian.design, abs(self.flat) * self.scales
        steps = self.expand(self.flat * (shares > 1e-10 * shares.max(axis=1, keepdims=True)))
        terms = design.sizes.times(abs(steps)) + (abs(steps) @ design.sizes.centre)[..., None]
        felt = abs(self.hessian.loss.felt(design.times(steps)))
        return bool((felt <= 1e-5 * terms.sum(axis=1, keepdims=True)).all())
