"""CSC that is large enough to be read in place, as the rows of its transpose."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from kernel_problems import (
    assert_refused,
    bits,
    each_dtype,
    each_loss,
    make_problem,
    moved,
    with_value,
)
from kernel_storage import STORED_DTYPES, between_unreadable_pages
from scipy import sparse

SHAPE = 131, 67


@each_loss
@each_dtype
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", [SHAPE, (1, 5000), (5000, 1), (3001, 203)])
def test_values(isa, loss, dtype, full, shape):
    problem = make_problem(loss, *shape, dtype, n_classes=3 + 6 * full, soft=full, full=full)
    problem = problem.but(reduction="sum" if full else "mean")
    X = moved(sparse.csc_array(problem.X), partial(between_unreadable_pages, at_end=True))
    result = problem.run(X=X)
    problem.check(result)
    assert result.dw.dtype == result.db.dtype == dtype
    assert bits(result) == bits(problem.run(X=X, n_threads=1))
    if loss != "squared":
        actual, expected = problem.proba(X=X), problem.proba()
        np.testing.assert_allclose(actual, expected, atol=30 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("stored", STORED_DTYPES)
@pytest.mark.parametrize("shape", [SHAPE, (9, 7)])
def test_every_dtype_of_values(stored, shape):
    problem = make_problem("softmax", *shape)
    problem = problem.but(X=problem.X != 0)
    X = sparse.csc_array(problem.X)
    X.data = between_unreadable_pages(X.data.astype(stored), at_end=True)
    problem.check(X=X)


@each_loss
def test_accumulate(loss):
    problem = make_problem(loss, *SHAPE).but(reduction="sum")
    totals = np.zeros(problem.w.shape), np.zeros(problem.b.shape)
    problem.check(X=sparse.csc_array(problem.X), accumulate=totals)


@each_loss
def test_no_copy_is_made(loss):
    problem = make_problem(loss, 1000, 2000)
    X = sparse.csc_array(problem.X)
    tracemalloc.start()
    problem.run(X=X, n_threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * X.data.nbytes


@each_loss
def test_bad_values_are_named(loss):
    problem = make_problem(loss, *SHAPE, full=True)
    dense = problem.X * (np.arange(SHAPE[1]) != 3)
    problem = problem.but(X=sparse.csc_array(dense))
    with_nan = sparse.csc_array(with_value(dense, (100, 5), np.nan))
    assert_refused(problem, "X", with_nan, "NaN at row 100, column 5")
    assert_refused(problem, "w", with_value(problem.w, (..., 3), np.inf), "infinity")
    assert_refused(problem, "b", problem.b * np.nan, "NaN")
    assert_refused(problem, "offset", with_value(problem.offset, 7, np.inf), "row 7")
    assert_refused(problem, "y", problem.y[1:], r"X has shape \(131, 67\)")
    assert_refused(problem, "sample_weight", -problem.sample_weight, "negative")


@each_loss
@pytest.mark.parametrize(
    ("name", "value"), [("indices", -1), ("indices", SHAPE[0]), ("indptr", 1), ("indptr", 10**6)]
)
def test_corrupt_structure(loss, name, value):
    problem = make_problem(loss, *SHAPE)
    X = sparse.csc_array(problem.X)
    getattr(X, name)[40] = value
    assert_refused(problem, "X", X, "corrupt sparse structure")


@each_dtype
def test_weights_of_extreme_size(dtype):
    problem = make_problem("logistic", *SHAPE, dtype, full=True)
    for factor in (1e-200, 1e200):
        weights = problem.sample_weight.astype(float) * factor
        problem.check(X=sparse.csc_array(problem.X), sample_weight=weights)
