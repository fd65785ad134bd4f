"""A subsample is the same rows, whichever way it is read."""

from operator import add

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from fastreg.data.derived import picked
from fastreg.data.samples import Samples
from fastreg.inputs.frames import Columns
from fastreg.kernels._reductions import SAMPLED_RUN_ROWS as RUN

SUBSAMPLING = 3
PERIOD = SUBSAMPLING * RUN


def numbered(n_rows, form=np.asarray, weight=None):
    """X and y hold the row's number, in sums that are exact."""
    i = np.arange(n_rows, dtype=float)
    return Samples(form(np.c_[i, i % 7, i % 2]), i, weight, n_threads=2, weight_unit=1.0)


def check(rows, X, y, weight):
    sums = rows.sum("gradient", "squared", np.zeros((1, X.shape[1])), np.zeros(1))
    assert rows.total_weight == pytest.approx(weight.sum(), rel=1e-15)
    assert (rows.n_samples, sums.weight, sums.loss) == (len(y), weight.sum(), weight @ y**2)
    assert_array_equal(sums.for_coef[0], -2 * (weight * y) @ X)
    blocks = rows.reduce(lambda block: [np.c_[block.matrix.to_dense(), block.y]], add, 1000)
    assert_array_equal(np.vstack(blocks), np.c_[X, y][weight > 0])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, lambda X: Columns(list(X.T.copy()))])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("tail", [0, 1, RUN - 1, RUN, RUN + 1, PERIOD - 1])
def test_every_reading_has_the_same_rows(form, is_weighted, tail):
    n_rows = 5 * PERIOD + tail
    weight = np.arange(n_rows) % 5.0 if is_weighted else np.ones(n_rows)
    rows = numbered(n_rows, form, weight if is_weighted else None)
    kept = np.arange(n_rows) % PERIOD < RUN
    X, y, weight = rows.matrix.to_dense()[kept], rows.y[kept], weight[kept]
    some, columns = rows.subsampled(SUBSAMPLING), np.array([0, 2])
    check(some, X, y, weight)
    check(some.mapped(lambda part: part.replacing(y=part.y + 1)), X, y + 1, weight)
    check(some.mapped(lambda part: part.replacing(weight=part.y % 3)), X, y, y % 3)
    check(picked(some, columns, None), X[:, columns], y, weight)
    check(picked(rows, columns, None).subsampled(SUBSAMPLING), X[:, columns], y, weight)


def test_all_rows_are_kept_if_a_subsample_would_miss_the_weight():
    rows = numbered(4 * PERIOD, weight=1e-6 + (np.arange(4 * PERIOD) % PERIOD >= RUN))
    derived = picked(rows, np.array([0]), None)
    assert rows.subsampled(SUBSAMPLING) is rows
    assert derived.subsampled(SUBSAMPLING) is derived


def test_a_subsample_is_not_subsampled_again():
    rows = numbered(64 * PERIOD)
    some = rows.subsampled(SUBSAMPLING)
    assert rows.subsampled(1) is rows
    assert some.subsampled(2) is some
    assert some.subsampling_for(1) == 1
