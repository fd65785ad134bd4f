"""Checks the shapes of a call's arguments and describes them to C.

Plain arrays take no Python call on the way. Values are checked by the pass that reads them.
"""

cimport cython
cimport numpy as cnp

from ._factors cimport factors_in, open_factors
from ._feed cimport Feed, open_columns, open_feed
from ._native cimport (
    FR_CLASS_FLOAT64,
    FR_FLOAT32,
    FR_FLOAT64,
    FR_LOGISTIC,
    FR_SOFTMAX,
    FR_SOFTMAX_ROWS,
    FR_SQUARED,
    FR_WEIGHT_FLOAT64,
    fr_indices,
    fr_kernels,
    fr_lines,
)
from ._runtime cimport kernels_for
from ._survey cimport weight_factor_for

import numpy as np

from ..inputs import arrays, objective
from ..inputs import diagnose as _diagnose
from ..inputs._compressed import Csc
from ..inputs.factored import Factored
from ..inputs.isolation import ignoring_float_errors
from ..inputs.frames import Columns
from ._runtime import ROW_SUM_TOLERANCE
from ._sparse import by_rows

cnp.import_array()

cdef object quiet_array = ignoring_float_errors(np.array)  # the pass will meet any infinity

cdef Py_ssize_t MAX_CLASSES = objective.MAX_CLASSES
cdef dict LOSSES = {"squared": FR_SQUARED, "logistic": FR_LOGISTIC, "softmax": FR_SOFTMAX}
cdef object FLOAT32 = np.float32


cdef fr_loss loss_named(str name) except *:
    return LOSSES[name]


cdef cnp.ndarray as_array(object data, str name):
    return <cnp.ndarray>(data if is_plain(data) else arrays.as_array(data, name))


cdef bint is_mean(object reduction) except -1:
    if not isinstance(reduction, str) or reduction not in ("mean", "sum"):
        raise ValueError(f'reduction must be "mean" or "sum", got {reduction!r}')
    return reduction == "mean"


