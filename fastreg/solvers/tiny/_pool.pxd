cimport numpy as cnp

from fastreg.kernels._native cimport fr_block, fr_kernels
from fastreg.problem._separable cimport Term

from ..curvature._dense_model cimport DenseModel


cdef enum:
    LINE = 8  # doubles in a cache line, and in the widest vector


cdef struct Column:
    Term unit  # at a strength of 1
    Py_ssize_t index  # among the parameters
    double last_x, last_slope  # at the strength before the last


cdef class Pool:
    cdef readonly Py_ssize_t size, n_working
    cdef Py_ssize_t n_samples, stride
    cdef cnp.ndarray table, lines
    cdef list arrays
    cdef const fr_kernels *kernels
    cdef fr_block block
    cdef DenseModel model
    cdef double strength
    cdef Column *columns
    cdef Term *terms  # of the working set, at `strength`
    cdef double *x
    cdef double *slopes
    cdef double *target
    cdef double *spare
    cdef double *X
    cdef double *curvatures
    cdef double *scaled

    cdef void *held(self, Py_ssize_t size) except NULL
    cdef void swap(self, Py_ssize_t j, Py_ssize_t k) noexcept nogil
    cdef void extrapolate(self, double of_slopes, double of_x) noexcept nogil
    cdef Py_ssize_t review(self) noexcept nogil
    cdef void product(self, double *coef, double *scores) noexcept nogil
    cdef void transposed_product(
        self, double *lines, Py_ssize_t n_lines, Py_ssize_t n_columns, double *out
    ) noexcept nogil
    cdef bint extend_hessian(self) noexcept nogil
    cdef double minimise(self, double negligible) except? -1 nogil
