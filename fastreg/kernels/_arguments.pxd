cimport numpy as cnp

from ._native cimport fr_loss
from ._problem cimport Problem


cdef enum:
    AS_COEF_HAS = 2  # for `has_rows`: if it has several rows


cdef class Arguments:
    cdef Problem problem
    cdef fr_loss loss
    cdef int has_rows  # a row of coef, and a column of y and offset, for each output
    cdef bint is_csc  # until `bind` converts it
    cdef bint fits_float32  # X does
    cdef int dtype  # of the arithmetic, as a NumPy type number
    cdef object given_X, X, b
    cdef cnp.ndarray w, y, weight, offset
    cdef cnp.ndarray coef, intercept  # w and b as the kernels read them, where that is a copy
    cdef cnp.ndarray column_sources
    cdef tuple factor_sources
    cdef double scalar_intercept

    cdef int set_matrix(self, object X) except -1
    cdef int set_model(self, object w, object b, object offset) except -1
    cdef int set_labels(self, object y, object sample_weight) except -1
    cdef int bind(self, int dtype) except -1
    cdef double rescale_weights(self, bint mean) except -1
    cdef bint has_bad_coef(self) noexcept
    cdef int diagnose(self) except -1
    cdef int check_apart(self, cnp.ndarray target, str name) except -1

    cdef cnp.ndarray per_sample(self, object data, str name, bint as_vector, bint as_rows)
    cdef int set_sparse(self, object X) except -1
    cdef int set_coef(self, object w) except -1
    cdef int set_intercept(self, object b) except -1


cdef Arguments model_arguments(fr_loss loss, int has_rows, X, w, b, offset)
cdef bint is_mean(object reduction) except -1
cdef cnp.ndarray as_array(object data, str name)
cdef bint overlap(cnp.ndarray a, object b) except -1
cdef fr_loss loss_named(str name) except *


cdef inline bint is_plain(object data) noexcept:
    if not cnp.PyArray_CheckExact(data):
        return False
    cdef int number = cnp.PyArray_TYPE(<cnp.ndarray>data)
    return number <= cnp.NPY_LONGDOUBLE or number == cnp.NPY_FLOAT16
