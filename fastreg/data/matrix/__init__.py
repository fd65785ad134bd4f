"""X in memory, with a class for each way to store it. No method changes X's cells."""

from typing import Any

import numpy as np

from fastreg.inputs._compressed import Csr
from fastreg.inputs.factored import Factored
from fastreg.inputs.frames import Columns
from fastreg.kernels._sparse import as_matrix

from .csr import CsrMatrix, to_scipy
from .dense import ColumnMatrix, Matrix, bits, is_half
from .factors import FactorMatrix

__all__ = ["Matrix", "bits", "is_half", "matrix_of", "to_scipy"]

STORAGES: dict[type, type[Matrix]] = {Columns: ColumnMatrix, Csr: CsrMatrix, Factored: FactorMatrix}


def matrix_of(X: Any) -> Matrix:
    """Of anything that the kernels take."""
    X = X if type(X) is np.ndarray and X.ndim == 2 else as_matrix(X)
    return STORAGES.get(type(X), Matrix)(X)
