"""The loss and gradient kernels, for Cython, Numba and other compiled code.

cython_kernels.pxd declares them. They run the pass of the Python functions of the same names, never
take the GIL, and return a `Status` where those raise an error.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from .kernels cimport _blocks, _native
from .kernels._feed cimport Feed, orient_feed, type_of
from .kernels._native cimport (
    FR_FLOAT32,
    FR_FLOAT64,
    FR_LOGISTIC,
    FR_SOFTMAX,
    FR_SOFTMAX_ROWS,
    FR_SQUARED,
    fr_indices,
    fr_lines,
    fr_loss,
    fr_strided,
    fr_type,
)
from .kernels._passes cimport Gradient, gradient_pass_nogil
from .kernels._problem cimport Problem, index_at
from .kernels._runtime cimport kernels_for
from .kernels._survey cimport Survey, rows_sum_to_one, survey, weight_factor_for

from .inputs._compressed import Csc, Csr
from .inputs.arrays import as_array, as_operand
from .inputs.axes import check_kernel_labels
from .inputs.isolation import ignoring_float_errors
from .kernels._sparse import by_rows

cnp.import_array()

cdef enum:
    N_DTYPES = 14
    MAX_OUTPUTS = 1 << 24  # class indices are compared as float32
    STACK_DOUBLES = 512  # spare a small model an allocation

# So that no size in bytes overflows.
cdef int64_t MAX_CELLS = 1LL << 56
cdef double ONE = 1

# By `Dtype`, whose numbers are fixed while the C layer's may change.
cdef fr_type[N_DTYPES] TYPES = [
    FR_FLOAT64, FR_FLOAT64, FR_FLOAT32, _native.FR_FLOAT16, _native.FR_BFLOAT16,
    _native.FR_INT8, _native.FR_INT16, _native.FR_INT32, _native.FR_INT64,
    _native.FR_UINT8, _native.FR_UINT16, _native.FR_UINT32, _native.FR_UINT64, _native.FR_BOOL,
]
cdef int64_t[N_DTYPES] SIZES = [0, 8, 4, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1]
cdef dict DTYPE_OF = {<int>TYPES[<int>i]: <Dtype><int>i for i in range(1, N_DTYPES)}

cdef tuple MESSAGES = (
    "the call succeeded",
    "a pointer is NULL, the reduction is unknown, or n_threads is negative",
    "a dtype is unknown, X's does not fit in that of W, or sparse indices are not int32 or int64",
    "the shapes of the arrays and of the model disagree, or there are no samples",
    "X has a corrupt sparse structure, or its indices are not contiguous and aligned",
    "y is out of range, or a row of probabilities does not sum to 1",
    "sample_weight is negative or all zero",
    "an input contains NaN or infinity",
    "the result, or a score, overflows; scale down X, the coefficients or the weights",
    "there is not enough memory",
)


cpdef str status_message(int status):
    """Say in words what a kernel's `status` means."""
    if not 0 <= status < len(MESSAGES):
        raise ValueError(f"{status} is not a status")
    return MESSAGES[status]


@cython.final
cdef class Dataset:
    """Describes X, y, `sample_weight` and `offset` to the compiled kernels, and keeps them alive.

    They are what `fastreg.logistic_loss_grad` takes. Arrays and CSR matrices are not copied.
    Cython passes `&dataset.samples` to a kernel, and other callers the address of `descriptor`.
    """

    def __cinit__(self, X, y, *, sample_weight=None, offset=None):
        cdef Samples *s = &self.samples
        self.arrays = []
        operand, labels = as_operand(X), as_array(y, "y")
        check_kernel_labels(labels.ndim == 2, X, y, None, None, sample_weight, offset)
        if isinstance(operand, (Csr, Csc)):
            operand = by_rows(operand)
            s.indices = describe(operand.columns, "X", self.arrays)
            s.indptr = describe(operand.indptr, "X", self.arrays)
            s.X = describe(operand.values, "X", self.arrays)
            s.X.n_columns = operand.shape[1]
        else:
            s.X = describe(operand[:], "X", self.arrays)
        s.y = per_sample(self, labels, "y")
        if sample_weight is not None:
            s.sample_weight = per_sample(self, sample_weight, "sample_weight")
        if offset is not None:
            s.offset = per_sample(self, offset, "offset")

    @property
    def descriptor(self):
        """The `Samples` struct as a read-only 6 x 6 array of int64, which keeps the data alive."""
        cdef cnp.npy_intp[2] shape = [sizeof(Samples) // sizeof(Array), sizeof(Array) // 8]
        fields = cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_INT64, &self.samples)
        cnp.set_array_base(fields, self)
        fields.flags.writeable = False
        return fields


