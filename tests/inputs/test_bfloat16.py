"""bfloat16 X, from ml_dtypes or PyTorch, is read in place and gives the results of its values."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import fastreg
from fastreg.reference import loops, vectorized

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-1].copy()[::-1, ::2],
}


def as_tensor(X):
    torch = pytest.importorskip("torch")
    return torch.from_numpy(X.view(np.int16)).view(torch.bfloat16)


HOLDERS = pytest.mark.parametrize("hold", [np.asarray, as_tensor], ids=["ml_dtypes", "torch"])


def problem(n_samples=300, n_features=19):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 2, (n_samples, n_features)).astype(ml_dtypes.bfloat16)
    w = rng.normal(size=n_features).astype(np.float32) / n_features
    return X, rng.random(n_samples) < fastreg.logistic_proba(X.astype("f4"), w), w


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_finite_value_is_read_exactly(isa, dtype):
    values = np.arange(1 << 16).astype(np.uint16).view(ml_dtypes.bfloat16)
    exact = values.astype(np.float32)
    is_kept = np.isfinite(exact) & (np.abs(exact) >= np.finfo("f4").tiny)
    X = values[is_kept][None]
    _, dw, _ = fastreg.squared_loss_grad(X, [-0.5], np.zeros(X.size, dtype))
    assert dw.dtype == dtype
    np.testing.assert_array_equal(dw, exact[is_kept])


@pytest.mark.parametrize("backend", [fastreg, vectorized, loops])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_kernels(isa, backend, layout):
    X, y, w = problem(70)
    expected = vectorized.logistic_loss_grad(X.astype(float), y, w)
    loss, dw, _ = backend.logistic_loss_grad(LAYOUTS[layout](X), y, w)
    assert dw.dtype == np.float32
    assert loss == pytest.approx(expected.loss, 1e-6)
    np.testing.assert_allclose(dw, expected.dw, atol=1e-6)


@HOLDERS
def test_a_bad_cell_is_named(hold):
    X, y, w = problem()
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at row 7, column 2"):
        fastreg.logistic_loss_grad(hold(X), y, w)
    with pytest.raises(ValueError, match="infinity at row 7, column 2"):
        fastreg.LogisticRegression().fit(hold(X), y)


@HOLDERS
@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize(
    "model",
    [
        fastreg.LogisticRegression(),
        fastreg.LogisticRegression(C=np.inf),
        fastreg.LogisticRegression(l1_ratio=1, standardize=True),
        fastreg.LogisticRegressionCV(Cs=3, cv=2),
        fastreg.LinearRegression(),
        fastreg.Ridge(),
        fastreg.Lasso(0.01),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(300, 19), (4000, 19)])
def test_estimators(hold, layout, model, shape):
    X, y, _ = problem(*shape)
    wide = X.astype(float)
    expected = model.fit(wide, y).coef_, model.score(wide, y)
    X = hold(LAYOUTS[layout](X))
    np.testing.assert_allclose(model.fit(X, y).coef_, expected[0], atol=1e-4)
    assert model.score(X, y) == pytest.approx(expected[1], abs=1e-3)


@HOLDERS
def test_summary_and_descent(hold):
    X, y, w = problem()
    tables, runs = [], []
    for each in X.astype(float), hold(X):
        model = fastreg.LogisticRegression(C=np.inf).fit(each, y)
        tables.append(fastreg.summary(model, each, y).to_frame())
        runs.append(
            fastreg.gradient_descent(
                fastreg.logistic_loss_grad, each, y, w, learning_rate=0.01, n_steps=9, batch_size=99
            ).w
        )
    np.testing.assert_allclose(*tables, atol=1e-3)
    np.testing.assert_allclose(*runs, atol=1e-6)


@HOLDERS
def test_nothing_is_copied(hold):
    X, y, w = problem(200_000, 32)
    held, model = hold(X), fastreg.LogisticRegression(n_jobs=1)
    tracemalloc.start()
    try:
        fastreg.logistic_loss_grad(held, y, w, n_threads=1)
        model.fit(held, y).decision_function(held)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_tensors_as_users_hold_them():
    torch = pytest.importorskip("torch")
    X, y, w = problem()
    weight = torch.tensor(w, requires_grad=True)
    expected = fastreg.logistic_loss_grad(X, y, w)
    actual = fastreg.logistic_loss_grad(as_tensor(X).requires_grad_(), torch.tensor(y), weight)
    np.testing.assert_array_equal(actual.dw, expected.dw)
    with pytest.raises(TypeError, match=r"X is on the device meta; pass X\.cpu\(\)"):
        fastreg.logistic_proba(torch.empty(3, 19, device="meta"), w)
    with pytest.raises(TypeError, match="X must be a dense tensor"):
        fastreg.logistic_proba(torch.eye(19).to_sparse(), w)


@pytest.mark.parametrize("model", [fastreg.LogisticRegression(), fastreg.Ridge()], ids=repr)
def test_labels_and_weights_as_tensors(model):
    X, y, _ = problem()
    given = X, y.astype(X.dtype), (y + 1).astype(X.dtype)
    expected = model.fit(*given).coef_, model.score(*given)
    tensors = [as_tensor(each).requires_grad_() for each in given]
    np.testing.assert_array_equal(model.fit(*tensors).coef_, expected[0])
    assert model.score(*tensors) == expected[1]
