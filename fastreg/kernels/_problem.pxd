"""What one pass reads and sums, as plain C data."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t

from ._factors cimport Factors
from ._feed cimport Feed
from ._native cimport fr_indices, fr_kernels

cdef enum:
    RUN_ROWS = 256  # long enough to stream, short enough to sample sorted rows evenly


# What a pass sums over the samples.
cdef enum Summand:
    GRADIENT  # with all outputs held, only the loss and the intercepts' gradient
    Y_TIMES_X  # y, with a column for each output, takes the place of the residuals
    CURVED_X  # curvature x X, for each output, shaped as the gradient
    CURVED_SQUARES  # the same with X squared: the Hessian's diagonal
    GRAM  # of [X 1], weighted by the sum of the outputs' curvatures
    PAIR_GRAMS  # the same for each pair of classes l < k, weighted by p_k p_l
    GRAM_AND_GRADIENT  # of one output, in float64: coef's gradient is one more row of the matrix
    HESSIAN_PRODUCT  # of stacked vectors, shaped as their gradient: see curvature.h
    DUAL_STEP  # the Hessian times a step, from stacked models: see dual_step.h


cdef struct Problem:
    const fr_kernels *kernels
    int64_t n_samples, n_features, n_outputs

    Feed X  # for sparse X, its stored values as one column
    bint sparse
    fr_indices indptr, columns
    int64_t n_stored
    const Factors *factors  # if not NULL, X is only the numeric columns beside them

    Feed y, weight, offset
    double weight_factor  # if not 0, scales the weights; for float64 arithmetic only
    const void *coef  # n_outputs x n_features, contiguous
    const void *intercept
    # The outputs may be those of several models, or of vectors and then models.
    int64_t model_size  # if not 0, each has this many, and they share y and the offset
    int64_t n_held  # the last outputs, which the backward product leaves out
    int64_t n_stacked  # over sparse X, this many outputs are still taken one at a time
    double *model_losses  # NULL, or room for each model's loss
    bint has_zero_coef  # so that a sum may skip the forward product of dense X
    const fr_kernels *wide_kernels  # if not NULL, they finish the predictions, in float64
    bint has_y_by_model  # y has a column for each model, as the weight may have

    const void *centre  # if not NULL, subtracted from X's stored values as they are read
    char *per_row  # NULL, or where a sum leaves its residuals or curvatures, a line for each output
    int64_t subsampling  # if over 1, one run of rows in this many is read; n_samples counts those
    PyObject *kept_scratch  # NULL, or a list that keeps the scratch memory between passes
    bint folds_grams  # to float64's full accuracy, for one more matrix a thread; no subsampling
    bint avoids_python  # even its raw allocator, which takes the GIL while tracemalloc is on


cdef inline int64_t index_at(fr_indices indices, int64_t i) noexcept nogil:
    return (<int64_t *>indices.data)[i] if indices.wide else (<int32_t *>indices.data)[i]


cdef inline int64_t gradient_lines(const Problem *p) noexcept nogil:
    return p.n_outputs - p.n_held


cdef inline int64_t outputs_per_model(const Problem *p) noexcept nogil:
    return p.model_size if p.model_size else p.n_outputs


cdef inline void stack_vectors(
    Problem *p, int64_t model_size, int64_t n_vectors, int64_t n_models
) noexcept nogil:
    """Say that coef holds vectors, and then the models at which a Hessian multiplies them."""
    p.model_size, p.n_held = model_size, n_models * model_size
    p.n_outputs, p.n_stacked = (n_vectors + n_models) * model_size, 1 + n_models
    if n_vectors > 1:
        p.n_stacked = 0
