"""The columns' ranges, which set how far a derived grid of penalties reaches."""

import numpy as np
import pytest
import scipy.sparse as sp

from fastreg.data.columns import column_ranges
from fastreg.data.samples import Samples


def stored_twice(X):
    X = sp.csr_array(X)
    return sp.csr_array(((X.data / 2).repeat(2), X.indices.repeat(2), 2 * X.indptr), X.shape)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, stored_twice])
def test_rows_without_weight_and_cells_not_stored(form, dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(-100, 100, (60_000, 6)) * (rng.random((60_000, 6)) < 0.7)
    X[:, 0], X[:, 1], X[:, 2], X[:, 3] = 0, 7, np.abs(X[:, 2]), np.abs(X[:, 3]) + 2
    weight = np.arange(len(X)) % 3
    X[3, 1:4] = -128
    ranges = column_ranges(Samples(form(X.astype(dtype)), np.zeros(len(X)), weight))
    np.testing.assert_array_equal(ranges, np.ptp(X[weight > 0], axis=0))
