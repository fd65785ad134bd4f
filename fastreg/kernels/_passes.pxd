from ._native cimport fr_loss
from ._problem cimport Problem, Summand


cdef enum Prediction:
    SCORES
    POSITIVE_PROBA  # each output's sigmoid; for the rest, one output stands for two classes
    PROBA
    LOG_PROBA
    CLASS


cdef struct Gradient:
    double loss, weight
    void *coef  # the caller's arrays of reals, shaped as the problem's; Gram matrices are doubles
    void *intercept


cdef int sum_pass(
    Problem *p, fr_loss loss, Summand summand, bint mean, Gradient *out, object n_threads
) except -1
cdef int gradient_pass_nogil(
    Problem *p, fr_loss loss, bint mean, Gradient *out, int n_threads
) noexcept nogil
cdef int prediction_pass(
    Problem *p, fr_loss loss, Prediction kind, void *out, object n_threads
) except -1
