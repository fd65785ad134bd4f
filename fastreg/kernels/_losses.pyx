"""The public functions of a linear model: losses with their gradients, and probabilities."""

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM
from libc.math cimport isfinite

from ._accumulate cimport add_gradient, check_targets
from ._arguments cimport AS_COEF_HAS, Arguments, is_mean, model_arguments
from ._batches cimport has_few_values, on_stored_columns
from ._blocks cimport NOT_FINITE, ODD_WEIGHTS, SUSPECT
from ._csc cimport gradient_on_csc, with_scores_as_offset
from ._native cimport FR_LOGISTIC, FR_SOFTMAX, FR_SQUARED, fr_loss
from ._passes cimport POSITIVE_PROBA, PROBA, Gradient, Prediction, prediction_pass, sum_pass
from ._problem cimport GRADIENT

import numpy as np

from fastreg.result import LossGrad

from ..inputs.axes import check_kernel_labels
from ..inputs.diagnose import overflow_error
from ..inputs.isolation import ignoring_float_errors
from ..inputs.messages import ColumnError


cdef extern from "Python.h":
    object PyType_GenericAlloc(PyTypeObject *cls, Py_ssize_t n_items)

cnp.import_array()


def logistic_loss_grad(
    X, y, w, b=0.0, *,
    sample_weight=None, offset=None, reduction="mean", accumulate=None, n_threads=None,
):
    """Binary cross entropy of sigmoid(X @ w + b + offset), and its gradient, in one read of X.

    X is (n_samples, n_features), dense or sparse; y is (n_samples,), in [0, 1]; w is
    (n_features,). Returns the named tuple (loss, dw, db).

    For several outputs, w is (n_outputs, n_features), b is (n_outputs,) or a scalar, and y and
    offset are (n_samples, n_outputs). The outputs' losses are added.

    sample_weight, offset: one value per sample.
    reduction: "mean" (weighted, if there are weights) or "sum".
    accumulate: arrays (dw, db) to add the gradient into, and to return. Needs reduction="sum".
    n_threads: None uses all that are allowed. The result does not depend on it.
    """
    return loss_grad(
        FR_LOGISTIC, X, y, w, b, sample_weight, offset, reduction, accumulate, n_threads
    )


def squared_loss_grad(
    X, y, w, b=0.0, *,
    sample_weight=None, offset=None, reduction="mean", accumulate=None, n_threads=None,
):
    """Mean of (X @ w + b + offset - y) ** 2, and its gradient, in one read of X.

    Shapes, keywords and result are those of `logistic_loss_grad`.
    """
    return loss_grad(
        FR_SQUARED, X, y, w, b, sample_weight, offset, reduction, accumulate, n_threads
    )


def softmax_loss_grad(
    X, y, W, b=None, *,
    sample_weight=None, offset=None, reduction="mean", accumulate=None, n_threads=None,
):
    """Cross entropy of softmax(X @ W.T + b + offset), and its gradient, in one read of X.

    W is (n_classes, n_features), b is (n_classes,) and offset is (n_samples, n_classes).
    y holds a class index, or a row of probabilities, for each sample.
    The rest is as in `logistic_loss_grad`.
    """
    return loss_grad(
        FR_SOFTMAX, X, y, W, b, sample_weight, offset, reduction, accumulate, n_threads
    )


def logistic_proba(X, w, b=0.0, *, offset=None, n_threads=None):
    """sigmoid(X @ w + b + offset), of shape (n_samples,).

    If w has a row for each of several outputs, the result is (n_samples, n_outputs).
    The arguments are those of `logistic_loss_grad`.
    """
    return proba(FR_LOGISTIC, X, w, b, offset, n_threads)


def softmax_proba(X, W, b=None, *, offset=None, n_threads=None):
    """softmax(X @ W.T + b + offset) of each sample, of shape (n_samples, n_classes)."""
    return proba(FR_SOFTMAX, X, W, b, offset, n_threads)


