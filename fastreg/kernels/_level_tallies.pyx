# cython: boundscheck=False, wraparound=False
"""What `Factored` is asked apart from a model's passes: counts, CSR, part of a Gram matrix."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint32_t

from ._arguments cimport Arguments, model_arguments
from ._blocks cimport ODD_WEIGHTS
from ._factors cimport Factors, factors_in, open_factors
from ._native cimport FR_FLOAT64, FR_SQUARED, fr_factor
from ._passes cimport Gradient, sum_pass
from ._problem cimport GRAM
from ._runtime cimport kernels_for
from ._unaligned cimport unaligned_double

import numpy as np

cnp.import_array()

cdef enum:
    PIECE = 512


cdef int64_t read_piece(X, const fr_factor *f, int64_t start, int64_t end, uint32_t *out) except -1:
    """The next rows' slots, and their number."""
    cdef int64_t n = min(PIECE, end - start)
    if not kernels_for(FR_FLOAT64).read_slots(f, start, n, out):
        X.check_codes()
        raise ValueError("X changed while it was read")
    return n


def count_levels(X, const Py_ssize_t[::1] classes=None, Py_ssize_t n_classes=1):
    """For each class and column, the rows that have that level. Numeric columns get 0."""
    memory, _arrays = open_factors(X, NULL)
    cdef const Factors *factors = factors_in(memory)
    cdef int64_t[:, ::1] counts = np.zeros((n_classes, X.shape[1] + 1), np.int64)
    cdef int64_t n_rows = len(X), j, start, i, rank
    cdef uint32_t slots[PIECE]
    cdef const fr_factor *f
    for j in range(factors.n_factors):
        f = factors.each + j
        for start in range(0, n_rows, PIECE):
            for i in range(read_piece(X, f, start, n_rows, slots)):
                rank = slots[i] - f.first_slot
                counts[0 if classes is None else classes[start + i], f.first_column + rank] += (
                    rank > 0
                )
    return np.asarray(counts)[:, 1:]


def one_hot(X):
    """The arrays of CSR, with each row's columns in order. Numeric zeros are stored too."""
    memory, _arrays = open_factors(X, NULL)
    cdef const Factors *factors = factors_in(memory)
    cdef int64_t n_rows = len(X), n_factors = factors.n_factors, n_numeric = factors.n_numeric
    cdef const unaligned_double[:, :] numeric = np.asarray(X.numeric[:], np.float64)
    cdef uint32_t[:, ::1] slots = np.empty((n_factors + 1, PIECE), np.uint32)
    cdef double[::1] values = np.empty(n_rows * (n_factors + n_numeric))
    cdef int32_t[::1] columns = np.empty(len(values), np.int32)
    cdef int64_t[::1] indptr = np.zeros(n_rows + 1, np.int64)
    cdef int64_t start, i, f, j, rank, end, p = 0, n_columns = X.shape[1]
    for start in range(0, n_rows, PIECE):
        for f in range(n_factors):
            read_piece(X, factors.each + f, start, n_rows, &slots[f, 0])
        for i in range(min(PIECE, n_rows - start)):
            j = 0
            for f in range(n_factors + 1):
                end = factors.each[f].first_column if f < n_factors else n_columns
                while j < n_numeric and factors.numeric_columns[j] < end:
                    values[p], columns[p] = numeric[start + i, j], factors.numeric_columns[j]
                    p, j = p + 1, j + 1
                if f < n_factors:
                    rank = slots[f, i] - factors.each[f].first_slot
                    values[p], columns[p] = 1, end + rank - 1
                    p += rank > 0
            indptr[start + i + 1] = p
    return np.asarray(values)[:p], np.asarray(columns)[:p], np.asarray(indptr)


def heavy_gram(
    X, curvatures, const double[::1] shifts, const int32_t[::1] places, width, n_threads
):
    """[X 1]^T diag(curvatures) [X 1], with `shifts` off the stored values, reordered by `places`
    and cut to `width` columns. Those must be the first levels of each factor."""
    cdef Arguments data = model_arguments(FR_SQUARED, False, X, np.zeros(X.shape[1]), None, None)
    data.weight = data.per_sample(curvatures, "curvatures", True, False)
    data.bind(cnp.NPY_DOUBLE)
    assert len(places) == len(shifts) == X.shape[1] + 1
    cdef Factors *factors = factors_in(data.factor_sources[0])
    cdef fr_factor *f
    cdef int64_t j
    factors.gram_places, factors.gram_width, data.problem.centre = &places[0], width, &shifts[0]
    for j in range(factors.n_factors):
        f = factors.each + j
        f.n_heavy = 0
        while f.n_heavy < f.n_levels and places[f.first_column + f.n_heavy] < factors.gram_width:
            f.n_heavy += 1
    cdef cnp.ndarray gram = np.empty((len(places), width))
    cdef double total
    cdef Gradient out = Gradient(0, 0, gram.data, &total)
    if sum_pass(&data.problem, FR_SQUARED, GRAM, False, &out, n_threads) & ~ODD_WEIGHTS:
        data.diagnose()
    gram /= 2  # the curvature of the squared loss
    return gram
