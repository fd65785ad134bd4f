"""Arrays that touch an unreadable page: one access outside them ends the process."""

import os
from functools import partial

import numpy as np
import pytest
from kernel_passes import (
    MODELS,
    check_dual_step,
    check_picked_columns,
    check_predictions,
    check_summands,
)
from kernel_problems import (
    LAYOUTS,
    each_dtype,
    each_layout,
    each_loss,
    make_problem,
    moved,
    placed,
)
from kernel_storage import STORED_DTYPES, between_unreadable_pages

import fastreg

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")


@pytest.fixture(params=["start", "end", "misaligned"])
def guard(request):
    at_end, gap = request.param != "start", int(request.param == "misaligned")
    return partial(between_unreadable_pages, at_end=at_end, gap=gap)


@each_loss
@each_dtype
@each_layout
def test_no_access_outside_the_inputs(isa, guard, loss, dtype, layout):
    shapes = [(1, 1), (2, 35), (3, 2), (16, 3), (17, 7), (32, 9), (64, 17), (131, 1), (1025, 5)]
    for index, shape in enumerate([*shapes, (48, 131)]):
        problem = make_problem(
            loss, *shape, dtype, n_classes=2 + index, soft=index % 2, full=index % 3
        )
        arrays = placed(problem, layout, guard)
        problem.check(**arrays)
        if loss != "squared":
            arrays = {name: arrays[name] for name in arrays.keys() - {"y", "sample_weight"}}
            expected = problem.proba(X=LAYOUTS[layout](problem.X))
            np.testing.assert_array_equal(problem.proba(**arrays), expected)


@each_dtype
@each_layout
def test_no_access_outside_inputs_that_are_converted(isa, guard, dtype, layout):
    for shape in [(1, 1), (17, 7), (33, 35)]:
        problem = make_problem("softmax", *shape, dtype, n_classes=2, full=True)
        # Every dtype holds 0 and 1.
        arrays = {name: getattr(problem, name) > 0 for name in ("X", "offset", "sample_weight")}
        problem = problem.but(**arrays)
        for stored in STORED_DTYPES:
            given = {name: array.astype(stored) for name, array in arrays.items()}
            given["X"] = LAYOUTS[layout](problem.X)
            if layout == "csr":
                given["X"].data = given["X"].data.astype(stored)
            else:
                given["X"] = given["X"].astype(stored)
            given["y"] = problem.y.astype(stored)
            problem.check(**{name: moved(array, guard) for name, array in given.items()})


@each_dtype
@each_layout
def test_no_access_outside_the_inputs_of_the_solvers_passes(isa, guard, dtype, layout):
    shapes = [(1, 1), (3, 17), (17, 2), (32, 8), (65, 35)]
    store = partial(moved, place=guard)
    for index, ((loss, n_outputs), shape) in enumerate(
        zip(MODELS * 2, sorted(shapes * 2), strict=True)
    ):
        X_layout, full = LAYOUTS[layout], index % 2
        check_summands(loss, n_outputs, shape, X_layout, dtype, full, store=store)
        check_dual_step(loss, n_outputs, shape, X_layout, dtype, full, store=store)
        check_predictions(n_outputs, shape, X_layout, dtype, full, store=store)


@each_dtype
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_no_access_outside_the_matrix_whose_columns_are_picked(guard, dtype, index_dtype):
    for shape in [(1, 1), (3, 17), (65, 35)]:
        for step in (1, 2, 100):
            check_picked_columns(shape, dtype, index_dtype, step, guard)


@each_dtype
@pytest.mark.parametrize("name", ["sigmoid", "log_sigmoid", "softmax", "log_softmax"])
def test_no_access_outside_an_activation_input(isa, guard, name, dtype):
    function = getattr(fastreg, name)
    for shape in [(1, 1), (3, 1), (5, 3), (2, 17), (33, 7), (3, 1031)]:
        x = np.linspace(-3, 3, np.prod(shape), dtype=dtype)
        for keywords in [{"axis": 0}, {"axis": 1}] if "softmax" in name else [{}]:
            result = function(guard(x).reshape(shape), **keywords)
            np.testing.assert_array_equal(result, function(x.reshape(shape), **keywords))
