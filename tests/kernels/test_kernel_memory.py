"""Where the kernels read, and what they allocate."""

import ctypes
import mmap
import os
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from kernel_problems import (
    LAYOUTS,
    bits,
    each_dtype,
    each_layout,
    each_loss,
    make_problem,
    placed,
    with_int64_indices,
)

import fastreg

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs mprotect and sparse files")


def between_unreadable_pages(vector, at_end):
    """A read-only copy that touches a page whose use ends the process."""
    page = mmap.PAGESIZE
    size = (vector.nbytes // page + 1) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    start = page + (size - vector.nbytes if at_end else 0)
    copy = memory[start : start + vector.nbytes].view(vector.dtype)
    copy[:] = vector
    copy.flags.writeable = False
    mprotect = ctypes.CDLL(None).mprotect
    mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    assert mprotect(memory.ctypes.data, memory.nbytes, 0) == 0
    assert mprotect(memory.ctypes.data + page, size, mmap.PROT_READ) == 0
    return copy


@pytest.fixture(params=["start", "end"])
def guard(request):
    return lambda vector: between_unreadable_pages(vector, at_end=request.param == "end")


@posix_only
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


@posix_only
@each_dtype
@each_layout
@pytest.mark.parametrize("stored", [bool, np.int16, np.float32, np.int64])
def test_no_access_outside_inputs_that_are_converted(isa, guard, dtype, layout, stored):
    for shape in [(1, 1), (17, 7), (33, 35)]:
        problem = make_problem("softmax", *shape, dtype, full=True)
        problem = problem.but(**{n: getattr(problem, n).astype(stored) for n in ("X", "offset")})
        problem.check(**placed(problem, layout, guard))


@posix_only
@each_dtype
@pytest.mark.parametrize("name", ["sigmoid", "log_sigmoid", "softmax", "log_softmax"])
def test_no_access_outside_an_activation_input(isa, guard, name, dtype):
    function = getattr(fastreg, name)
    for shape in [(1, 1), (3, 1), (5, 3), (2, 17), (33, 7), (3, 1031)]:
        x = np.linspace(-3, 3, np.prod(shape), dtype=dtype)
        for keywords in [{"axis": 0}, {"axis": 1}] if "softmax" in name else [{}]:
            result = function(guard(x).reshape(shape), **keywords)
            np.testing.assert_array_equal(result, function(x.reshape(shape), **keywords))


def peak_memory(function, **keywords):
    tracemalloc.start()
    try:
        function(**keywords)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def read_only_map(X):
    with tempfile.TemporaryFile() as file:
        X.tofile(file)
        return np.memmap(file, X.dtype, "r", shape=X.shape)


UNCOPIED_FORMS = LAYOUTS | {
    "csr-int64": with_int64_indices,
    "memory map": read_only_map,
    "pandas": pd.DataFrame,
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-1, ::2],
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "int8": lambda X: X.astype(np.int8),
    "bool": lambda X: X > 0,
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "csr-float32": lambda X: LAYOUTS["csr"](X.astype(np.float32)),
    "csr-int8": lambda X: LAYOUTS["csr"](X.astype(np.int8)),
}


def assert_flat_memory(problem, prepare):
    """Ten times the samples must cost under one more bit for each."""
    peaks = []
    for n_samples in (50_000, 500_000):
        longer = problem.rows(np.arange(n_samples) % len(problem.y))
        peaks.append(peak_memory(longer.run, n_threads=1, **prepare(longer)))
    assert peaks[1] - peaks[0] < 450_000 / 8


@each_loss
@pytest.mark.parametrize("form", UNCOPIED_FORMS)
def test_no_copy_of_X(loss, form):
    problem = make_problem(loss, n_features=3)
    assert_flat_memory(problem, lambda longer: {"X": UNCOPIED_FORMS[form](longer.X)})


@each_loss
@each_dtype
@pytest.mark.parametrize("form", ["rows", "columns", "strided", "swapped", "float32"])
def test_no_copy_of_labels_weights_or_offsets(loss, dtype, form):
    def prepare(problem):
        arrays = {name: getattr(problem, name) for name in ("y", "sample_weight", "offset")}
        return {
            name: UNCOPIED_FORMS[form](array.astype(np.float64).reshape(len(array), -1))
            for name, array in arrays.items()
        }

    assert_flat_memory(make_problem(loss, 70, 2, dtype, soft=True, full=True), prepare)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1e-40), (np.float64, 1e307)])
def test_no_copy_of_weights_of_extreme_magnitude(dtype, scale):
    problem = make_problem("logistic", dtype=dtype, full=True)
    assert_flat_memory(problem, lambda longer: {"sample_weight": longer.sample_weight * scale})


@each_layout
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_proba_allocates_little_but_its_result(loss, layout):
    problem = make_problem(loss, n_features=3, full=True).rows(np.arange(500_000) % 70)
    peak = peak_memory(problem.proba, X=LAYOUTS[layout](problem.X), n_threads=1)
    assert problem.offset.nbytes <= peak < 1.1 * problem.offset.nbytes


def test_calls_leak_nothing_even_when_they_fail():
    problem = make_problem("softmax", 2000, 20, full=True)

    def repeat(times):
        for _ in range(times):
            problem.run(X=problem.X.copy())
            with pytest.raises(ValueError, match="NaN"):
                problem.run(X=problem.X * np.nan)

    assert peak_memory(repeat, times=100) < peak_memory(repeat, times=2) + problem.X.nbytes


@each_loss
@each_layout
def test_inputs_are_left_as_they_were(loss, layout):
    problem = make_problem(loss, soft=True, full=True)
    buffers = []

    def keep(vector):
        buffers.append(vector.copy())
        return buffers[-1]

    arrays = placed(problem, layout, keep)
    before = bits(buffers)
    problem.run(**arrays)
    assert bits(buffers) == before


@posix_only
def test_memory_map_of_more_than_2_to_the_31_values():
    n_samples, n_features, n_last = 2**21 + 40_000, 1024, 20
    with tempfile.TemporaryFile() as file:  # A hole but for the last rows: it takes no disk.
        values = np.memmap(file, np.float32, "w+", shape=n_samples * n_features)
    for loss, order in [("logistic", "C"), ("softmax", "F")]:
        last = make_problem(loss, n_last, n_features, np.float32).but(reduction="sum")
        X = values.reshape((n_samples, n_features), order=order)
        X[-n_last:] = last.X
        result = last.run(X=X, y=np.pad(last.y, (n_samples - n_last, 0)))
        X[-n_last:] = 0
        # One row of zeros, with a large weight, stands for all the others.
        last.but(
            X=np.pad(last.X, [(1, 0), (0, 0)]),
            y=np.pad(last.y, (1, 0)),
            sample_weight=np.r_[n_samples - n_last, np.ones(n_last)],
        ).check(result)
