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
    """
    #if PY_VERSION_HEX >= 0x030E0000 /* a tuple keeps its hash, and would take 0 for one */
    #define forget_hash(tuple) (((PyTupleObject *)(tuple))->ob_hash = -1)
    #else
    #define forget_hash(tuple)
    #endif
    """
    void forget_hash(object)
    object PyType_GenericAlloc(PyTypeObject *cls, Py_ssize_t n_items)

cnp.import_array()


def logistic_loss_grad(
    X, y, w, b=0.0, *,
    sample_weight=None, offset=None, reduction="mean", accumulate=None, n_threads=None,
):
    """Compute the logistic loss and its gradient, in one read of X.

    A sample's loss is the binary cross entropy of `sigmoid(x @ w + b + offset)`. With several
    outputs, their losses are added. The arithmetic is float32 if `w` is float32 and X's dtype fits
    in float32, and otherwise float64.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The features, of any real dtype.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The labels: 0, 1, or probabilities between them.
    w : array-like of shape (n_features,) or (n_outputs, n_features)
        The coefficients.
    b : float or array-like of shape (n_outputs,), default=0.0
        The intercept.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 0 or more for each sample.
    offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        A known term that is added to the scores.
    reduction : {"mean", "sum"}, default="mean"
        How the samples' losses are combined. The mean is weighted, if there are weights.
    accumulate : tuple of two arrays, default=None
        Arrays `(dw, db)` to add the gradient into, and to return. This needs `reduction="sum"`.
    n_threads : int, default=None
        The most threads to use; by default, all that are allowed. The result does not depend on it.

    Returns
    -------
    LossGrad
        The named tuple `(loss, dw, db)`: the loss, and its gradient with respect to `w` and `b`.

    Examples
    --------
    >>> import fastreg
    >>> loss, dw, db = fastreg.logistic_loss_grad([[1, 0], [0, 2]], [0, 1], w=[0, 0])
    >>> round(loss, 4), dw
    (0.6931, array([ 0.25, -0.5 ]))
    """
    return loss_grad(
        FR_LOGISTIC, X, y, w, b, sample_weight, offset, reduction, accumulate, n_threads
    )


def squared_loss_grad(
    X, y, w, b=0.0, *,
    sample_weight=None, offset=None, reduction="mean", accumulate=None, n_threads=None,
):
    """Compute the squared error and its gradient, in one read of X.

    A sample's loss is `(x @ w + b + offset - y) ** 2`. With several outputs, their losses are
    added.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The features, of any real dtype.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets.
    w : array-like of shape (n_features,) or (n_outputs, n_features)
        The coefficients.
    b : float or array-like of shape (n_outputs,), default=0.0
        The intercept.
    offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        A known term that is added to the scores.
    sample_weight, reduction, accumulate, n_threads
        As in `logistic_loss_grad`.

    Returns
    -------
    LossGrad
        The named tuple `(loss, dw, db)`: the loss, and its gradient with respect to `w` and `b`.

    Examples
    --------
    >>> import fastreg
    >>> loss, dw, db = fastreg.squared_loss_grad([[1, 0], [0, 2]], [1, 3], w=[1, 1])
    >>> loss, dw
    (0.5, array([ 0., -2.]))
    """
    return loss_grad(
        FR_SQUARED, X, y, w, b, sample_weight, offset, reduction, accumulate, n_threads
    )


def softmax_loss_grad(
    X, y, W, b=None, *,
    sample_weight=None, offset=None, reduction="mean", accumulate=None, n_threads=None,
):
    """Compute the softmax cross entropy and its gradient, in one read of X.

    A sample's loss is the cross entropy of `softmax(W @ x + b + offset)`.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The features, of any real dtype.
    y : array-like of shape (n_samples,) or (n_samples, n_classes)
        For each sample, a class index from 0 to n_classes - 1, or a row of probabilities.
    W : array-like of shape (n_classes, n_features)
        The coefficients.
    b : array-like of shape (n_classes,), default=None
        The intercepts, which are 0 by default.
    offset : array-like of shape (n_samples, n_classes), default=None
        A known term that is added to the scores.
    sample_weight, reduction, accumulate, n_threads
        As in `logistic_loss_grad`.

    Returns
    -------
    LossGrad
        The named tuple `(loss, dw, db)`: the loss, and its gradient with respect to `W` and `b`.

    Examples
    --------
    >>> import fastreg, numpy as np
    >>> loss, dW, db = fastreg.softmax_loss_grad([[1, 0], [0, 2]], [0, 2], W=np.zeros((3, 2)))
    >>> round(loss, 4), dW.shape, db.shape
    (1.0986, (3, 2), (3,))
    """
    return loss_grad(
        FR_SOFTMAX, X, y, W, b, sample_weight, offset, reduction, accumulate, n_threads
    )


def logistic_proba(X, w, b=0.0, *, offset=None, n_threads=None):
    """Compute a logistic model's probabilities, `sigmoid(X @ w + b + offset)`.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The features, of any real dtype.
    w : array-like of shape (n_features,) or (n_outputs, n_features)
        The coefficients.
    b : float or array-like of shape (n_outputs,), default=0.0
        The intercept.
    offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        A known term that is added to the scores.
    n_threads : int, default=None
        The most threads to use; by default, all that are allowed. The result does not depend on it.

    Returns
    -------
    ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The probability of y = 1.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.logistic_proba([[1, 0], [0, 2]], w=[0, 1]).round(2)
    array([0.5 , 0.88])
    """
    return proba(FR_LOGISTIC, X, w, b, offset, n_threads)


def softmax_proba(X, W, b=None, *, offset=None, n_threads=None):
    """Compute a softmax model's probabilities, `softmax(X @ W.T + b + offset, axis=1)`.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The features, of any real dtype.
    W : array-like of shape (n_classes, n_features)
        The coefficients.
    b : array-like of shape (n_classes,), default=None
        The intercepts, which are 0 by default.
    offset : array-like of shape (n_samples, n_classes), default=None
        A known term that is added to the scores.
    n_threads : int, default=None
        The most threads to use; by default, all that are allowed. The result does not depend on it.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        The probability of each class. A row sums to 1.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.softmax_proba([[1, 0]], W=[[0, 0], [1, 0], [2, 0]]).round(2)
    array([[0.09, 0.24, 0.67]])
    """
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
    forget_hash(result)
    Py_INCREF(loss)
    PyTuple_SET_ITEM(result, 0, loss)
    Py_INCREF(dw)
    PyTuple_SET_ITEM(result, 1, dw)
    Py_INCREF(db)
    PyTuple_SET_ITEM(result, 2, db)
    return result
