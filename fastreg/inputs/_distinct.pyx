"""Numbers the distinct values in an array of Python objects."""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint64_t, uintptr_t
from libc.string cimport memset

import numpy as np

cnp.import_array()

# Readers of files give equal texts one object, so most rows are known by their address alone.
cdef enum:
    SLOT_BITS = 11
cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15


def number_objects(cnp.ndarray column not None):
    """Each row's number, as int32, and the values in the order of their first rows."""
    assert cnp.PyArray_NDIM(column) == 1 and cnp.PyArray_TYPE(column) == cnp.NPY_OBJECT
    if not cnp.PyArray_ISALIGNED(column):
        column = column.copy()
    cdef Py_ssize_t i, slot, n_rows = cnp.PyArray_DIM(column, 0)
    cdef cnp.ndarray numbers = np.empty(n_rows, np.int32)
    cdef int32_t *out = <int32_t *>cnp.PyArray_DATA(numbers)
    cdef PyObject *address
    cdef PyObject *addresses[1 << SLOT_BITS]
    cdef int32_t known[1 << SLOT_BITS]
    cdef dict number_of = {}
    memset(addresses, 0, sizeof(addresses))
    for i in range(n_rows):
        address = (<PyObject **>cnp.PyArray_GETPTR1(column, i))[0]
        if address == NULL:  # NumPy reads that as None
            address = <PyObject *>None
        slot = <uintptr_t>address * GOLDEN_RATIO >> (64 - SLOT_BITS)
        if addresses[slot] != address:
            value = <object>address
            if (number := number_of.get(value)) is None:
                number = number_of[value] = len(number_of)
            addresses[slot], known[slot] = address, number
        out[i] = known[slot]
    return numbers, list(number_of)
