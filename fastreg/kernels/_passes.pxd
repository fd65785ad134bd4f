from ._native cimport fr_loss
from ._problem cimport Problem


# What a pass sums over the samples.
cdef enum Summand:
    GRADIENT
    Y_TIMES_X  # y, with a column for each output, takes the place of the residuals
    CURVED_X  # curvature x X, for each output, shaped as the gradient
    CURVED_SQUARES  # the same with X squared: the Hessian's diagonal
    GRAM  # of [X 1], weighted by the sum of the outputs' curvatures
    PAIR_GRAMS  # the same for each pair of classes l < k, weighted by p_k p_l
    GRAM_AND_GRADIENT  # of one output, in float64: coef's gradient is one more row of the matrix
    DUAL_STEP  # the Hessian times a step, from stacked models: see dual_step.h


cdef enum Prediction:
    SCORES
    POSITIVE_PROBA  # of one output; for the rest, one output stands for two classes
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