cdef Array describe(cnp.ndarray array, str name, list kept) except *:
    if not 1 <= array.ndim <= 2:
        raise ValueError(f"{name} must have 1 or 2 dimensions, got shape {(<object>array).shape}")
    if type_of(array) == _native.FR_LONG_DOUBLE:
        array = ignoring_float_errors(array.astype)(float)
    elif not cnp.PyArray_ISNOTSWAPPED(array):
        array = array.astype(array.dtype.newbyteorder())
    kept.append(array)
    cdef int64_t dtype = DTYPE_OF[<int>type_of(array)]
    cdef Array found = Array(array.data, dtype, array.shape[0], 1, array.strides[0], 0)
    if array.ndim == 2:
        found.n_columns, found.column_step = array.shape[1], array.strides[1]
    return found


cdef Array per_sample(Dataset data, object given, str name) except *:
    """A single row serves as a vector."""
    array = as_array(given, name)
    is_row = array.shape == (1, count_samples(&data.samples))
    return describe(array[0] if is_row else array, name, data.arrays)


cdef struct Call:
    const Samples *samples
    fr_loss loss
    int64_t dtype, n_outputs, n_features
    const void *W
    const void *b
    bint mean
    int n_threads


cdef Status logistic_loss_grad(
    const Samples *samples, int64_t n_outputs, int64_t n_features, const real *W, const real *b,
    double *loss, real *dW, real *db, Reduction reduction, int n_threads,
) noexcept nogil:
    """Binary cross entropy of sigmoid(scores), added over the outputs, and its gradient."""
    return loss_grad(
        FR_LOGISTIC, samples, n_outputs, n_features, W, b, loss, dW, db, reduction, n_threads
    )


cdef Status squared_loss_grad(
    const Samples *samples, int64_t n_outputs, int64_t n_features, const real *W, const real *b,
    double *loss, real *dW, real *db, Reduction reduction, int n_threads,
) noexcept nogil:
    """(scores - y) ** 2, added over the outputs, and its gradient."""
    return loss_grad(
        FR_SQUARED, samples, n_outputs, n_features, W, b, loss, dW, db, reduction, n_threads
    )


cdef Status softmax_loss_grad(
    const Samples *samples, int64_t n_outputs, int64_t n_features, const real *W, const real *b,
    double *loss, real *dW, real *db, Reduction reduction, int n_threads,
) noexcept nogil:
    """Cross entropy of softmax(scores), and its gradient."""
    return loss_grad(
        FR_SOFTMAX, samples, n_outputs, n_features, W, b, loss, dW, db, reduction, n_threads
    )


cdef Status loss_grad(
    fr_loss kind, const Samples *samples, int64_t n_outputs, int64_t n_features, const real *W,
    const real *b, double *loss, real *dW, real *db, Reduction reduction, int n_threads,
) noexcept nogil:
    if samples == NULL or loss == NULL or n_features > 0 and (W == NULL or dW == NULL):
        return BAD_ARGUMENT
    if reduction != MEAN and reduction != SUM or n_threads < 0:
        return BAD_ARGUMENT
    cdef int64_t dtype = FLOAT32 if sizeof(real) == 4 else FLOAT64
    cdef Call call = Call(
        samples, kind, dtype, n_outputs, n_features, W, b, reduction == MEAN, n_threads
    )
    cdef Status status = check_description(&call)
    if status != OK:
        return status
    if kind == FR_SOFTMAX and samples.y.n_columns > 1:
        call.loss = FR_SOFTMAX_ROWS

    # The gradient waits here until it is known to be good. Zeros for a missing b follow it.
    cdef double stack[STACK_DOUBLES]
    cdef int64_t n_coef = n_outputs * n_features
    cdef size_t size = (n_coef + 2 * n_outputs) * sizeof(real)
    cdef real *gradient = <real *>(<void *>stack if size <= sizeof(stack) else malloc(size))
    if gradient == NULL:
        return OUT_OF_MEMORY
    if b == NULL:
        call.b = memset(gradient + n_coef + n_outputs, 0, n_outputs * sizeof(real))
    cdef Gradient out = Gradient(0, 0, gradient, gradient + n_coef)
    status = evaluate(&call, &out)
    if status == OK:
        loss[0] = out.loss
        if n_coef:
            memcpy(dW, out.coef, n_coef * sizeof(real))
        if db != NULL:
            memcpy(db, out.intercept, n_outputs * sizeof(real))
    if <void *>gradient != <void *>stack:
        free(gradient)
    return status


cdef inline bint is_sparse(const Samples *s) noexcept nogil:
    return s.indptr.data != NULL