cdef object loss_grad(
    fr_loss loss, X, y, w, b, sample_weight, offset, reduction, accumulate, n_threads
):
    cdef bint mean = is_mean(reduction)
    cdef Arguments given = read_model(loss, X, w, b, offset), arguments = given
    given.set_labels(y, sample_weight)
    if not (is_bare(y) and is_bare(sample_weight) and is_bare_model(w, b, offset)):
        check_kernel_labels(given.has_rows, X, y, w, b, sample_weight, offset)
    cdef cnp.ndarray columns = None
    if accumulate is not None:
        if mean:
            raise ValueError('accumulate needs reduction="sum": a sum of means is not a mean')
        totals = check_targets(accumulate, given)
        if has_few_values(given):
            arguments, columns = on_stored_columns(given)

    cdef double scalar_db  # a 0-d array would add a tenth to a small call
    cdef cnp.ndarray dw = empty(arguments.w.ndim, arguments.w.shape, arguments.dtype), db = None
    cdef Gradient out = Gradient(0, 0, cnp.PyArray_DATA(dw), &scalar_db)
    if arguments.has_rows or accumulate is not None:
        db = empty(arguments.has_rows, arguments.w.shape, arguments.dtype)
        out.intercept = cnp.PyArray_DATA(db)

    cdef int trouble = 0
    if not (arguments.is_csc and gradient_on_csc(arguments, mean, &out, n_threads)):
        arguments.bind(arguments.dtype)
        trouble = SUSPECT if arguments.has_bad_coef() else 0
        trouble |= sum_pass(&arguments.problem, arguments.loss, GRADIENT, mean, &out, n_threads)
    if trouble:
        diagnose(given, X, y, offset)
    if trouble & (NOT_FINITE | ODD_WEIGHTS):
        db = empty(arguments.has_rows, arguments.w.shape, arguments.dtype)
        out.loss = redo_with_more_range(arguments, mean, dw, db, n_threads)
        out.intercept = cnp.PyArray_DATA(db)

    if accumulate is not None:
        result = named(out.loss, totals[0], totals[1])  # nothing may fail after the totals change
        add_gradient(totals, dw, db, columns)
        return result
    if arguments.has_rows:
        return named(out.loss, dw, db)
    return named(out.loss, dw, cnp.PyArray_ToScalar(out.intercept, dw))


cdef inline Arguments read_model(fr_loss loss, X, w, b, offset):
    return model_arguments(loss, True if loss == FR_SOFTMAX else AS_COEF_HAS, X, w, b, offset)


cdef inline bint is_bare(object data) noexcept:
    """Whether it is sure to have no labels."""
    return data is None or cnp.PyArray_Check(data) or cnp.PyArray_IsAnyScalar(data)


cdef inline bint is_bare_model(object w, object b, object offset) noexcept:
    return is_bare(w) and is_bare(b) and is_bare(offset)


cdef int diagnose(Arguments arguments, X, y, offset) except -1:
    try:
        return arguments.diagnose()
    except ColumnError as error:
        error.name_column(X=X, y=y, offset=offset)
        raise


cdef double redo_with_more_range(
    Arguments arguments, bint mean, cnp.ndarray dw, cnp.ndarray db, n_threads
) except? -1:
    """For valid input of extreme size: work in float64, with the weights rescaled."""
    cdef cnp.ndarray wide_dw = np.empty_like(dw, float), wide_db = np.empty_like(db, float)
    cdef Gradient out = Gradient(0, 0, cnp.PyArray_DATA(wide_dw), cnp.PyArray_DATA(wide_db))
    cdef double factor = arguments.rescale_weights(mean)
    sum_pass(&arguments.problem, arguments.loss, GRADIENT, mean, &out, n_threads)
    divide = ignoring_float_errors(np.divide)
    divide(wide_dw, factor, out=dw)
    divide(wide_db, factor, out=db)
    out.loss /= factor
    if not (isfinite(out.loss) and np.isfinite(dw).all() and np.isfinite(db).all()):
        raise overflow_error(dw.dtype)
    return out.loss


cdef object proba(fr_loss loss, X, w, b, offset, n_threads):
    cdef Arguments arguments = read_model(loss, X, w, b, offset)
    if not is_bare_model(w, b, offset):
        check_kernel_labels(arguments.has_rows, X, None, w, b, None, offset)
    cdef cnp.ndarray out = try_proba(arguments, arguments.dtype, n_threads)
    if out is not None:
        return out
    diagnose(arguments, X, None, offset)
    out = try_proba(arguments, cnp.NPY_DOUBLE, n_threads)
    if out is None:
        raise overflow_error("float64")
    return cnp.PyArray_Cast(out, arguments.dtype)


cdef cnp.ndarray try_proba(Arguments arguments, int dtype, n_threads):
    cdef cnp.npy_intp[2] shape = [arguments.problem.n_samples, arguments.problem.n_outputs]
    cdef cnp.ndarray out = empty(1 + arguments.has_rows, shape, dtype)
    if arguments.is_csc:
        arguments = with_scores_as_offset(arguments, dtype, n_threads) or arguments
    arguments.bind(dtype)
    if arguments.has_bad_coef():
        return None
    cdef Prediction kind = PROBA if arguments.loss == FR_SOFTMAX else POSITIVE_PROBA
    cdef void *data = cnp.PyArray_DATA(out)
    trouble = prediction_pass(&arguments.problem, arguments.loss, kind, data, n_threads)
    return None if trouble else out


cdef inline cnp.ndarray empty(int ndim, cnp.npy_intp *shape, int dtype):
    return <cnp.ndarray>cnp.PyArray_SimpleNew(ndim, shape, dtype)


cdef object named(object loss, object dw, object db):
    """LossGrad(loss, dw, db), without the Python call that would slow a small problem by half."""
    result = PyType_GenericAlloc(<PyTypeObject *><PyObject *>LossGrad, 3)
    Py_INCREF(loss)
    PyTuple_SET_ITEM(result, 0, loss)
    Py_INCREF(dw)
    PyTuple_SET_ITEM(result, 1, dw)
    Py_INCREF(db)
    PyTuple_SET_ITEM(result, 2, db)
    return result
