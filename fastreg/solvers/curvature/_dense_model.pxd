cimport cython
cimport numpy as cnp

from fastreg.kernels._native cimport fr_kernels
from fastreg.problem._separable cimport Term

from .._cholesky cimport Cholesky


@cython.final
cdef class DenseModel:
    cdef readonly cnp.ndarray hessian
    cdef readonly double smallest_pivot  # as a share of its diagonal, in the last Newton's step
    cdef cnp.ndarray triangle, members, work
    cdef const fr_kernels *kernels
    cdef Py_ssize_t n, stride  # the coordinates in use, and the Hessian's side
    cdef Cholesky factor
    cdef bint sweeps_fell_short
    cdef double jitter
    cdef double *H
    cdef double *slope  # of the model, at x
    cdef double *step
    cdef double *target
    cdef double *downhill
    cdef double *factored_l2  # of each coordinate in the factor, and -1 for the others
    cdef double *x
    cdef const Term *terms

    cdef void resize(self, Py_ssize_t n) noexcept nogil
    cdef void drop(self, Py_ssize_t j) noexcept nogil
    cdef int check_signals(self) except -1 nogil
    cdef int search(self, double negligible, bint is_final) except -1 nogil
    cdef bint settle(self, double negligible, double total, bint skips_active) except -1 nogil
    cdef void add_row(self, Py_ssize_t j, double factor, double *to) noexcept nogil
    cdef void move(self, Py_ssize_t j, double value) noexcept nogil
    cdef (double, bint) sweep(self, bint skips_active) noexcept nogil
    cdef double sweeps_per_newton(self) noexcept nogil
    cdef double l2_if_active(self, Py_ssize_t j) noexcept nogil
    cdef void forget_factor(self) noexcept nogil
    cdef void leave(self, Py_ssize_t row) noexcept nogil
    cdef int factorise_active(self) except -1 nogil
    cdef int factorise_anew(self) except -1 nogil
    cdef bint factorise_by_lapack(self) except -1 with gil
    cdef double least_curvature(self) noexcept nogil
    cdef double step_on_active(self) except -1 nogil
