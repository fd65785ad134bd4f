from ._native cimport fr_loss
from ._problem cimport Problem


cdef struct Gradient:
    double loss
    void *coef  # the caller's arrays of reals, shaped as the problem's
    void *intercept


cdef int loss_pass(Problem *p, fr_loss loss, bint mean, Gradient *out, object n_threads) except -1
cdef int proba_pass(Problem *p, fr_loss loss, void *out, object n_threads) except -1
