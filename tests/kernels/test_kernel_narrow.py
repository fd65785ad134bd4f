"""uint8, float16 and bfloat16 X, which the products for one output widen in their registers."""

import os
import tracemalloc
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from kernel_problems import bits, make_problem
from kernel_storage import between_unreadable_pages, with_steps

import fastreg

pytestmark = [
    pytest.mark.parametrize("stored", [np.uint8, np.float16, ml_dtypes.bfloat16]),
    pytest.mark.parametrize("order", "CF"),
]

# Lines come in tiles of 8, 4, 2 and 1, and end in any part of a vector. Short rows are transposed.
LINES_AND_LENGTHS = [(n % 17 + 1, n) for n in (*range(1, 18), *range(111, 130))]
# Around the chains, slabs and panels of a long line, and the blocks of many lines.
LINES_AND_LENGTHS += [(3, 513), (15, 1025), (2, 4099), (67, 200), (263, 97)]


def narrow_problem(shape, stored, loss="logistic", full=False):
    """Its X holds, in float32, values that fit the narrow type."""
    problem = make_problem(loss, *shape, np.float32, full=full)
    if stored is np.uint8:
        problem = problem.but(X=np.minimum(100 * abs(problem.X), 255), w=problem.w / 100)
    return problem.but(X=problem.X.astype(stored).astype(np.float32))


def along_lines(order, across, along):
    """A pair for the lines of X and for their cells, as one for its rows and columns."""
    return (across, along) if order == "C" else (along, across)


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
def test_values_and_no_access_outside_X(isa, stored, order):
    for index, size in enumerate(LINES_AND_LENGTHS):
        loss = "squared" if index % 3 == 0 else "logistic"
        problem = narrow_problem(along_lines(order, *size), stored, loss, full=index % 2)
        for at_end, gap, step in (False, 0, 1), (True, 0, 1), (True, 1, 2), (True, 0, -1):
            place = partial(between_unreadable_pages, at_end=at_end, gap=gap)
            X = with_steps(problem.X.astype(stored), order, along_lines(order, step, 1), place)
            problem.check(X=X)
            if loss == "logistic":
                np.testing.assert_allclose(problem.proba(X=X), problem.proba(), atol=2e-6)


def test_lines_that_share_their_memory(isa, stored, order):
    problem = narrow_problem((131, 133), stored)
    cells = problem.X.astype(stored).ravel()
    for step in 0, 1:
        steps = along_lines(order, step * cells.itemsize, cells.itemsize)
        X = np.lib.stride_tricks.as_strided(cells, problem.X.shape, steps)
        problem.but(X=X.astype(np.float32)).check(X=X)


def test_every_finite_value_is_read_exactly(isa, stored, order):
    values = np.arange(2**16, dtype=np.uint16).view(stored)
    size = abs(values.astype(np.float32))
    values = values[(size >= np.finfo(np.float32).tiny) & (size < np.inf)]
    X = np.zeros((2, len(values)), stored, order)
    X[0] = values
    w = np.zeros(len(values), np.float32)
    dw = fastreg.squared_loss_grad(X, [-0.5, 0], w, reduction="sum").dw
    np.testing.assert_array_equal(dw, values.astype(np.float32))


def test_a_bad_cell_is_named_although_its_weight_and_coefficient_are_0(isa, stored, order):
    problem = narrow_problem((131, 127), stored, full=True)
    problem.w[[0, 64, 126]] = problem.sample_weight[[0, 77, 130]] = 0
    cells = [(0, 126, np.nan), (77, 64, np.inf), (130, 0, -np.inf), (130, 126, np.nan)]
    for row, column, value in cells:
        X, w = problem.X.astype(stored, order), problem.w.copy()
        if stored is np.uint8:  # whose zeros must not hide a bad coefficient
            X[:, column], w[column], cause = 0, value, f"w contains .* {column}"
        else:
            X[row, column], cause = value, f"X contains .* row {row}, column {column}"
        for function in problem.run, problem.proba:
            with pytest.raises(ValueError, match=cause):
                function(X=X, w=w)


def test_X_that_is_prefetched_and_shared_among_threads(isa, stored, order):
    """Over 24 MB of rows that repeat, so that the oracle needs only the first."""
    problem = narrow_problem((101, 139), stored)
    repeats = 1900 // np.dtype(stored).itemsize
    X = problem.X.astype(stored)
    X = np.tile(X, (repeats, 1)) if order == "C" else np.tile(X.T.copy(), repeats).T
    results = [problem.run(X=X, y=np.tile(problem.y, repeats), n_threads=n) for n in (1, 3)]
    problem.check(results[0])
    assert bits(results[0]) == bits(results[1])


def test_no_block_is_converted(isa, stored, order):
    if isa == "baseline":
        pytest.skip("only AVX2 and AVX-512 widen in registers")
    problem, peaks = narrow_problem((64, 4000), stored), []
    for X in problem.X.astype(np.float32, order), problem.X.astype(stored, order):
        tracemalloc.start()
        try:
            problem.run(X=X, n_threads=1)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < peaks[0] + 4000 * 4  # not one row more than float32, which needs no copy
