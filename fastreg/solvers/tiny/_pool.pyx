"""Copies of the columns that are likeliest to be used, with a quadratic model on the first of them.

Those are the working set. Its Hessian and Cholesky factor are grown and shrunk with it.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs
from libc.string cimport memcpy, memset

from fastreg.kernels._native cimport FR_COL_MAJOR, FR_FLOAT64, fr_lines
from fastreg.kernels._runtime cimport kernels_for
from fastreg.problem._arrays cimport doubles
from fastreg.problem._separable cimport clip, least_slope, rise, terms_in

import numpy as np

from ..factor import JITTER

cnp.import_array()

cdef enum:
    HESSIAN_ROWS = 6  # at a time
    FEWEST_ENTRANTS = 24  # at a time; or as many as the working set has

# A column joins the working set if its slope is this share of its penalty, and leaves below that.
cdef double NEAR = 0.98, FAR = 0.93
cdef double DIAGONAL = 1 + JITTER[np.float64]


cdef cnp.ndarray aligned_lines(Py_ssize_t n_lines, Py_ssize_t stride):
    cdef cnp.ndarray cells = np.empty(n_lines * stride + LINE)
    first = -<size_t>cells.data // sizeof(double) % LINE
    return cells[first : first + n_lines * stride].reshape(n_lines, stride)


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept:
    """To an odd number of cache lines, so that lines do not evict each other."""
    return ((n + LINE - 1) // LINE | 1) * LINE


cdef inline double entering(const Term *unit, double slope) noexcept nogil:
    """The strength below which a coefficient leaves 0. Its bounds are 0 or infinite."""
    return fabs(clip(-slope, unit.lower, unit.upper)) / unit.l1 if slope == slope else INFINITY


cdef class Pool:
    def __init__(self, table, Py_ssize_t n_samples, Py_ssize_t capacity, Py_ssize_t most_working):
        """`table` has each parameter's term. The last is the intercept, which is added at once."""
        self.table, self.n_samples, self.arrays = table, n_samples, []
        self.kernels, self.stride = kernels_for(FR_FLOAT64), padded(n_samples)
        self.lines = aligned_lines(capacity, self.stride)
        self.X = doubles(self.lines, capacity * self.stride)
        self.block.X[<int>FR_COL_MAJOR] = fr_lines(self.X, self.stride)
        self.block.X_type, self.block.n_samples = FR_FLOAT64, n_samples
        self.columns = <Column *>self.held(capacity * sizeof(Column) // sizeof(double))
        self.terms = <Term *>self.held(capacity * sizeof(Term) // sizeof(double))
        self.x, self.slopes = <double *>self.held(capacity), <double *>self.held(capacity)
        self.target, self.spare = <double *>self.held(capacity), <double *>self.held(capacity)
        self.curvatures = <double *>self.held(self.stride)
        self.scaled = <double *>self.held(HESSIAN_ROWS * self.stride)
        self.model = DenseModel(aligned_lines(padded(most_working), padded(most_working)))
        self.model.resize(0)
        self.add(np.array([len(table) - 1]), np.zeros(len(table)))[:] = 1
        self.n_working = 1

    cdef void *held(self, Py_ssize_t size) except NULL:
        self.arrays.append(aligned_lines(1, size))
        return doubles(self.arrays[-1], size)

    def add(self, const Py_ssize_t[::1] indices, const double[::1] slopes):
        """Return a line for each column, to be filled. The slopes are those of all parameters."""
        cdef const Term *units = terms_in(self.table, self.table.shape[0])
        cdef Py_ssize_t k, index, first = self.size
        cdef Column *c
        assert first + len(indices) <= len(self.lines)
        for k in range(indices.shape[0]):
            index = indices[k]
            c = &self.columns[self.size]
            c.unit, c.index, c.last_x, c.last_slope = units[index], index, 0, slopes[index]
            self.x[self.size], self.slopes[self.size] = 0, slopes[index]
            self.size += 1
        return self.lines[first : self.size, : self.n_samples]

    def keep(self, const unsigned char[::1] is_kept):
        """Only the working set, and the parameters that are marked. Return a mask of the pool."""
        cdef Py_ssize_t j
        is_pooled = np.zeros(len(is_kept), bool)
        cdef unsigned char[::1] marks = is_pooled
        for j in range(self.size - 1, -1, -1):
            if j < self.n_working or is_kept[self.columns[j].index]:
                marks[self.columns[j].index] = True
            else:
                self.size -= 1
                self.swap(j, self.size)
        return is_pooled

    def see(self, cnp.ndarray slopes, const unsigned char[::1] is_pooled, cnp.ndarray out):
        """Write the strength at which each column enters; return the largest outside the pool."""
        cdef Py_ssize_t j, n = is_pooled.shape[0] - 1
        cdef const Term *units = terms_in(self.table, n + 1)
        cdef const double *slope = doubles(slopes, n)
        cdef double *strengths = doubles(out, n)
        cdef double largest = 0
        for j in range(n):
            strengths[j] = entering(&units[j], slope[j])
            if strengths[j] > largest and not is_pooled[j]:
                largest = strengths[j]
        return largest

    def move_to(self, const double[::1] theta):
        """All of its columns must be in the pool."""
        cdef Py_ssize_t j
        for j in range(self.size):
            self.x[j] = theta[self.columns[j].index]
            if self.x[j] and j >= self.n_working:
                self.swap(j, self.n_working)
                self.n_working += 1

    cdef void swap(self, Py_ssize_t j, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t n_bytes = self.n_samples * sizeof(double)
        if j != k:
            self.columns[j], self.columns[k] = self.columns[k], self.columns[j]
            self.x[j], self.x[k] = self.x[k], self.x[j]
            self.slopes[j], self.slopes[k] = self.slopes[k], self.slopes[j]
            memcpy(self.scaled, self.X + j * self.stride, n_bytes)
            memcpy(self.X + j * self.stride, self.X + k * self.stride, n_bytes)
            memcpy(self.X + k * self.stride, self.scaled, n_bytes)

    cdef void extrapolate(self, double of_slopes, double of_x) noexcept nogil:
        """Go on by these multiples of the path's last step, but not through 0."""
        cdef Py_ssize_t j
        cdef double x, ahead, slope
        cdef Column *c
        for j in range(self.size):
            c, x, slope = &self.columns[j], self.x[j], self.slopes[j]
            self.slopes[j] += of_slopes * (slope - c.last_slope)
            if x:
                ahead = x + of_x * (x - c.last_x)
                self.x[j] = ahead if ahead * x > 0 or not j else 0
            c.last_x, c.last_slope = x, slope

    cdef Py_ssize_t review(self) noexcept nogil:
        """Choose the working set by the slopes. Return how many outside it should move."""
        cdef Py_ssize_t j, k, best, n_near = 0, n_violated = 0
        cdef double l1
        cdef Term *unit
        for j in range(self.model.n - 1, 0, -1):
            l1 = self.strength * self.columns[j].unit.l1
            if not self.x[j] and fabs(self.slopes[j]) < FAR * l1:
                self.model.drop(j)
                self.n_working -= 1
                self.swap(j, self.model.n)
                self.swap(self.model.n, self.n_working)
        cdef Py_ssize_t *near = <Py_ssize_t *>self.target
        for j in range(self.n_working, self.size):
            unit = &self.columns[j].unit
            if not fabs(self.slopes[j]) <= NEAR * self.strength * unit.l1:
                near[n_near], self.spare[n_near] = j, entering(unit, self.slopes[j])
                n_violated += self.spare[n_near] > self.strength
                n_near += self.spare[n_near] > 0
        cdef Py_ssize_t most = max(FEWEST_ENTRANTS, self.n_working)
        most = min(most, self.model.stride - self.n_working)
        for _ in range(most if most < n_near else 0):
            best = 0
            for k in range(n_near):
                best = k if self.spare[k] > self.spare[best] else best
            self.spare[best] = -1
        for k in range(n_near):
            if self.spare[k] < 0 or n_near <= most:
                self.swap(near[k], self.n_working)
                self.n_working += 1
        for j in range(self.n_working):
            self.terms[j] = self.columns[j].unit
            self.terms[j].l1 *= self.strength
            self.terms[j].l2 *= self.strength
        return n_violated

    cdef void product(self, double *coef, double *scores) noexcept nogil:
        """Of the working set."""
        cdef double zero = 0
        self.block.n_features, self.block.n_outputs = self.n_working, 1
        self.block.coef.data, self.block.intercept, self.block.scores.data = coef, &zero, scores
        self.kernels.forward[<int>FR_COL_MAJOR](&self.block)

    cdef void transposed_product(
        self, double *lines, Py_ssize_t n_lines, Py_ssize_t n_columns, double *out
    ) noexcept nogil:
        """Of the first columns. The lines of `out` are as far apart as the Hessian's."""
        cdef Py_ssize_t k
        for k in range(n_lines):
            memset(out + k * self.model.stride, 0, n_columns * sizeof(double))
        self.block.n_features, self.block.n_outputs = n_columns, n_lines
        self.block.scores = fr_lines(lines, self.stride)
        self.block.gradient = fr_lines(out, self.model.stride)
        self.kernels.backward[<int>FR_COL_MAJOR](&self.block)

    cdef bint extend_hessian(self) noexcept nogil:
        """To the whole working set. False if that is too large, or a column has no curvature."""
        cdef Py_ssize_t i, j, first, end, side = self.model.stride, n = self.n_samples
        cdef double *H = self.model.H
        cdef double *column
        cdef double *scaled
        if self.n_working > side:
            return False
        while self.model.n < self.n_working:
            first, end = self.model.n, min(self.model.n + HESSIAN_ROWS, self.n_working)
            for j in range(first, end):
                column, scaled = self.X + j * self.stride, self.scaled + (j - first) * self.stride
                for i in range(n):
                    scaled[i] = column[i] * self.curvatures[i]
            self.transposed_product(self.scaled, end - first, end, H + first * side)
            for i in range(end):
                for j in range(max(first, i + 1), end):
                    H[i * side + j] = H[j * side + i]
            for j in range(first, end):
                H[j * side + j] *= DIAGONAL
                if not 0 < H[j * side + j] < INFINITY:
                    return False
            self.model.resize(end)
        return True

    cdef double minimise(self, double negligible) except? -1 nogil:
        """Set `target` to the model's minimum, and return the decrease; NaN if it was not found."""
        cdef Py_ssize_t j, n = self.n_working, n_changing = 0
        cdef double decrease = 0, slope
        if not self.extend_hessian():
            return NAN
        memcpy(self.target, self.x, n * sizeof(double))
        memcpy(self.model.slope, self.slopes, n * sizeof(double))
        self.model.x, self.model.terms = self.target, self.terms
        for j in range(n):
            n_changing += not self.x[j] and least_slope(&self.terms[j], 0, self.slopes[j]) != 0
        if n_changing > FEWEST_ENTRANTS:  # sweeps sort them out for less than the factor would
            self.model.search(negligible, True)
        elif not self.model.settle(negligible, -INFINITY, True):
            return NAN
        for j in range(n):
            slope = (self.slopes[j] + self.model.slope[j]) / 2
            decrease -= rise(&self.terms[j], self.x[j], self.target[j], slope)
        return decrease
