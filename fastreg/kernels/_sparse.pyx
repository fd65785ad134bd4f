"""X by rows: CSC turned into CSR, and some rows of CSR."""

from libc.stdint cimport INT32_MAX

import numpy as np

from ..inputs._compressed import Csc, Csr, check_compressed, corrupt
from ..inputs.arrays import OPERANDS, as_operand
from ._rearrange import join_runs, transposed


def as_matrix(X):
    """X as a 2-D array, as `Columns` or as `Csr`."""
    return by_rows(X if type(X) in OPERANDS else as_operand(X))


def by_rows(X):
    """`Csr` in place of `Csc`. Any other operand stays as it is."""
    if type(X) is not Csc:
        return X
    values, rows, indptr, shape = X
    if (parts := transposed(values, rows, indptr, shape[0])) is None:
        check_compressed(indptr, rows, shape[0])
    return tuple.__new__(Csr, parts + (shape,))


def take_rows(X, rows):
    """Those rows of `Csr`, given as a slice or as indices. Consecutive ones are views."""
    values, columns, indptr, (_, n_columns) = X
    starts, ends = indptr[:-1][rows], indptr[1:][rows]
    if ((starts < 0) | (ends < starts) | (ends > len(values))).any():
        raise corrupt("indptr decreases")
    taken = np.zeros(len(starts) + 1, np.int64)
    np.cumsum(ends - starts, out=taken[1:])
    if len(starts) and isinstance(rows, slice) and (rows.step or 1) == 1:
        values, columns = values[starts[0] : ends[-1]], columns[starts[0] : ends[-1]]
    else:
        starts = np.ascontiguousarray(starts, np.int64)
        values, columns = join_runs(values, starts, taken), join_runs(columns, starts, taken)
    if taken[-1] <= INT32_MAX:
        taken = taken.astype(indptr.dtype, copy=False)
    return tuple.__new__(Csr, (values, columns, taken, (len(starts), n_columns)))
