"""The loss and gradient kernels, for compiled code. They never take the GIL.

This file is all that a module needs: `from fastreg.cython_kernels cimport ...` takes no header
and no library, since the functions are found when the module is imported.
"""

from libc.stdint cimport int64_t


cpdef enum Status:
    """What a kernel returns. Unless it is OK, nothing was written; `status_message` says why."""
    OK = 0
    BAD_ARGUMENT = 1
    BAD_DTYPE = 2
    BAD_SHAPE = 3
    BAD_INDICES = 4
    BAD_LABELS = 5
    BAD_WEIGHTS = 6
    NOT_FINITE = 7
    RESULT_OVERFLOWS = 8
    OUT_OF_MEMORY = 9


cpdef enum Reduction:
    """Whether a kernel averages the samples' losses, by any weights, or adds them."""
    MEAN = 0
    SUM = 1


cpdef enum Dtype:
    """The type of an `Array`'s values, in the machine's byte order."""
    FLOAT64 = 1
    FLOAT32 = 2
    FLOAT16 = 3
    BFLOAT16 = 4
    INT8 = 5
    INT16 = 6
    INT32 = 7
    INT64 = 8
    UINT8 = 9
    UINT16 = 10
    UINT32 = 11
    UINT64 = 12
    BOOL = 13


# A matrix, or a vector as one column. It borrows its memory. All zeros stand for no array.
cdef struct Array:
    const void *data
    int64_t dtype  # a Dtype
    int64_t n_rows, n_columns
    int64_t row_step, column_step  # in bytes, as NumPy's strides


# With `indptr` and `indices`, X is CSR. The field `X` then has a row for each stored value, and
# still `n_columns` features.
cdef struct Samples:
    Array X, y, sample_weight, offset, indices, indptr


# Dataset(X, y, *, sample_weight=None, offset=None) describes Python's arrays, and keeps them alive.
cdef class Dataset:
    cdef Samples samples
    cdef list arrays


# The dtype of the parameters is that of the arithmetic and of the gradient.
ctypedef fused real:
    float
    double


# Each kernel reads X once, with scores = X W' + b + offset.
#
#   W, dW      n_outputs x n_features, contiguous, a row for each output
#   b, db      n_outputs; either may be NULL
#   y, offset  n_samples x n_outputs; for softmax, y may be one column of class indices
#   n_threads  0 for all that are allowed; the result does not depend on it

cdef Status logistic_loss_grad(
    const Samples *samples, int64_t n_outputs, int64_t n_features, const real *W, const real *b,
    double *loss, real *dW, real *db, Reduction reduction, int n_threads,
) noexcept nogil

cdef Status squared_loss_grad(
    const Samples *samples, int64_t n_outputs, int64_t n_features, const real *W, const real *b,
    double *loss, real *dW, real *db, Reduction reduction, int n_threads,
) noexcept nogil

cdef Status softmax_loss_grad(
    const Samples *samples, int64_t n_outputs, int64_t n_features, const real *W, const real *b,
    double *loss, real *dW, real *db, Reduction reduction, int n_threads,
) noexcept nogil

cpdef str status_message(int status)
