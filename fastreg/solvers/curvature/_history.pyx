"""L-BFGS's pairs of steps S and changes of slope Y, in the compact form of the two-loop recursion.

With R the upper triangle of S Y^T, oldest first, and D its diagonal:

    a = R^-1 S q,    r = H0 (q - Y^T a),    H q = r + S^T R^-T (D a - Y r)

Each product is one sweep over the pairs, in pieces that stay in cache, and on the pool's threads.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastreg.kernels._feed cimport divide_up
from fastreg.kernels._native cimport FR_FLOAT32, FR_FLOAT64, c_bool, fr_job, fr_kernels
from fastreg.kernels._runtime cimport count_threads, kernels_for, run
from fastreg.problem._arrays cimport doubles

import numpy as np

cnp.import_array()

cdef enum:
    MOST_PAIRS = 25
    PIECE = 2048
    PIECES = 4  # in a chunk
    BYTES_PER_NANOSECOND = 30


cdef struct Sweep:
    const fr_kernels *kernels
    int64_t size, n_pairs
    const char *lines  # S or Y
    double *vector
    const char *second  # NULL, or a stored line whose products are wanted too
    double *numbers  # the factors of the lines; or for each chunk, room for both sets of products


cdef c_bool multiply_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef const Sweep *s = <Sweep *>context
    cdef double piece[PIECE]
    cdef double *products = s.numbers + 2 * MOST_PAIRS * chunk
    cdef int64_t place, at, n, k, real_size = s.kernels.real_size
    cdef const char *line
    memset(products, 0, 2 * MOST_PAIRS * sizeof(double))
    for place in range(chunk * PIECES, min((chunk + 1) * PIECES, divide_up(s.size, PIECE))):
        at = place * PIECE
        n = min(<int64_t>PIECE, s.size - at)
        s.kernels.scale(s.vector + at, 1, piece, n)
        for k in range(s.n_pairs):
            line = s.lines + (k * s.size + at) * real_size
            products[k] += s.kernels.dot(line, piece, n)
            if s.second != NULL:
                products[MOST_PAIRS + k] += s.kernels.dot(line, s.second + at * real_size, n)
    return True


cdef c_bool combine_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef const Sweep *s = <Sweep *>context
    cdef double piece[PIECE]
    cdef int64_t place, at, n, k, real_size = s.kernels.real_size
    for place in range(chunk * PIECES, min((chunk + 1) * PIECES, divide_up(s.size, PIECE))):
        at = place * PIECE
        n = min(<int64_t>PIECE, s.size - at)
        memset(piece, 0, n * real_size)
        for k in range(s.n_pairs):
            s.kernels.add_scaled(s.numbers[k], s.lines + (k * s.size + at) * real_size, piece, n)
        s.kernels.fold(piece, s.vector + at, n, True)
    return True


@cython.final
cdef class History:
    """The pairs lie in a ring, and are scaled to a product of 1 as they come."""

    cdef readonly Py_ssize_t n_pairs
    cdef readonly bint is_float32
    cdef readonly tuple last  # change of slope, as it came, and its product with its step; or None
    cdef Py_ssize_t capacity, newest, n_chunks
    cdef bint has_stale_column  # of R: the newest pair's
    cdef cnp.ndarray steps, changes, partial
    cdef object n_threads
    cdef Sweep sweep
    cdef double R[MOST_PAIRS][MOST_PAIRS]
    cdef double shares[MOST_PAIRS]

    def __init__(self, Py_ssize_t size, Py_ssize_t capacity, bint is_float32, n_threads):
        self.capacity, self.newest = min(capacity, <Py_ssize_t>MOST_PAIRS), -1
        self.is_float32, self.n_threads = is_float32, n_threads
        self.sweep.kernels = kernels_for(FR_FLOAT32 if is_float32 else FR_FLOAT64)
        self.sweep.size, self.n_chunks = size, divide_up(size, PIECES * PIECE)

    def add(self, cnp.ndarray step, cnp.ndarray change, double curvature):
        cdef int64_t size = self.sweep.size
        if self.steps is None:
            dtype = np.float32 if self.is_float32 else np.float64
            self.steps, self.changes = np.empty((2, self.capacity, size), dtype)
            self.partial = np.empty(2 * MOST_PAIRS * self.n_chunks)
        if self.has_stale_column:
            self.multiply(self.steps, doubles(step, size))
        self.newest = (self.newest + 1) % self.capacity
        self.n_pairs, self.has_stale_column = max(self.n_pairs, self.newest + 1), True
        self.last = change, curvature
        cdef double factor = curvature ** -0.5
        cdef int64_t at = self.newest * self.steps.strides[0]
        self.sweep.kernels.scale(doubles(step, size), factor, self.steps.data + at, size)
        self.sweep.kernels.scale(doubles(change, size), factor, self.changes.data + at, size)

    def raise_curvature(self, cnp.ndarray amounts):
        """As if the Hessian's diagonal had always been larger by those amounts."""
        cdef Py_ssize_t i, j
        if not self.n_pairs:
            return
        steps, changes = self.steps[: self.n_pairs], self.changes[: self.n_pairs]
        changes += amounts.astype(steps.dtype) * steps
        cdef const double[:, ::1] products = (steps @ changes.T).astype(np.float64)
        self.has_stale_column, self.last = False, None
        for i in range(self.n_pairs):
            for j in range(self.n_pairs):
                self.R[i][j] = products[i, j]

    def take_out(self, cnp.ndarray slopes):
        """q becomes q - Y^T a. A pair without curvature takes no part."""
        cdef Py_ssize_t age, younger, i
        if not self.n_pairs:
            return
        cdef double *products = self.multiply(self.steps, doubles(slopes, self.sweep.size))
        for age in range(self.n_pairs):
            i = self.of_age(age)
            for younger in range(age):
                products[i] += self.R[i][self.of_age(younger)] * products[self.of_age(younger)]
            self.shares[i] = products[i] / self.R[i][i] if self.R[i][i] > 0 else 0
            products[i] = -self.shares[i]
        self.run_sweep(self.changes, doubles(slopes, self.sweep.size), True)

    def put_back(self, cnp.ndarray direction):
        """After `take_out`, r becomes H q."""
        cdef Py_ssize_t age, older, i
        if not self.n_pairs:
            return
        cdef double *products = self.multiply(self.changes, doubles(direction, self.sweep.size))
        for age in range(self.n_pairs - 1, -1, -1):
            i = self.of_age(age)
            for older in range(age + 1, self.n_pairs):
                products[i] += self.R[self.of_age(older)][i] * products[self.of_age(older)]
            products[i] = self.shares[i] - products[i] / self.R[i][i] if self.R[i][i] > 0 else 0
        self.run_sweep(self.steps, doubles(direction, self.sweep.size), True)

    cdef inline Py_ssize_t of_age(self, Py_ssize_t age) noexcept:
        return self.newest - age + self.n_pairs * (age > self.newest)

    cdef double *multiply(self, cnp.ndarray lines, double *vector) except NULL:
        """A sweep over S also brings R up to date."""
        cdef Py_ssize_t chunk, k
        cdef double *total = <double *>self.partial.data
        self.sweep.second = NULL
        if self.has_stale_column:
            self.sweep.second = self.changes.data + self.newest * self.changes.strides[0]
        self.run_sweep(lines, vector, False)
        for chunk in range(1, self.n_chunks):
            for k in range(2 * MOST_PAIRS):
                total[k] += total[2 * MOST_PAIRS * chunk + k]
        for k in range(self.n_pairs * self.has_stale_column):
            self.R[k][self.newest] = total[MOST_PAIRS + k]
        self.has_stale_column = False
        return total

    cdef int run_sweep(self, cnp.ndarray lines, double *vector, bint combines) except -1:
        cdef fr_job job
        self.sweep.lines, self.sweep.vector, self.sweep.n_pairs = lines.data, vector, self.n_pairs
        self.sweep.numbers = <double *>self.partial.data
        job.context, job.n_chunks, job.merge = &self.sweep, self.n_chunks, NULL
        job.map = combine_chunk if combines else multiply_chunk
        job.nanoseconds = <double>lines.strides[0] * (self.n_pairs + 2) / BYTES_PER_NANOSECOND
        return run(&job, count_threads(&job, self.n_threads))
