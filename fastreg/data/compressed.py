"""The one way from the caller's sparse arrays to SciPy.

Many of SciPy's methods sort and sum a matrix's arrays in place, and all trust its indices. So it is
only ever given a checked copy.
"""

from typing import Any

import numpy as np
import scipy.sparse

from fastreg.inputs._compressed import Csr, check_compressed


def to_scipy(X: Csr) -> Any:
    """A copy as a `csr_array`: of float32 if X is of that or a narrower float, else of float64."""
    values, columns, indptr, shape = X
    check_compressed(indptr, columns, shape[1])
    dtype = np.float32 if values.dtype.kind == "f" and values.itemsize <= 4 else np.float64
    stored = slice(indptr[-1])
    arrays = values[stored].astype(dtype), columns[stored].copy(), indptr.copy()
    return scipy.sparse.csr_array(arrays, shape)