cdef inline bint has_shape(cnp.ndarray array, Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept:
    return array.ndim == 2 and array.shape[0] == n_rows and array.shape[1] == n_columns


cdef inline bint is_vector(cnp.ndarray array, Py_ssize_t length) noexcept:
    """A single row or column counts."""
    if array.ndim == 1:
        return array.shape[0] == length
    return has_shape(array, length, 1) or has_shape(array, 1, length)


cdef inline bint has_several_rows(cnp.ndarray w, Py_ssize_t n_features) noexcept:
    """A column is a vector, unless there is just one feature."""
    return w.ndim == 2 and w.shape[0] > 1 and (w.shape[1] != 1 or n_features == 1)


cdef inline bint fits_float32(cnp.ndarray array) noexcept:
    return cnp.PyArray_ITEMSIZE(array) <= (4 if cnp.PyArray_ISFLOAT(array) else 2)


cdef inline tuple shape_of(object array):
    return array.shape


cdef cnp.ndarray contiguous(cnp.ndarray array, int dtype):
    if cnp.PyArray_TYPE(array) == dtype and cnp.PyArray_ISCARRAY_RO(array):
        return array
    return quiet_array(array, dtype=cnp.PyArray_DescrFromType(dtype), order="C")


cdef inline fr_indices indices_of(cnp.ndarray array) noexcept:
    return fr_indices(cnp.PyArray_DATA(array), cnp.PyArray_ITEMSIZE(array) == 8)


cdef inline void open_optional(Feed *feed, const fr_kernels *kernels, cnp.ndarray array) noexcept:
    if array is not None:
        open_feed(feed, kernels, array)


cdef inline (Py_ssize_t, Py_ssize_t) extent(cnp.ndarray array) noexcept:
    cdef Py_ssize_t low = <Py_ssize_t>cnp.PyArray_DATA(array), reach
    cdef Py_ssize_t high = low + cnp.PyArray_ITEMSIZE(array)
    cdef int axis
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


cdef bint overlap(cnp.ndarray a, object b) except -1:
    if not cnp.PyArray_Check(b):
        return False
    cdef Py_ssize_t a_low, a_high, b_low, b_high
    a_low, a_high = extent(a)
    b_low, b_high = extent(<cnp.ndarray>b)
    return a_low < b_high and b_low < a_high and np.shares_memory(a, b)


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Arguments:
    """Holds the arrays that `problem` points into."""

    cdef int set_matrix(self, object X) except -1:
        cdef Problem *p = &self.problem
        cdef cnp.ndarray values
        self.given_X = X
        if not (is_plain(X) and (<cnp.ndarray>X).ndim == 2):
            X = arrays.as_operand(X)
        self.X = X
        p.sparse = isinstance(X, tuple)
        if p.sparse:
            values = X[0]
            self.set_sparse(X)
        elif cnp.PyArray_CheckExact(X):
            values = <cnp.ndarray>X
            p.n_samples, p.n_features = values.shape[0], values.shape[1]
        else:
            values, (p.n_samples, p.n_features) = np.empty(0, X.dtype), X.shape
        if p.n_samples == 0:
            raise ValueError(f"X has no samples: its shape is {X.shape}")
        self.fits_float32 = fits_float32(values)
        return 0

    cdef int set_model(self, object w, object b, object offset) except -1:
        """Take what the scores are made of. `loss`, `has_rows` and X must be set."""
        self.set_coef(w)
        self.set_intercept(b)
        if offset is not None:
            self.offset = self.per_sample(
                offset, "offset", not self.has_rows, self.has_rows
            )
        is_float32 = cnp.PyArray_TYPE(self.w) == cnp.NPY_FLOAT and self.fits_float32
        self.dtype = cnp.NPY_FLOAT if is_float32 else cnp.NPY_DOUBLE
        return 0

    cdef int set_sparse(self, object X) except -1:
        cdef Problem *p = &self.problem
        values, columns, indptr, (p.n_samples, p.n_features) = self.X = X
        p.columns, p.indptr, p.n_stored = indices_of(columns), indices_of(indptr), len(values)
        self.is_csc = type(X) is Csc
        return 0

    cdef int set_coef(self, object w) except -1:
        cdef Problem *p = &self.problem
        self.w = as_array(w, "W" if self.has_rows == 1 else "w")
        if self.has_rows == AS_COEF_HAS:
            self.has_rows = has_several_rows(self.w, p.n_features)
        if not self.has_rows:
            p.n_outputs = 1
            if not is_vector(self.w, p.n_features):
                raise _diagnose.shape_error(
                    "w",
                    shape_of(self.w),
                    f"({p.n_features},)",
                    self.X.shape,
                    is_vector(self.w, p.n_samples),
                )
            return 0

        rows = "classes" if self.loss == FR_SOFTMAX else "outputs"
        if self.w.ndim != 2 or self.w.shape[1] != p.n_features:
            is_transposed = self.w.ndim == 2 and self.w.shape[0] == p.n_features
            raise _diagnose.shape_error(
                "W",
                shape_of(self.w),
                f"(n_{rows}, {p.n_features})" + "; did you mean W.T" * is_transposed,
                self.X.shape,
                self.w.ndim == 2 and self.w.shape[1] == p.n_samples,
            )
        p.n_outputs = self.w.shape[0]
        if not 1 <= p.n_outputs <= MAX_CLASSES:
            raise ValueError(f"W must have 1 to {MAX_CLASSES} rows ({rows}), got {p.n_outputs}")
        return 0

    cdef int set_intercept(self, object b) except -1:
        cdef Py_ssize_t n_outputs = self.problem.n_outputs
        cdef cnp.ndarray array
        if b is None:
            self.b = 0.0 if not self.has_rows else cnp.PyArray_ZEROS(
                1, <cnp.npy_intp *>&n_outputs, cnp.PyArray_TYPE(self.w), False
            )
        elif not self.has_rows and (isinstance(b, float) or type(b) is FLOAT32):
            self.b = b
        else:
            self.b = array = as_array(b, "b")
            if array.ndim == 0 and self.has_rows and self.loss != FR_SOFTMAX:
                self.b = array.repeat(n_outputs)
            elif not (is_vector(array, n_outputs) or array.ndim == 0 and n_outputs == 1):
                each = "class" if self.loss == FR_SOFTMAX else "output"
                wanted = f"({n_outputs},), one per {each}" if self.has_rows else "a scalar"
                raise ValueError(f"b has shape {shape_of(array)}, but must be {wanted}")
        return 0

    cdef int set_labels(self, object y, object sample_weight) except -1:
        cdef bint as_vector = self.loss == FR_SOFTMAX or not self.has_rows
        self.y = self.per_sample(y, "y", as_vector, self.has_rows)
        if sample_weight is not None:
            self.weight = self.per_sample(sample_weight, "sample_weight", True, False)
        if self.loss == FR_SOFTMAX and self.y.ndim == 2:
            self.loss = FR_SOFTMAX_ROWS
        return 0

    cdef cnp.ndarray per_sample(self, object data, str name, bint as_vector, bint as_rows):
        """Check data that has a value, or else a row of one value per class, for each sample."""
        cdef Problem *p = &self.problem
        cdef cnp.ndarray array = as_array(data, name)
        if as_rows and has_shape(array, p.n_samples, p.n_outputs):
            return array
        if as_vector and is_vector(array, p.n_samples):
            return array if array.ndim == 1 else array.reshape(p.n_samples)
        shapes = [f"({p.n_samples},)"] * as_vector + [f"({p.n_samples}, {p.n_outputs})"] * as_rows
        reason = f", as w has {p.n_outputs} outputs" * (as_rows and self.loss != FR_SOFTMAX)
        raise _diagnose.shape_error(
            name,
            shape_of(array),
            " or ".join(shapes) + reason,
            self.X.shape,
            p.n_features != p.n_samples and is_vector(array, p.n_features),
        )

    cdef int bind(self, int dtype) except -1:
        """Complete `problem`, for arithmetic in `dtype`."""
        cdef Problem *p = &self.problem
        if self.is_csc:
            self.set_sparse(by_rows(self.X))
        p.kernels = kernels_for(FR_FLOAT32 if dtype == cnp.NPY_FLOAT else FR_FLOAT64)
        X = self.X
        if not (p.sparse or cnp.PyArray_CheckExact(X)) and type(X) is Factored:
            self.factor_sources = open_factors(X, p.kernels)
            p.factors, X = factors_in(self.factor_sources[0]), X.numeric
        if p.sparse or cnp.PyArray_Check(X):
            open_feed(&p.X, p.kernels, <cnp.ndarray>(X[0] if p.sparse else X))
        else:
            self.column_sources = open_columns(&p.X, p.kernels, X.arrays)
        open_optional(&p.y, p.kernels, self.y)
        open_optional(&p.weight, p.kernels, self.weight)
        open_optional(&p.offset, p.kernels, self.offset)
        if self.y is not None and self.loss == FR_SOFTMAX and p.y.source.type == FR_FLOAT64:
            p.y.source.type = FR_CLASS_FLOAT64
        if self.weight is not None and p.weight.source.type == FR_FLOAT64:
            p.weight.source.type = FR_WEIGHT_FLOAT64
        self.coef = contiguous(self.w, dtype)
        p.coef = cnp.PyArray_DATA(self.coef)
        if cnp.PyArray_CheckExact(self.b):
            self.intercept = contiguous(<cnp.ndarray>self.b, dtype)
            p.intercept = cnp.PyArray_DATA(self.intercept)
        else:
            p.intercept = &self.scalar_intercept
            if dtype == cnp.NPY_FLOAT:
                (<float *>p.intercept)[0] = <float><double>self.b
            else:
                self.scalar_intercept = self.b
        return 0

    cdef double rescale_weights(self, bint mean) except -1:
        """For valid input of extreme size: bind in float64, and return what multiplies a sum."""
        if self.weight is None:
            self.weight = np.broadcast_to(1.0, self.problem.n_samples)
        cdef double factor = weight_factor_for(self.weight.max(), self.problem.n_samples, mean)
        self.problem.weight_factor = factor
        self.bind(cnp.NPY_DOUBLE)
        return 1 if mean else factor

    cdef bint has_bad_coef(self) noexcept:
        """Sparse X and factors may have empty columns, whose coefficients reach no score."""
        cdef const Problem *p = &self.problem
        cdef fr_lines coef = fr_lines(<void *>p.coef, 0)
        cdef bint may_skip = p.sparse or p.factors != NULL
        return may_skip and not p.kernels.all_finite(coef, 1, p.n_outputs * p.n_features)

    cdef int diagnose(self) except -1:
        """Raise the error that names a bad value, if there is one."""
        cdef bint is_softmax = self.loss == FR_SOFTMAX or self.loss == FR_SOFTMAX_ROWS
        _diagnose.check_parameter(self.w, "W" if self.has_rows else "w")
        _diagnose.check_parameter(self.b, "b")
        _diagnose.check_matrix(by_rows(self.X))
        _diagnose.check_finite(self.offset, "offset")
        _diagnose.check_finite(self.y, "y")
        if self.weight is not None:
            _diagnose.check_weights(self.weight)
        if self.y is not None and is_softmax:
            _diagnose.check_classes(self.y, self.problem.n_outputs, ROW_SUM_TOLERANCE)
        elif self.y is not None and self.loss == FR_LOGISTIC:
            _diagnose.check_probabilities(self.y)
        return 0

    cdef int check_apart(self, cnp.ndarray target, str name) except -1:
        """Refuse an output that shares memory with an input."""
        X = self.X.numeric if type(self.X) is Factored else self.X
        dense = X.arrays if type(X) is Columns else (X,)
        for array in (*self.X[:3], self.given_X) if self.problem.sparse else dense:
            if overlap(target, array if cnp.PyArray_Check(array) else getattr(array, "data", None)):
                raise ValueError(f"{name} overlaps X in memory")
        for input_name, array in (
            ("y", self.y),
            ("the coefficients", self.w),
            ("b", self.b),
            ("sample_weight", self.weight),
            ("offset", self.offset),
        ):
            if overlap(target, array):
                raise ValueError(f"{name} overlaps {input_name} in memory")
        return 0


cdef Arguments model_arguments(fr_loss loss, int has_rows, X, w, b, offset):
    cdef Arguments arguments = Arguments.__new__(Arguments)
    arguments.loss, arguments.has_rows = loss, has_rows
    arguments.set_matrix(X)
    arguments.set_model(w, b, offset)
    return arguments
