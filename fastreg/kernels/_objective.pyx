"""The passes of `fastreg.Objective`, on data that was checked and described once.

Each call works on its own copy of the description, so threads may share one object.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ._arguments cimport Arguments, is_mean, is_plain, loss_named, model_arguments
from ._blocks cimport CORRUPT, NOT_FINITE, ODD_WEIGHTS
from ._feed cimport open_feed
from ._flat cimport Flat, count_vectors, join_lines, split_vectors, sum_of_squares
from ._native cimport (
    FR_LOGISTIC,
    FR_SOFTMAX,
    FR_SOFTMAX_ROWS,
    FR_SQUARED,
    fr_kernels,
    fr_lines,
    fr_loss,
)
from ._passes cimport Gradient, sum_pass
from ._problem cimport (
    GRADIENT,
    GRAM,
    HESSIAN_PRODUCT,
    PAIR_GRAMS,
    Problem,
    Summand,
    gradient_lines,
    stack_vectors,
)

import numpy as np

from ..inputs.axes import column_labels, index_labels, matching_order
from ..inputs.diagnose import check_parameter, overflow_error
from ..inputs.isolation import ignoring_float_errors
from ..inputs.objective import check_pairing, read_parameters
from ._grams import separate_hessian, softmax_hessian

cnp.import_array()

cdef object quiet_array = ignoring_float_errors(np.array)
cdef object quiet_divide = ignoring_float_errors(np.divide)
cdef object quiet_softmax_hessian = ignoring_float_errors(softmax_hessian)


cdef enum Result:
    VALUE_AND_GRADIENT
    PRODUCT
    RESIDUALS
    HESSIAN


cdef inline bint is_float32(cnp.ndarray array) noexcept:
    return array is None or cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT


cdef inline int dtype_of(const fr_kernels *kernels) noexcept:
    return cnp.NPY_FLOAT if kernels.real_size == 4 else cnp.NPY_DOUBLE


cdef inline bint is_readable(cnp.ndarray array, const fr_kernels *kernels) noexcept:
    return cnp.PyArray_TYPE(array) == dtype_of(kernels) and cnp.PyArray_ISCARRAY_RO(array)


cdef inline bint all_finite(const fr_kernels *kernels, const void *values, int64_t n) noexcept:
    return kernels.all_finite(fr_lines(<void *>values, 0), 1, n)


@cython.final
cdef class Passes:
    """`output_axis` is the shape of a model's intercept, and `features` labels X's columns."""

    cdef readonly Py_ssize_t size
    cdef Flat flat
    cdef fr_loss loss
    cdef bint mean, has_odd_weights
    cdef double l2
    cdef tuple data, output_axis
    cdef object n_threads
    cdef list features, kept_scratch
    cdef Arguments in_float64, in_float32, rescaled  # the last two are made on first use

    def __cinit__(
        self, X, y, weight, offset, str loss, tuple output_axis, double l2, bint fit_intercept,
        reduction, n_threads, list features=None,
    ):
        self.data, self.output_axis = (X, y, weight, offset), output_axis
        self.loss, self.mean, self.l2 = loss_named(loss), is_mean(reduction), l2
        self.n_threads, self.features, self.kept_scratch = n_threads, features, []
        self.flat = Flat(output_axis[0] if output_axis else 1, X.shape[1], fit_intercept)
        self.size = self.flat.n_outputs * (self.flat.n_features + fit_intercept)
        self.in_float64 = self.describe()
        self.in_float64.bind(cnp.NPY_DOUBLE)
        self.check_data()
        self.in_float64.coef = None

    cdef Arguments describe(self):
        X, y, weight, offset = self.data
        zeros = np.broadcast_to(0.0, (*self.output_axis, self.flat.n_features))
        cdef Arguments data = model_arguments(
            self.loss, len(self.output_axis), X, zeros, None, offset
        )
        data.set_labels(y, weight)
        return data

    cdef int check_data(self) except -1:
        """By the loss of the zero model, which any invalid value reaches."""
        cdef Problem p = self.in_float64.problem
        cdef cnp.ndarray unused = np.empty(p.n_outputs)
        cdef Gradient out = Gradient(0, 0, NULL, unused.data)
        p.n_held = p.n_outputs
        cdef int trouble = sum_pass(&p, self.in_float64.loss, GRADIENT, False, &out, self.n_threads)
        if trouble:
            self.in_float64.diagnose()
        self.has_odd_weights = trouble & ODD_WEIGHTS != 0
        return 0

    def value_and_gradient(self, theta):
        cdef cnp.ndarray models = self.read(theta, "theta"), values
        cdef double value
        if models.ndim == 1:
            gradient = self.evaluate(VALUE_AND_GRADIENT, models, None, &value)
            return value, self.shaped_as(theta, gradient)
        values = cnp.PyArray_SimpleNew(1, models.shape, cnp.NPY_DOUBLE)
        return values, self.evaluate(VALUE_AND_GRADIENT, models, None, <double *>values.data)

    def hessian_product(self, theta, v):
        cdef cnp.ndarray models = self.read(theta, "theta"), vectors = self.read(v, "v")
        if models.ndim == 2 and not cnp.PyArray_SAMESHAPE(models, vectors):
            check_pairing(models, vectors)
        return self.shaped_as(v, self.evaluate(PRODUCT, models, vectors, NULL))

    def residuals(self, theta):
        cdef cnp.ndarray models = self.read(theta, "theta")
        lines = self.evaluate(RESIDUALS, models, None, NULL)
        return lines.swapaxes(-1, -2) if self.output_axis else lines

    def hessian(self, theta):
        cdef cnp.ndarray models = self.read(theta, "theta")
        if models.ndim == 1:
            return self.evaluate(HESSIAN, models, None, NULL)
        dtype = cnp.PyArray_DescrFromType(self.dtype_for(models, None))
        matrices = np.empty((len(models), self.size, self.size), dtype)
        for matrix, model in zip(matrices, models):
            matrix[:] = self.evaluate(HESSIAN, model, None, NULL)
        return matrices

    cdef inline bint is_ready(self, given) noexcept:
        if not is_plain(given) or not 1 <= (<cnp.ndarray>given).ndim <= 2:
            return False
        return (<cnp.ndarray>given).shape[(<cnp.ndarray>given).ndim - 1] == self.size

    cpdef cnp.ndarray read(self, given, str name):
        """A vector of parameters, or a stack of them."""
        if self.is_ready(given):
            return <cnp.ndarray>given
        array = read_parameters(given, name, self.size)
        if self.features:
            labels = column_labels(given) if array.ndim == 2 else index_labels(given)
            self.check_labels(labels, name)
        return array

    cdef int check_labels(self, list labels, str name) except -1:
        """Refuse labels that put one of X's columns in another's place, or in the intercept's."""
        if labels is None or labels == list(range(self.size)):  # pandas' own, for no labels
            return 0
        wanted = self.features + ["the intercept"] * self.flat.has_intercept
        what = "X's columns" + " followed by the intercept" * self.flat.has_intercept
        for start in range(0, self.size, len(wanted)):
            if matching_order(labels[start : start + len(wanted)], wanted, name, what):
                raise ValueError(
                    f"The labels of {name} are {what} in another order. Give it their order, or "
                    f"pass {name}.to_numpy() to pair them by position"
                )
        return 0

    cdef inline object shaped_as(self, given, result):
        return result if self.is_ready(given) else result.reshape(np.shape(given))

    cdef inline int dtype_for(self, cnp.ndarray models, cnp.ndarray vectors) noexcept:
        if self.in_float64.fits_float32 and is_float32(models) and is_float32(vectors):
            return cnp.NPY_FLOAT
        return cnp.NPY_DOUBLE

    # Threads may share an objective. What one of them has made is never replaced by another's.
    cdef Arguments as_float32(self):
        with cython.critical_section(self):
            if self.in_float32 is None:
                data = self.describe()
                data.bind(cnp.NPY_FLOAT)
                data.coef, self.in_float32 = None, self.in_float32 or data
            return self.in_float32

    cdef Arguments with_rescaled_weights(self):
        with cython.critical_section(self):
            if self.rescaled is None:
                data = self.describe()
                data.rescale_weights(self.mean)
                data.coef, self.rescaled = None, self.rescaled or data
            return self.rescaled

    cdef object evaluate(
        self, Result kind, cnp.ndarray models, cnp.ndarray vectors, double *values
    ):
        """Where the plain arithmetic lacks the range, use float64 with the weights rescaled."""
        cdef int dtype = self.dtype_for(models, vectors)
        if not self.has_odd_weights:
            data = self.as_float32() if dtype == cnp.NPY_FLOAT else self.in_float64
            result = self.attempt(data, kind, models, vectors, values)
            if result is not None:
                return result
        result = self.attempt(self.with_rescaled_weights(), kind, models, vectors, values)
        if result is not None:
            result = quiet_array(result, cnp.PyArray_DescrFromType(dtype), copy=None)
        if result is None or not np.isfinite(result).all():
            raise overflow_error(cnp.PyArray_DescrFromType(dtype))
        return result

    cdef cnp.ndarray attempt(
        self, Arguments data, Result kind, cnp.ndarray models, cnp.ndarray vectors, double *values
    ):
        """None if anything overflowed."""
        cdef Problem p = data.problem
        cdef int64_t size = p.kernels.real_size, k = self.flat.n_outputs
        cdef int64_t n_first = count_vectors(vectors) * k
        cdef int64_t n_lines = n_first + count_vectors(models) * k
        cdef bint in_place = vectors is None and n_lines == 1 and is_readable(models, p.kernels)
        # The intercepts' sums, the intercepts, and then the lines of coef.
        cdef cnp.npy_intp n_cells = n_lines * (2 if in_place else 2 + p.n_features)
        cdef cnp.ndarray memory = cnp.PyArray_SimpleNew(1, &n_cells, dtype_of(p.kernels))
        cdef char *intercept = memory.data + n_lines * size
        cdef char *coef = models.data if in_place else intercept + n_lines * size
        memset(intercept, 0, n_lines * size)
        if in_place:
            memcpy(intercept, coef + p.n_features * size, self.flat.has_intercept * size)
        else:
            split_vectors(self.flat, p.kernels, models, coef, intercept, n_first)
        if vectors is not None:
            split_vectors(self.flat, p.kernels, vectors, coef, intercept, 0)
        if not (
            all_finite(p.kernels, coef, n_lines * p.n_features)
            and all_finite(p.kernels, intercept, n_lines)
        ):
            check_parameter(models, "theta")
            check_parameter(models if vectors is None else vectors, "v")
            return None

        cdef Gradient out = Gradient(0, 0, NULL, memory.data)
        p.coef, p.intercept, p.n_outputs, p.model_size = coef, intercept, n_lines, k
        p.kept_scratch, p.model_losses = <PyObject *>self.kept_scratch, values
        if kind == VALUE_AND_GRADIENT:
            return self.penalised_sum(&p, data.loss, GRADIENT, models, &out)
        if kind == RESIDUALS:
            return self.per_sample(&p, data.loss, models, &out)
        if data.loss != FR_SOFTMAX_ROWS:  # whose rows' sums are all of y that curvature depends on
            p.y.source.data = NULL
        if self.loss == FR_SQUARED:  # whose curvature is the same for any model
            p.offset.source.data, n_lines = NULL, n_first
        if kind == HESSIAN:
            return self.second_derivatives(&p, data.offset, &out)
        stack_vectors(&p, k, n_first // k, (n_lines - n_first) // k)
        return self.penalised_sum(&p, self.loss, HESSIAN_PRODUCT, vectors, &out)

    cdef bint run(self, Problem *p, fr_loss loss, Summand summand, Gradient *out) except -1:
        """False if anything overflowed. The caller's arrays may have changed since their check."""
        cdef int trouble = sum_pass(p, loss, summand, self.mean, out, self.n_threads)
        if p.weight_factor and out.weight > 0:
            trouble &= ~ODD_WEIGHTS
        if trouble:
            self.in_float64.diagnose()
        return not trouble & (CORRUPT | NOT_FINITE | ODD_WEIGHTS)

    cdef cnp.ndarray penalised_sum(
        self, Problem *p, fr_loss loss, Summand summand, cnp.ndarray stack, Gradient *out
    ):
        """Gradients or products, as flat vectors. The penalty adds l2 times coef to either."""
        cdef const fr_kernels *kernels = p.kernels
        cdef cnp.ndarray result = cnp.PyArray_SimpleNew(stack.ndim, stack.shape, dtype_of(kernels))
        cdef int64_t n_lines = gradient_lines(p), n_coefs = p.model_size * p.n_features, model
        cdef double unit = p.weight_factor if p.weight_factor and not self.mean else 1
        cdef const char *coef = <const char *>p.coef
        if n_lines == 0:
            return result
        out.coef = result.data
        if not self.run(p, loss, summand, out):
            return None
        if unit != 1:
            kernels.scale(<double *>out.coef, 1 / unit, out.coef, n_lines * p.n_features)
            kernels.scale(<double *>out.intercept, 1 / unit, out.intercept, n_lines)
        if self.l2:
            kernels.add_scaled(self.l2, coef, out.coef, n_lines * p.n_features)
            if not all_finite(kernels, out.coef, n_lines * p.n_features):
                return None
        for model in range(count_vectors(stack) if summand == GRADIENT else 0):
            p.model_losses[model] /= unit
            if self.l2:
                p.model_losses[model] += self.l2 / 2 * sum_of_squares(kernels, coef, n_coefs)
            if not isfinite(p.model_losses[model]):
                return None
            coef += n_coefs * kernels.real_size
        join_lines(self.flat, kernels.real_size, n_lines, result.data, <char *>out.intercept)
        return result

    cdef cnp.ndarray per_sample(self, Problem *p, fr_loss loss, cnp.ndarray models, Gradient *out):
        """The residuals, with the samples last."""
        shape = (*(<object>models).shape[:-1], *self.output_axis, p.n_samples)
        cdef cnp.ndarray lines = np.empty(shape, cnp.PyArray_DescrFromType(dtype_of(p.kernels)))
        p.per_row, p.n_held = lines.data, p.n_outputs
        if p.n_outputs and not self.run(p, loss, GRADIENT, out):
            return None
        return quiet_divide(lines, p.weight_factor, out=lines) if p.weight_factor else lines

    cdef cnp.ndarray second_derivatives(self, Problem *p, cnp.ndarray offset, Gradient *out):
        cdef int64_t k = self.flat.n_outputs, side = p.n_features + 1, size = p.kernels.real_size
        cdef int64_t output, n_passes = k if self.loss == FR_LOGISTIC else 1
        cdef bint by_pairs = self.loss == FR_SOFTMAX
        dtype = cnp.PyArray_DescrFromType(dtype_of(p.kernels))
        cdef cnp.ndarray grams = np.empty((k * (k - 1) // 2 if by_pairs else n_passes, side, side))
        cdef cnp.ndarray centre = np.zeros(side, dtype)
        cdef Problem own
        p.centre = NULL if p.sparse else centre.data  # a dense Gram matrix reads the centred copy
        p.folds_grams, out.weight = True, 1
        for output in range(n_passes if len(grams) else 0):
            own, out.coef = p[0], grams.data + output * grams.strides[0]
            if not by_pairs:
                own.n_outputs = own.model_size = 1
                own.coef = <const char *>p.coef + output * p.n_features * size
                own.intercept = <const char *>p.intercept + output * size
            if n_passes > 1 and offset is not None:
                open_feed(&own.offset, p.kernels, offset[:, output])
            if not self.run(&own, self.loss, PAIR_GRAMS if by_pairs else GRAM, out):
                return None
        cdef double divisor = out.weight if self.mean else p.weight_factor or 1
        cdef Py_ssize_t cell
        for cell in range(cnp.PyArray_SIZE(grams)):
            (<double *>grams.data)[cell] /= divisor
        side = p.n_features + self.flat.has_intercept
        assembled = quiet_softmax_hessian if by_pairs else separate_hessian
        return self.penalised_hessian(p, assembled(grams[:, :side, :side], k))

    cdef cnp.ndarray penalised_hessian(self, const Problem *p, cnp.ndarray hessian):
        """From a contiguous one in float64, which it changes. None if it overflows."""
        cdef int64_t i, side = p.n_features + self.flat.has_intercept, size = hessian.shape[0]
        cdef bint in_float32 = dtype_of(p.kernels) == cnp.NPY_FLOAT
        cdef double *on_diagonal
        for i in range(size):
            on_diagonal = <double *>hessian.data + i * (size + 1)
            on_diagonal[0] += self.l2 if i % side < p.n_features else 0
            if not on_diagonal[0] <= (FLT_MAX if in_float32 else DBL_MAX):  # which bounds the rest
                return None
        return quiet_array(hessian, np.float32) if in_float32 else hessian