cdef inline int64_t count_samples(const Samples *s) noexcept nogil:
    return s.indptr.n_rows - 1 if is_sparse(s) else s.X.n_rows


cdef inline Status check_array(const Array *a, int64_t n_rows, int64_t n_columns) noexcept nogil:
    if not 0 < a.dtype < N_DTYPES:
        return BAD_DTYPE
    if a.n_rows != n_rows or a.n_columns != n_columns or not 0 <= n_rows <= MAX_CELLS:
        return BAD_SHAPE
    return BAD_ARGUMENT if a.data == NULL and n_rows > 0 and n_columns > 0 else OK


cdef inline Status check_indices(const Array *a, int64_t length) noexcept nogil:
    if a.dtype != INT32 and a.dtype != INT64:
        return BAD_DTYPE
    if <uintptr_t>a.data % SIZES[a.dtype] or length > 1 and a.row_step != SIZES[a.dtype]:
        return BAD_INDICES
    return check_array(a, length, 1)


cdef inline fr_indices indices_of(const Array *a) noexcept nogil:
    return fr_indices(a.data, a.dtype == INT64)


cdef Status check_description(const Call *call) noexcept nogil:
    """All that can be told without a pass. The first fault wins."""
    cdef const Samples *s = call.samples
    cdef int64_t n = count_samples(s), k = call.n_outputs
    if n < 1 or not 1 <= k <= MAX_OUTPUTS or not 0 <= call.n_features <= MAX_CELLS // k:
        return BAD_SHAPE
    cdef bint has_classes = call.loss == FR_SOFTMAX and s.y.n_columns == 1
    cdef Status status = check_array(&s.X, s.X.n_rows, call.n_features)
    if status == OK:
        status = check_array(&s.y, n, 1 if has_classes else k)
    if status == OK and s.sample_weight.data != NULL:
        status = check_array(&s.sample_weight, n, 1)
    if status == OK and s.offset.data != NULL:
        status = check_array(&s.offset, n, k)
    if status == OK and call.dtype == FLOAT32 and s.X.dtype != FLOAT32 and SIZES[s.X.dtype] > 2:
        status = BAD_DTYPE
    if status != OK or not is_sparse(s):
        return BAD_ARGUMENT if status == OK and s.indices.data != NULL else status
    status = check_indices(&s.indptr, n + 1)
    if status == OK:
        status = check_indices(&s.indices, s.X.n_rows)
    cdef fr_indices indptr = indices_of(&s.indptr)
    if status == OK and not 0 == index_at(indptr, 0) <= index_at(indptr, n) <= s.X.n_rows:
        status = BAD_INDICES
    return status


cdef inline fr_strided columns_of(const Array *a) noexcept nogil:
    return fr_strided(<const char *>a.data, a.column_step, a.row_step, TYPES[a.dtype], False)


cdef inline void open_array(Feed *feed, const Problem *p, const Array *a) noexcept nogil:
    feed.source, feed.n_columns, feed.item_size = columns_of(a), a.n_columns, SIZES[a.dtype]
    orient_feed(feed, p.kernels, a.n_rows, a.column_step)


cdef inline Array stored_values(const Samples *s, int64_t n_stored) noexcept nogil:
    return Array(s.X.data, s.X.dtype, n_stored, 1, s.X.row_step, 0)


cdef void set_up(Problem *p, const Call *call) noexcept nogil:
    cdef const Samples *s = call.samples
    cdef Array X = stored_values(s, s.X.n_rows) if is_sparse(s) else s.X
    memset(p, 0, sizeof(Problem))
    p.kernels, p.coef, p.intercept = kernels_for(TYPES[call.dtype]), call.W, call.b
    p.n_samples, p.n_features, p.n_outputs = count_samples(s), call.n_features, call.n_outputs
    if is_sparse(s):
        p.sparse, p.n_stored = True, X.n_rows
        p.indptr, p.columns = indices_of(&s.indptr), indices_of(&s.indices)
    open_array(&p.X, p, &X)
    open_array(&p.y, p, &s.y)
    if call.loss == FR_SOFTMAX and s.y.dtype == FLOAT64:
        p.y.source.type = _native.FR_CLASS_FLOAT64
    if s.sample_weight.data != NULL:
        open_array(&p.weight, p, &s.sample_weight)
        if s.sample_weight.dtype == FLOAT64:
            p.weight.source.type = _native.FR_WEIGHT_FLOAT64
    if s.offset.data != NULL:
        open_array(&p.offset, p, &s.offset)


