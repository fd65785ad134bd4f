"""Python threads share data, objectives and fitted models, with the GIL or without one."""

import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import fastreg

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
N_THREADS = 4
N_ROUNDS = 200 if IS_FREE_THREADED else 10

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 12))
y = (X[:, 0] + rng.logistic(size=400) > 0).astype(int)
each_layout = pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])


def at_once(function):
    """Each thread's result. They start together, so that they race for what is made lazily."""
    barrier = threading.Barrier(N_THREADS)

    def call(_):
        barrier.wait()
        return function()

    with ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(call, range(N_THREADS)))


@pytest.mark.skipif(not IS_FREE_THREADED, reason="needs free-threaded Python")
def test_no_extension_turns_the_gil_on(run_python):
    code = """
        import importlib, pkgutil, sys, fastreg
        for module in pkgutil.walk_packages(fastreg.__path__, "fastreg."):
            if not module.name.startswith(("fastreg.torch", "fastreg.data.dask", "fastreg.export")):
                importlib.import_module(module.name)
        print("fastreg.cython_kernels" in sys.modules, sys._is_gil_enabled())
    """
    assert run_python(code) == "True False"


@each_layout
def test_kernels(layout):
    shared, W = layout(X), X[:3]

    def call():
        return [fastreg.softmax_loss_grad(shared, y, W).dw for _ in range(N_ROUNDS)]

    np.testing.assert_array_equal(at_once(call), [call()] * N_THREADS)


@pytest.mark.parametrize("weight", [1.0, 1e-320], ids=["plain", "rescaled weights"])
def test_one_objective(weight):
    # Its passes are too large for the stack, so they share a list of scratch memory.
    wide = np.tile(X, 20).astype(np.float32)
    theta = wide[:8, :].copy() / 100

    def make():
        weights = np.full(len(y), weight)
        objective = fastreg.Objective(
            wide, y, "logistic", sample_weight=weights, fit_intercept=False
        )
        return lambda: [objective(theta)[1] for _ in range(5)]

    expected = [make()()] * N_THREADS
    for _ in range(N_ROUNDS):
        np.testing.assert_array_equal(at_once(make()), expected)


@each_layout
@pytest.mark.parametrize(
    "make",
    [
        lambda: fastreg.LogisticRegression(),
        lambda: fastreg.LogisticRegression(l1_ratio=1),
        lambda: fastreg.LinearRegression(),
        lambda: fastreg.LassoCV(alphas=3, cv=2),
        lambda: fastreg.RidgeCV(),
    ],
    ids=["l2", "l1", "least squares", "folds", "leave one out"],
)
def test_fits(make, layout):
    shared = layout(X)

    def fit():
        return [make().fit(shared, y).coef_ for _ in range(N_ROUNDS // 10)]

    np.testing.assert_array_equal(at_once(fit), [fit()] * N_THREADS)


def test_one_fitted_model():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": X[:, 0], "group": pd.Categorical(np.arange(len(X)) % 7)})

    def make():
        model = fastreg.LogisticRegression(C=np.inf).fit(frame, y)
        return lambda: (
            model.predict_proba(frame[:3]).tobytes(),
            model.predict_proba(frame).tobytes(),
            str(fastreg.summary(model, frame, y)),
        )

    expected = [make()()] * N_THREADS
    for _ in range(N_ROUNDS // 10):
        assert at_once(make()) == expected
