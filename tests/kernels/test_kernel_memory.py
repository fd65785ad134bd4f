"""What the kernels allocate and write."""

import mmap
import sys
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

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs private maps")
MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0  # `mmap` names it from Python 3.13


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
    # Pages that are only read are all one page of zeros. A file's would each fill the page cache.
    pages = mmap.mmap(-1, 4 * n_samples * n_features, mmap.MAP_PRIVATE | MAP_NORESERVE)
    values = np.frombuffer(pages, np.float32)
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
