# cython: boundscheck=False, wraparound=False
"""LAPACK without the GIL, which SciPy's Python wrappers hold. Its functions are looked up at run
time, so that the build needs no SciPy."""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer

from scipy import LowLevelCallable
from scipy.linalg import cython_lapack

ctypedef void (*Potrf)(char *, int *, double *, int *, int *) noexcept nogil
ctypedef void (*Trtri)(char *, char *, int *, double *, int *, int *) noexcept nogil


cdef void *function_named(str name) except NULL:
    capsule = LowLevelCallable.from_cython(cython_lapack, name).function
    cdef const char *signature = PyCapsule_GetName(capsule)
    if not signature.endswith(b" int *)"):
        raise ImportError(f"SciPy's {name} has an unknown signature: {signature.decode()}")
    return PyCapsule_GetPointer(capsule, signature)


cdef Potrf potrf = <Potrf>function_named("dpotrf")
cdef Trtri trtri = <Trtri>function_named("dtrtri")


def factorise_upper(double[::1, :] matrix):
    """In place, the upper R with R'R = matrix. False if that is not positive definite."""
    cdef int size = matrix.shape[0], failed, i, j
    with nogil:
        potrf(b"U", &size, &matrix[0, 0], &size, &failed)
        for j in range(size):
            for i in range(j + 1, size):
                matrix[i, j] = 0
    return not failed


def invert_upper(double[::1, :] triangle):
    """In place."""
    cdef int size = triangle.shape[0], failed
    with nogil:
        trtri(b"U", b"N", &size, &triangle[0, 0], &size, &failed)
