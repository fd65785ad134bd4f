"""Someone else's Cython module builds on cython_kernels.pxd alone, and never needs the GIL."""

import shutil
from pathlib import Path

import pytest

import fastreg
from tests.outside_module import build_outside_module

PRELUDE = """
        import numpy as np, scipy.sparse
        import fastreg, restarts
        from fastreg.cython_kernels import Dataset, Status
        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(30_000, 20)), rng.integers(2, size=30_000, dtype=np.intc)
"""


@pytest.fixture(scope="module")
def run_outside(tmp_path_factory, run_python):
    """In another process, which keeps OpenMP out of this one and turns a deadlock into an error."""
    folder = tmp_path_factory.mktemp("outside")
    (folder / "fastreg").mkdir()
    (folder / "fastreg" / "__init__.py").touch()
    shutil.copy(Path(fastreg.__file__).with_name("cython_kernels.pxd"), folder / "fastreg")
    build_outside_module(folder)
    shutil.rmtree(folder / "fastreg")
    return lambda code: run_python(PRELUDE + code, PYTHONPATH=str(folder))


def test_prange_gives_the_bits_of_python_calls(run_outside):
    code = """
        starts = rng.normal(size=(6, 20))
        expected = starts.copy()
        losses = restarts.descend(X, y, starts, 0.5, 3)
        for w, loss in zip(expected, losses):
            for _ in range(3):
                last = fastreg.logistic_loss_grad(X, y, w)
                w -= 0.5 * last.dw
            assert loss == last.loss
        assert (starts == expected).all()
        try:
            restarts.descend(X, 2 * y, starts, 0.5, 3)
        except ValueError as error:
            print(error)
    """
    assert run_outside(code).startswith("y is out of range")


def test_foreign_threads_finish_while_the_gil_is_held(run_outside):
    """tracemalloc makes even Python's raw allocator take the GIL."""
    code = """
        import tracemalloc
        tracemalloc.start()
        w, dw = rng.normal(size=20), np.empty((4, 20))
        for matrix in (X, X.astype("f2", order="F"), scipy.sparse.csr_array(X * (X > 1))):
            for weights in (None, np.full(len(y), 1e307)):
                data = Dataset(matrix, y, sample_weight=weights)
                assert restarts.from_foreign_threads(data, w, dw) == 4 * [Status.OK]
                expected = fastreg.squared_loss_grad(matrix, y, w, sample_weight=weights)
                assert (dw == expected.dw).all()
        X[-1, -1] = np.nan
        print(restarts.from_foreign_threads(Dataset(X, y), w, dw) == 4 * [Status.NOT_FINITE])
    """
    assert run_outside(code) == "True"


def test_samples_described_by_pointers(run_outside):
    code = """
        X, W = X.astype("f4", order="F"), rng.normal(size=(3, 20)).astype("f4")
        status, loss, dW = restarts.from_pointers(X, y, W)
        expected = fastreg.softmax_loss_grad(X, y, W, reduction="sum")
        print(status is Status.OK, loss == expected.loss, (dW == expected.dw).all())
    """
    assert run_outside(code) == "True True True"
