from ._arguments cimport Arguments
from ._passes cimport Gradient


cdef Arguments with_scores_as_offset(Arguments given, int dtype, n_threads)
cdef bint gradient_on_csc(Arguments given, bint mean, Gradient *out, n_threads) except -1
