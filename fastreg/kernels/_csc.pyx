"""Products on large CSC as it lies: converting it would take several times as long.

Its arrays are the CSR of X's transpose, on which the forward and backward products swap roles.
On anything unusual this route gives up, and that through CSR then serves it or names the cause.
"""

cimport numpy as cnp

from ._arguments cimport Arguments, model_arguments
from ._blocks cimport ODD_WEIGHTS
from ._native cimport FR_SQUARED
from ._passes cimport SCORES, Gradient, prediction_pass, sum_pass
from ._problem cimport GRADIENT, Y_TIMES_X

import numpy as np

from ..inputs._compressed import Csr
from ..inputs.isolation import ignoring_float_errors

cnp.import_array()

cdef enum:
    FEWEST_VALUES = 2048  # fewer are converted in less time than the extra passes take to start


cdef bint is_worth_it(Arguments given) noexcept:
    """Several outputs take padded lines for each sample, which must not outweigh a copy of X."""
    cdef Py_ssize_t n_values = given.problem.n_stored, n_outputs = given.problem.n_outputs
    cdef Py_ssize_t n_cells = 0 if n_outputs == 1 else given.problem.n_samples * (n_outputs + 7)
    return given.is_csc and n_values >= max(FEWEST_VALUES, 2 * n_cells)


cdef Arguments on_transpose(Arguments given, cnp.ndarray coef):
    transpose = Csr(*given.X[:3], given.X.shape[::-1])
    return model_arguments(FR_SQUARED, True, transpose, coef, None, None)


cdef Arguments with_scores_as_offset(Arguments given, int dtype, n_threads):
    """The same problem with no features, and their share of the scores in the offset; or None."""
    if not is_worth_it(given):
        return None
    cdef cnp.npy_intp[2] shape = [given.problem.n_outputs, given.problem.n_samples]
    cdef cnp.ndarray scores = cnp.PyArray_SimpleNew(2, shape, dtype)
    cdef cnp.ndarray unused = cnp.PyArray_SimpleNew(1, shape, dtype)
    cdef Gradient out = Gradient(0, 0, scores.data, unused.data)
    cdef Arguments product = on_transpose(given, scores)
    product.y = given.w.reshape(shape[0], -1).T
    product.bind(dtype)
    if sum_pass(&product.problem, FR_SQUARED, Y_TIMES_X, False, &out, n_threads) & ~ODD_WEIGHTS:
        return None
    offset = scores.T if given.has_rows else scores[0]
    if given.offset is not None:
        ignoring_float_errors(np.add)(offset, given.offset, out=offset)
        if not np.isfinite(offset).all():
            return None
    cdef Arguments reduced = model_arguments(
        given.loss, given.has_rows, scores.T[:, :0], scores[:, :0], given.b, offset
    )
    reduced.y, reduced.weight = given.y, given.weight
    return reduced


cdef bint gradient_on_csc(Arguments given, bint mean, Gradient *out, n_threads) except -1:
    """False if it gave up."""
    cdef Arguments reduced = with_scores_as_offset(given, given.dtype, n_threads)
    if reduced is None:
        return False
    cdef cnp.ndarray residuals = reduced.offset.T  # each block replaces the scores that it read
    reduced.bind(given.dtype)
    reduced.problem.per_row = residuals.data
    if sum_pass(&reduced.problem, reduced.loss, GRADIENT, mean, out, n_threads):
        return False
    cdef cnp.ndarray sums = np.empty((given.problem.n_features, given.problem.n_outputs))
    cdef Arguments product = on_transpose(given, residuals.reshape(given.problem.n_outputs, -1))
    product.bind(cnp.NPY_DOUBLE)
    if prediction_pass(&product.problem, FR_SQUARED, SCORES, sums.data, n_threads):
        return False
    sums = np.ascontiguousarray(sums.T)
    return reduced.problem.kernels.scale(
        <double *>sums.data, 1 / out.weight if mean else 1, out.coef, sums.size
    )
