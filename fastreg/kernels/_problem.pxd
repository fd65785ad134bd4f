"""What one pass reads, as plain C data."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ._feed cimport Feed
from ._native cimport fr_indices, fr_kernels

cdef enum:
    RUN_ROWS = 256  # long enough to stream, short enough to sample sorted rows evenly


cdef struct Problem:
    const fr_kernels *kernels
    int64_t n_samples, n_features, n_outputs

    Feed X  # for sparse X, its stored values as one column
    bint sparse
    fr_indices indptr, columns
    int64_t n_stored

    Feed y, weight, offset
    double weight_factor  # if not 0, scales the weights; for float64 arithmetic only
    const void *coef  # n_outputs x n_features, contiguous
    const void *intercept
    int64_t n_stacked  # if not 0, the outputs are those of this many models, a step first

    const void *centre  # if not NULL, subtracted from X's stored values as they are read
    char *per_row  # NULL, or where a sum leaves its residuals or curvatures, a line for each output
    int64_t subsampling  # if over 1, one run of rows in this many is read; n_samples counts those
    PyObject *kept_scratch  # NULL, or a list that keeps the scratch memory between passes
    bint avoids_python  # even its raw allocator, which takes the GIL while tracemalloc is on
