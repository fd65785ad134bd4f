"""Takes SciPy's sparse matrices as compressed rows or columns, and refuses corrupt ones.

It is compiled because on a small matrix these checks would take longer than the pass.
"""

cimport numpy as cnp

import sys
from collections import namedtuple

import numpy as np

cnp.import_array()

# The kernels check each index as they use it.
Csr = namedtuple("Csr", ["values", "columns", "indptr", "shape"], module=__name__)
Csc = namedtuple("Csc", ["values", "rows", "indptr", "shape"], module=__name__)


cpdef bint is_sparse(data) except -1:
    # Whoever holds a sparse matrix has imported SciPy, so there is no need to import it here.
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and isinstance(data, (sparse.sparray, sparse.spmatrix))


def as_compressed(X, as_values):
    """`Csc` for CSC, and `Csr` for any other format. `as_values` checks the array of values."""
    layout, shape = X.format, X.shape
    if layout not in ("csr", "csc"):
        check_before_conversion(X)
        X = X.tocsr()
    values, indices, indptr = as_values(X.data, "X"), as_indices(X.indices), as_indices(X.indptr)
    check_lengths(indptr, indices, values, shape[layout == "csc"])
    return tuple.__new__(Csc if layout == "csc" else Csr, (values, indices, indptr, shape))


cpdef object corrupt(str cause):
    return ValueError(f"X has a corrupt sparse structure: {cause}")


cdef bint has_index_dtype(cnp.ndarray array) noexcept:
    return cnp.PyArray_ISSIGNED(array) and cnp.PyArray_ITEMSIZE(array) >= 4


cdef cnp.ndarray as_indices(indices):
    cdef cnp.ndarray array = indices if cnp.PyArray_CheckExact(indices) else np.asarray(indices)
    if not cnp.PyArray_ISINTEGER(array) or array.ndim != 1:
        held = f"{array.dtype} {np.shape(array)}"
        raise corrupt(f"its indices must be a vector of integers, got {held}")
    is_ready = has_index_dtype(array) and cnp.PyArray_ISCARRAY_RO(array)
    return array if is_ready else array.astype(np.int64)


cdef int check_lengths(indptr, indices, cnp.ndarray values, Py_ssize_t n_lines) except -1:
    cdef Py_ssize_t n_indices = len(indices), first, last
    if len(indptr) != n_lines + 1:
        raise corrupt(f"indptr has {len(indptr)} entries, not {n_lines + 1}")
    if values.ndim != 1 or values.shape[0] != n_indices:
        raise corrupt(f"it has {np.size(values)} values for {n_indices} indices")
    first, last = indptr[0], indptr[n_lines]
    if first != 0 or not 0 <= last <= n_indices:
        raise corrupt(f"indptr runs from {first} to {last}, for {n_indices} indices")
    return 0


cdef int check_range(indices, bound) except -1:
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < bound:
            raise corrupt(f"its indices must be from 0 to {bound - 1}, got index {index}")
    return 0


def check_compressed(indptr, indices, bound):
    if (indptr[1:] < indptr[:-1]).any():
        raise corrupt("indptr decreases")
    check_range(indices[: indptr[-1]], bound)


cdef int check_before_conversion(X) except -1:
    """SciPy's conversions trust the indices, and crash on bad ones."""
    n_rows, n_columns = X.shape
    if X.format == "coo":
        for indices, bound in ((X.row, n_rows), (X.col, n_columns)):
            if indices.shape != X.data.shape:
                raise corrupt(f"it has {X.data.size} values for {indices.size} indices")
            check_range(as_indices(indices), bound)
    elif X.format == "bsr":
        height, width = X.data.shape[1:] if X.data.ndim == 3 else (0, 0)
        if not height or not width or n_rows % height or n_columns % width:
            raise corrupt(f"blocks of shape {X.data.shape[1:]} do not tile its shape {X.shape}")
        indptr, indices = as_indices(X.indptr), as_indices(X.indices)
        check_lengths(indptr, indices, X.data[:, 0, 0], n_rows // height)
        check_compressed(indptr, indices, n_columns // width)
    elif X.format == "lil":
        if len(X.rows) != n_rows or [*map(len, X.rows)] != [*map(len, X.data)]:
            raise corrupt("its rows differ in length from its data or its shape")
    elif X.format == "dia":
        if X.data.ndim != 2 or X.offsets.shape != X.data.shape[:1]:
            raise corrupt(f"it has data of shape {X.data.shape} for {X.offsets.size} offsets")
        reach = max(*X.shape, 1 << 30)  # a diagonal may lie outside, but SciPy cuts it to 32 bits
        is_near = (-reach <= X.offsets) & (X.offsets <= reach)
        if X.offsets.dtype not in (np.int32, np.int64) or not is_near.all():
            raise corrupt(f"its offsets must be int32 or int64, from {-reach} to {reach}")
    return 0
