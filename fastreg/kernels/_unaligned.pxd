"""Numbers that may lie at any address, as those of an array that came over a socket do."""

cdef extern from *:
    """
    typedef float unaligned_float __attribute__((aligned(1)));
    typedef double unaligned_double __attribute__((aligned(1)));
    """
    ctypedef float unaligned_float
    ctypedef double unaligned_double

ctypedef fused unaligned_real:
    unaligned_float
    unaligned_double