cdef Status evaluate(const Call *call, Gradient *out) noexcept nogil:
    cdef Problem p
    set_up(&p, call)
    # An empty column's coefficients reach no score, so the pass would not see them.
    cdef fr_lines coef = fr_lines(<void *>p.coef, 0)
    if p.sparse and not p.kernels.all_finite(coef, 1, p.n_outputs * p.n_features):
        return NOT_FINITE
    cdef int trouble = gradient_pass_nogil(&p, call.loss, call.mean, out, call.n_threads)
    if not trouble:
        return OK
    if trouble & (_blocks.CORRUPT | _blocks.NO_MEMORY):
        return BAD_INDICES if trouble & _blocks.CORRUPT else OUT_OF_MEMORY
    cdef Status status = check_values(call)
    if status == OK and trouble & (_blocks.NOT_FINITE | _blocks.ODD_WEIGHTS):
        return redo_with_more_range(call[0], out)
    return status


cdef inline Survey survey_array(Array a) noexcept nogil:
    return survey(columns_of(&a), a.n_columns if a.data != NULL else 0, a.n_rows)


cdef inline Array parameters(const Call *call, const void *data, int64_t size) noexcept nogil:
    return Array(data, call.dtype, size, 1, SIZES[call.dtype], 0)


cdef Status check_values(const Call *call) noexcept nogil:
    """Tell a bad input from a score that overflowed."""
    cdef const Samples *s = call.samples
    cdef int64_t n = count_samples(s), k = call.n_outputs
    cdef Array X = stored_values(s, index_at(indices_of(&s.indptr), n)) if is_sparse(s) else s.X
    cdef Survey y = survey_array(s.y), weights
    if not (
        y.finite
        and survey_array(parameters(call, call.W, k * call.n_features)).finite
        and survey_array(parameters(call, call.b, k)).finite
        and survey_array(X).finite
        and (s.offset.data == NULL or survey_array(s.offset).finite)
    ):
        return NOT_FINITE
    if s.sample_weight.data != NULL:
        weights = survey_array(s.sample_weight)
        if not weights.finite or weights.low < 0 or weights.high == 0:
            return BAD_WEIGHTS if weights.finite else NOT_FINITE
    cdef bint valid = call.loss == FR_SQUARED or y.low >= 0
    if call.loss == FR_LOGISTIC:
        valid &= y.high <= 1
    elif call.loss == FR_SOFTMAX:
        valid &= y.high < k and y.whole
    elif call.loss == FR_SOFTMAX_ROWS:
        valid &= rows_sum_to_one(columns_of(&s.y), k, n)
    return OK if valid else BAD_LABELS


cdef Status redo_with_more_range(Call call, Gradient *out) noexcept nogil:
    """For valid input of extreme size: work in float64, with the weights rescaled."""
    cdef Samples weighted = call.samples[0]
    cdef int64_t i, n = count_samples(&weighted), n_coef = call.n_outputs * call.n_features
    cdef int64_t size = n_coef + call.n_outputs
    cdef double *model = <double *>malloc(2 * size * sizeof(double))
    if model == NULL:
        return OUT_OF_MEMORY
    cdef bint is_narrow = call.dtype == FLOAT32, finite
    for i in range(size):
        model[i] = real_at(call.W, i, is_narrow) if i < n_coef else real_at(
            call.b, i - n_coef, is_narrow
        )
    if weighted.sample_weight.data == NULL:
        weighted.sample_weight = Array(&ONE, FLOAT64, n, 1, 0, 0)
    call.samples, call.dtype, call.W, call.b = &weighted, FLOAT64, model, model + n_coef

    cdef Problem p
    cdef double *gradient = model + size
    cdef Gradient wide = Gradient(0, 0, gradient, gradient + n_coef)
    set_up(&p, &call)
    p.weight_factor = weight_factor_for(survey_array(weighted.sample_weight).high, n, call.mean)
    cdef int trouble = gradient_pass_nogil(&p, call.loss, call.mean, &wide, call.n_threads)
    cdef double factor = 1 if call.mean else p.weight_factor
    out.loss = wide.loss / factor
    finite = isfinite(out.loss) != 0
    for i in range(0 if trouble & _blocks.NO_MEMORY else size):  # db follows dW in `out` too
        if is_narrow:
            (<float *>out.coef)[i] = <float>(gradient[i] / factor)
        else:
            (<double *>out.coef)[i] = gradient[i] / factor
        finite &= isfinite(real_at(out.coef, i, is_narrow)) != 0
    free(model)
    return OUT_OF_MEMORY if trouble & _blocks.NO_MEMORY else OK if finite else RESULT_OVERFLOWS


cdef inline double real_at(const void *data, int64_t i, bint is_narrow) noexcept nogil:
    return (<const float *>data)[i] if is_narrow else (<const double *>data)[i]
