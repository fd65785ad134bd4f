"""Describes the factors of `Factored` to C. Their codes are checked as they are read."""

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, UINT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from ._native cimport fr_factor, fr_kernels


cdef enum:
    # Neighbours of one level add into one sum, and each waits some 10 cycles for the last. So where
    # a few rows show many such, rows take turns among copies of each slot.
    PROBED_ROWS = 64
    ROWS_PER_COPY = 64  # at least, or clearing and merging the copies costs more than they save


cdef struct Factors:
    fr_factor *each
    int64_t n_factors, n_slots, n_numeric
    int64_t *numeric_columns
    # NULL, or each column's place in a Gram matrix, then that of the ones. Only its first
    # `gram_width` columns are wanted: the heavy ones.
    const int32_t *gram_places
    int64_t gram_width


cdef inline Factors *factors_in(cnp.ndarray memory) noexcept:
    return <Factors *>memory.data


cdef inline int set_codes(
    fr_factor *f, cnp.ndarray codes, cnp.ndarray table, int64_t first_code, int64_t n_rows
) except -1:
    """The valid codes are cut to those that their dtype holds, in which C then subtracts."""
    if not cnp.PyArray_ISINTEGER(codes) or codes.ndim != 1 or codes.shape[0] != n_rows:
        raise ValueError(f"a factor's codes must be a vector of {n_rows} integers")
    if table is not None and not (
        cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(table), cnp.NPY_INT32)  # Windows has two
        and cnp.PyArray_ISCARRAY_RO(table)
    ):
        raise ValueError("a factor's table must be a contiguous array of int32")
    f.codes, f.step, f.code_size = codes.data, codes.strides[0], cnp.PyArray_ITEMSIZE(codes)
    cdef bint is_signed = cnp.PyArray_ISSIGNED(codes)
    cdef int64_t top = INT64_MAX >> max(0, 63 + is_signed - 8 * f.code_size)
    cdef int64_t lowest = max(first_code, -top - 1 if is_signed else 0)
    cdef uint64_t n_given = f.n_levels if table is None else cnp.PyArray_SIZE(table)
    cdef uint64_t n_skipped = <uint64_t>lowest - <uint64_t>first_code
    if lowest <= top and n_skipped < n_given:
        f.lowest = lowest
        f.n_codes = min(n_given - n_skipped - 1, <uint64_t>top - <uint64_t>lowest) + 1
        if table is None:
            f.first_level = n_skipped
        else:
            f.table = <const int32_t *>table.data + n_skipped
    return 0


cdef inline int log_copies_for(
    const fr_factor *f, const fr_kernels *kernels, int64_t n_rows
) noexcept nogil:
    cdef uint32_t slots[PROBED_ROWS]
    cdef int64_t i, n_repeats = 0, most = n_rows // ROWS_PER_COPY // (<int64_t>f.n_levels + 1)
    if most < 2 or not kernels.read_slots(f, n_rows // 2, PROBED_ROWS, slots):
        return 0
    for i in range(1, PROBED_ROWS):
        n_repeats += slots[i] == slots[i - 1]
    most = min(most, 12 * n_repeats // PROBED_ROWS)
    return (most >= 2) + (most >= 4) + (most >= 8)


cdef inline tuple open_factors(object X, const fr_kernels *kernels):
    """Return the memory that starts with `Factors`, and the arrays that it points into.

    With no `kernels`, each slot has one copy.
    """
    cdef int64_t n_rows, n_numeric, n_factors = len(X.factors), column = 0, j = 0, i, n_before
    n_rows, n_numeric = X.numeric.shape
    cdef cnp.npy_intp size = sizeof(Factors) + n_factors * sizeof(fr_factor) + 8 * n_numeric
    cdef cnp.ndarray memory = cnp.PyArray_SimpleNew(1, &size, cnp.NPY_UINT8)
    cdef Factors *factors = <Factors *>memset(memory.data, 0, size)
    cdef fr_factor *f
    cdef list arrays = []
    factors.each, factors.n_factors = <fr_factor *>(factors + 1), n_factors
    factors.numeric_columns, factors.n_numeric = <int64_t *>(factors.each + n_factors), n_numeric
    for i in range(n_factors + 1):
        n_before = X.positions[i] - i if i < n_factors else n_numeric
        if not j <= n_before <= n_numeric:
            raise ValueError("the factors' positions must ascend, among the frame's columns")
        while j < n_before:
            factors.numeric_columns[j], j, column = column, j + 1, column + 1
        if i == n_factors:
            break
        f = factors.each + i
        codes, f.n_levels, table, first_code = X.factors[i]
        if cnp.PyArray_ISBYTESWAPPED(<cnp.ndarray?>codes):
            codes = codes.astype(codes.dtype.newbyteorder())
        arrays.append((codes, table))
        set_codes(f, codes, table, first_code, n_rows)
        f.log_copies = log_copies_for(f, kernels, n_rows) if kernels != NULL else 0
        f.first_slot, f.first_column, f.n_heavy = factors.n_slots, column, f.n_levels
        factors.n_slots += <int64_t>f.n_levels + 1 << f.log_copies
        column += f.n_levels
    if (n_rows, column) != X.shape or factors.n_slots > UINT32_MAX:
        raise ValueError(f"X's factors do not make up its shape {X.shape}")
    return memory, arrays
