"""A quadratic model of the loss whose Hessian is a diagonal with L-BFGS's corrections.

In units where the diagonal is 1, that Hessian is `scale * I - V^T N^-1 V`, and V holds the recent
steps and changes of gradient. Given the few numbers `-N^-1 V step`, each coordinate's minimum is a
closed form, so Newton's method runs on those numbers alone.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.string cimport memset

from fastreg.kernels._native cimport FR_FLOAT32, fr_kernels
from fastreg.kernels._runtime cimport kernels_for
from fastreg.problem._arrays cimport doubles
from fastreg.problem._separable cimport Term, best_value, is_active, rise, terms_in

import numpy as np
from scipy.linalg.lapack import dgesv

from fastreg.kernels._reductions import sum_over_rows

cnp.import_array()

cdef enum:
    N_PAIRS = 8
    N_VECTORS = 2 * N_PAIRS
    MAX_ROUNDS = 8

# The model is rough, so the search ends once a round could add only this share of the decrease.
cdef double ENOUGH = 0.02
cdef double FLATTEST = 1 - 1e-5  # the share of the diagonal's curvature that corrections may take


@cython.final
cdef class LowRankModel:
    cdef double unit, scale
    cdef Py_ssize_t n, n_updates
    cdef const fr_kernels *kernels
    cdef cnp.ndarray roots, vectors  # a step, then its change
    cdef cnp.ndarray correction, step, response
    cdef double products[N_VECTORS][N_VECTORS]

    def __init__(self, diagonal, double unit):
        """`unit` is about the objective's value: in it, float32 has the range for V."""
        self.unit, self.scale, self.n = unit, 1, len(diagonal)
        self.roots, self.kernels = np.sqrt(diagonal / unit), kernels_for(FR_FLOAT32)
        self.vectors = np.empty((N_VECTORS, self.n), np.float32)
        self.correction, self.step, self.response = np.empty((3, self.n), np.float32)

    cdef inline float *vector(self, Py_ssize_t row) noexcept:
        return <float *>self.vectors.data + row * self.n

    cdef inline Py_ssize_t n_vectors(self) noexcept:
        return 2 * min(self.n_updates, <Py_ssize_t>N_PAIRS)

    cdef void take_products(self, Py_ssize_t row, Py_ssize_t n_others) noexcept:
        cdef Py_ssize_t other
        for other in range(n_others):
            self.products[row][other] = self.products[other][row] = self.kernels.dot(
                self.vector(row), self.vector(other), self.n
            )

    def update(self, cnp.ndarray step, cnp.ndarray change):
        cdef const double *s = doubles(step, self.n)
        cdef const double *y = doubles(change, self.n)
        cdef const double *root = doubles(self.roots, self.n)
        cdef double squared_length = 0, curvature = 0
        cdef Py_ssize_t j, row = 2 * (self.n_updates % N_PAIRS)
        for j in range(self.n):
            squared_length += (s[j] * root[j]) * (s[j] * root[j])
            curvature += s[j] * (y[j] / self.unit)
        if not 0 < 1e-12 * squared_length < curvature < 1e12 * squared_length:
            return
        cdef double factor = 1 / sqrt(squared_length)  # steps shrink, which would unbalance N
        cdef double of_change = factor / self.unit
        cdef float *pair = self.vector(row)
        for j in range(self.n):
            pair[j] = s[j] * root[j] * factor
        for j in range(self.n):
            pair[self.n + j] = y[j] / root[j] * of_change
        self.n_updates += 1
        self.take_products(row, self.n_vectors())
        self.take_products(row + 1, self.n_vectors())
        self.scale = self.products[row + 1][row + 1] * squared_length / curvature

    def inherit(self, LowRankModel earlier, places):
        """Take its corrections. `places` gives each coordinate's place there, or -1."""
        cdef Py_ssize_t row, size = earlier.n_vectors()
        is_shared, ratios = places >= 0, earlier.roots[places] / self.roots
        vectors = earlier.vectors[:size].take(places, axis=1, out=self.vectors[:size], mode="wrap")
        vectors[::2] *= (is_shared / ratios).astype(np.float32)
        vectors[1::2] *= (is_shared * ratios * (earlier.unit / self.unit)).astype(np.float32)
        for row in range(size):
            self.take_products(row, row + 1)
            if not (self.products[row][row] < 1e38 and self.products[row][row & -2] > 0):
                return
        if size:
            self.n_updates, row = earlier.n_updates, 2 * ((earlier.n_updates - 1) % N_PAIRS)
            self.scale = self.products[row + 1][row + 1] / self.products[row][row + 1]

    def minimise(self, cnp.ndarray terms, cnp.ndarray point, cnp.ndarray gradient, double value):
        """Return the minimum, roughly, and the decrease to there from the objective's `value`."""
        cdef Py_ssize_t k, n_rounds, size = self.n_vectors()
        cdef double decrease, relief, most = 0
        cdef void *step = self.step.data
        cdef cnp.ndarray along = np.empty(size)
        memset(self.correction.data, 0, self.n * sizeof(float))
        best, middle, shares = point, self.middle(), np.zeros(size)
        for n_rounds in range(MAX_ROUNDS):
            minimum = cnp.PyArray_SimpleNew(1, point.shape, cnp.NPY_DOUBLE)
            decrease = self.shrink(terms, point, gradient, minimum)
            if not size:
                return minimum, decrease
            for k in range(size):
                doubles(along, size)[k] = self.kernels.dot(self.vector(k), step, self.n)
            relief = along.dot(dgesv(middle, along)[2])
            decrease += self.unit * relief / 2
            # Nearly parallel steps leave N with few digits, which shows as an absurd model.
            if most < decrease < value:
                if relief < FLATTEST * self.scale * self.kernels.dot(step, step, self.n):
                    best, most = minimum, decrease
            if n_rounds % 3 == 0:
                jacobian = middle - self.free_products()
            change = dgesv(jacobian, middle.dot(shares) + along)[2]
            if self.unit * self.squared_length(change) < 2 * ENOUGH * self.scale * most:
                break
            shares -= change
            for k in range(size):
                self.kernels.add_scaled(
                    -doubles(change, size)[k], self.vector(k), self.correction.data, self.n
                )
        if most > 0:
            return best, most
        self.n_updates = 0  # without the corrections, the first round is exact
        return self.minimise(terms, point, gradient, value)

    cdef double shrink(self, terms, point, gradient, minimum) except? -1:
        """To the minimum for the diagonal alone, with the gradient changed by `correction`.

        Return the decrease without that change. `response` is how far each step yields to it.
        """
        cdef Py_ssize_t j, n = self.n
        cdef const Term *t = terms_in(terms, n)
        cdef const double *x = doubles(point, n)
        cdef const double *slope = doubles(gradient, n)
        cdef const double *root = doubles(self.roots, n)
        cdef const float *correction = <float *>self.correction.data
        cdef double *best = doubles(minimum, n)
        cdef float *step = <float *>self.step.data
        cdef float *response = <float *>self.response.data
        cdef double curvature, unit_root, decrease = 0, unit = self.unit, scale = self.scale
        for j in range(n):
            unit_root = unit * root[j]
            curvature = scale * unit_root * root[j]
            best[j] = best_value(&t[j], x[j], slope[j] + unit_root * correction[j], curvature)
        for j in range(n):
            curvature = scale * unit * root[j] * root[j]
            decrease -= rise(&t[j], x[j], best[j], slope[j] + curvature / 2 * (best[j] - x[j]))
            step[j] = root[j] * (best[j] - x[j])
            response[j] = is_active(&t[j], best[j])
            if t[j].l2:
                response[j] *= curvature / (curvature + t[j].l2)
        return decrease

    cdef object free_products(self):
        """V diag(response) V^T / scale."""
        cdef Py_ssize_t size = self.n_vectors()
        X, coef = self.vectors[:size].T, np.zeros((1, size), np.float32)
        rows = X, None, self.response, None
        grams = sum_over_rows("gram", "squared", *rows, coef, 0.0, None, 1, 1)[2]
        return grams[0, :size, :size] / (2 * self.scale)

    cdef double squared_length(self, shares) except? -1:
        """Of that combination of the vectors."""
        cdef Py_ssize_t k, other, size = self.n_vectors()
        cdef const double *share = doubles(shares, size)
        cdef double total = 0
        for k in range(size):
            for other in range(size):
                total += share[k] * self.products[k][other] * share[other]
        return total

    cdef cnp.ndarray middle(self):
        """N."""
        cdef Py_ssize_t k, other, size = self.n_vectors()
        cdef Py_ssize_t shift = N_VECTORS - 2 * self.n_updates % N_VECTORS  # from row to age
        cdef cnp.ndarray result = np.zeros((size, size))
        cdef double *N = doubles(result, size * size)
        for k in range(0, size, 2):
            N[(k + 1) * size + k + 1] = -self.products[k][k + 1]
            for other in range(0, size, 2):
                N[k * size + other] = self.products[k][other] / self.scale
                if (k + shift) % N_VECTORS > (other + shift) % N_VECTORS:  # a later step
                    N[k * size + other + 1] = self.products[k][other + 1] / self.scale
                    N[(other + 1) * size + k] = N[k * size + other + 1]
        return result
