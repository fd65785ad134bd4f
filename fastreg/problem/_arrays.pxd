"""Reads arrays that the solvers made themselves, at less cost than a memoryview."""

cimport numpy as cnp


cdef inline double *doubles(cnp.ndarray array, Py_ssize_t size) except NULL:
    assert cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array)
    assert cnp.PyArray_SIZE(array) == size
    return <double *>cnp.PyArray_DATA(array)
