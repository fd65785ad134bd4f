"""`fastreg.Objective`: its values against long double, and its conduct as an object."""

import copy
import gzip
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from kernel_oracle import TERMS, TOLERANCE, exact_hessian_product, exact_scores, extended
from kernel_problems import (
    LAYOUTS,
    bits,
    each_dtype,
    each_layout,
    each_loss,
    make_problem,
    placed,
)
from kernel_storage import between_unreadable_pages
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression

import fastreg
from fastreg.kernels._reductions import sum_over_rows
from fastreg.reference import loops, vectorized

each_backend = pytest.mark.parametrize("backend", [fastreg, vectorized, loops])
KINDS = {
    "logistic": {"loss": "logistic"},
    "labels": {"loss": "logistic", "n_outputs": 3, "soft": True},
    "squared": {"loss": "squared"},
    "targets": {"loss": "squared", "n_outputs": 2},
    "softmax": {"loss": "softmax", "n_classes": 4},
    "soft softmax": {"loss": "softmax", "soft": True},
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def objective_of(problem, backend=fastreg, **changes):
    names = "X", "y", "loss", "sample_weight", "offset", "reduction"
    arguments = {name: getattr(problem, name) for name in names}
    if problem.loss == "softmax":
        arguments["n_classes"] = len(problem.w)
    return backend.Objective(**arguments | changes)


def draw(f, problem, *stack):
    """Two arrays of parameters, whose scores are of order 1."""
    values = np.random.default_rng(0).normal(size=(2, *stack, f.size))
    return (values / np.sqrt(problem.X.shape[1])).astype(problem.w.dtype)


def everything(f, theta, v):
    return *f(theta), f.hessp(theta, v), f.residuals(theta), f.hessian(theta)


def check_product(f, problem, theta, v, product):
    data = problem.sample_weight, problem.offset, problem.reduction, theta.dtype
    pairs = f.unpack(theta), f.unpack(v)
    exact = exact_hessian_product(problem.loss, problem.X, problem.y, *pairs, *data)
    exact.check(product, f"the product for X of {problem.X.shape}")


def check_model(f, problem, theta, value, gradient):
    w, b = f.unpack(theta)
    problem.but(w=w, b=b).check(fastreg.LossGrad(value, *f.unpack(gradient)))


@each_kind
@each_dtype
@each_layout
def test_values_gradients_and_products(isa, kind, dtype, layout):
    shapes = (1, 1, 1), (5, 17, 2), (33, 3, 9), (600, 6, 3), (40, 300, 1)
    for i, (n, d, m) in enumerate(shapes):
        problem = make_problem(n_samples=n, n_features=d, dtype=dtype, full=i % 2, **kind)
        problem = problem.but(reduction="sum" if i % 3 else "mean")
        arrays = placed(problem, layout, lambda vector: between_unreadable_pages(vector, True))
        f = objective_of(problem, **{k: v for k, v in arrays.items() if k not in "wb"})
        thetas, vectors = draw(f, problem, m)
        value, gradient = f(thetas[0])
        assert (type(value), gradient.dtype, gradient.shape) == (float, dtype, (f.size,))
        check_model(f, problem, thetas[0], value, gradient)
        check_product(f, problem, thetas[0], vectors[0], f.hessp(thetas[0], vectors[0]))
        for model in zip(thetas, *f(thetas), strict=True):
            check_model(f, problem, *model)
        for pair in zip(thetas, vectors, f.hessp(thetas, vectors), strict=True):
            check_product(f, problem, *pair)
        for pair in zip(vectors, f.hessp(thetas[0], vectors), strict=True):
            check_product(f, problem, thetas[0], *pair)


@each_kind
@each_dtype
@each_layout
def test_residuals(isa, kind, dtype, layout):
    problem = make_problem(n_samples=300, dtype=dtype, full=True, **kind)
    f = objective_of(problem, X=LAYOUTS[layout](problem.X), l2=3.0)
    thetas, _ = draw(f, problem, 3)
    for theta, residuals in zip(thetas, f.residuals(thetas), strict=True):
        scores = exact_scores(problem.X, *f.unpack(theta), problem.offset, dtype)
        tolerance = TOLERANCE[np.dtype(dtype)]
        exact = TERMS[problem.loss](scores[0], extended(problem.y), scores[1], tolerance)[1]
        exact = type(exact)(*(problem.sample_weight[:, None] * part for part in exact))
        for actual in residuals, f.residuals(theta):
            assert (actual.shape, actual.dtype) == (problem.offset.shape, dtype)
            exact.check(actual, "a residual")


@each_kind
@each_dtype
@each_layout
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("stack", [(), (2,), (0,)])
def test_it_agrees_with_its_twin(kind, dtype, layout, fit_intercept, stack):
    problem = make_problem(dtype=dtype, full=True, **kind)
    settings = {"X": LAYOUTS[layout](problem.X), "l2": 0.3, "fit_intercept": fit_intercept}
    f, twin = (objective_of(problem, each, **settings) for each in (fastreg, vectorized))
    theta, v = draw(f, problem, *stack)
    tolerance = 10 * TOLERANCE[np.dtype(dtype)]
    for ours, theirs in zip(everything(f, theta, v), everything(twin, theta, v), strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


@each_loss
@each_layout
def test_long_sums_of_equal_terms_in_float32(isa, loss, layout):
    for n_features in 2, 32:
        row = make_problem(loss, 1, n_features, np.float32)
        row = row.but(X=np.full((1, n_features), 0.7, np.float32))
        f = objective_of(row, X=LAYOUTS[layout](row.X.repeat(50_000, 0)), y=row.y.repeat(50_000))
        thetas, vectors = draw(f, row, 2)
        theta, v = thetas[0] * 0, abs(vectors[0])
        check_product(f, row, theta, v, f.hessp(theta, v))
        for model in zip(thetas * 0, *f(thetas * 0), strict=True):
            check_model(f, row, *model)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@each_layout
def test_long_sums_of_equal_terms_in_a_hessian(loss, layout):
    row = make_problem(loss, 1, 2).but(X=np.array([[0.7, 1 / 3]]))
    f = objective_of(row, X=LAYOUTS[layout](row.X.repeat(500_000, 0)), y=row.y.repeat(500_000))
    theta, _ = draw(f, row)
    np.testing.assert_allclose(f.hessian(theta), objective_of(row).hessian(theta), 1e-13)


def test_a_long_penalty_in_float32():
    f = fastreg.Objective(sparse.csr_array((1, 1 << 20), dtype="f4"), [0], "squared", l2=2.0)
    theta = np.append(np.full(1 << 20, 0.7, np.float32), np.float32(0))
    assert f(theta)[0] == pytest.approx(2**20 * float(theta[0]) ** 2, 1e-6)


@each_kind
@pytest.mark.parametrize("layout", LAYOUTS.values())
def test_the_same_bits_at_any_thread_count(kind, layout):
    problem = make_problem(n_samples=20_001, n_features=9, full=True, **kind)
    one, three = (objective_of(problem, X=layout(problem.X), n_threads=n) for n in (1, 3))
    theta, v = draw(one, problem, 2)
    assert bits(everything(one, theta, v)) == bits(everything(three, theta, v))
    for pair in zip(theta, v, one.hessp(theta, v), strict=True):
        check_product(one, problem, *pair)
    check_product(one, problem, theta[0], v[0], one.hessp(theta[0], v[0]))


@each_loss
def test_one_model_has_the_kernels_bits(loss):
    problem = make_problem(loss, 3000, 20, full=True)
    value, gradient = (f := objective_of(problem))(
        np.c_[np.atleast_2d(problem.w), problem.b].ravel()
    )
    assert bits((value, *f.unpack(gradient))) == bits(problem.run())


@each_kind
def test_the_solvers_have_the_same_product(kind):
    p = make_problem(full=True, **kind).but(reduction="sum")
    centre = p.X.mean(axis=0)
    f = objective_of(p, X=p.X - centre)
    stack, _ = draw(f, p, 3)
    lines = stack.reshape(3, -1, 6)
    data = p.X, None, p.sample_weight, p.offset
    sums = sum_over_rows(
        "hessian_product", p.loss, *data, lines[..., :-1], lines[..., -1], centre, 1, 1
    )
    actual = np.column_stack(sums[2:]).reshape(2, -1)
    np.testing.assert_allclose(actual, f.hessp(stack[2], stack[:2]), 1e-12, 1e-13)


@each_kind
@pytest.mark.parametrize(
    ("dtype", "scale"), [("d", 1e-200), ("d", 1e200), ("f", 1e-20), ("f", 1e30)]
)
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_weights_of_any_magnitude(kind, dtype, scale, reduction):
    problem = make_problem(dtype=dtype, full=True, **kind).but(reduction=reduction)
    unit = scale if reduction == "sum" else 1
    weights = problem.sample_weight.astype(float) * scale
    f, plain = objective_of(problem, sample_weight=weights, l2=unit), objective_of(problem, l2=1)
    theta, v = draw(f, problem)
    units = unit, unit, unit, scale, unit
    results = zip(everything(f, theta, v), everything(plain, theta, v), units, strict=True)
    for ours, exact, factor in results:
        slack = 10 * TOLERANCE[np.dtype(dtype)] * np.abs(exact).max()
        np.testing.assert_allclose(ours / factor, exact, 0, slack, strict=True)


@each_kind
@each_dtype
def test_weights_whose_sum_overflows(kind, dtype):
    problem = make_problem(dtype=dtype, **kind)
    f, plain = objective_of(problem, sample_weight=np.full(70, 1e307)), objective_of(problem)
    theta, v = draw(f, problem)
    check_model(f, problem, theta, *f(theta))
    check_product(f, problem, theta, v, f.hessp(theta, v))
    np.testing.assert_allclose(f.hessian(theta), plain.hessian(theta), atol=1e-6, strict=True)


@each_kind
@each_layout
def test_rows_of_weight_zero_may_be_huge(kind, layout):
    problem = make_problem(full=True, **kind)
    X = np.where(problem.sample_weight[:, None], problem.X, 1.7e308)
    f, plain = objective_of(problem, X=LAYOUTS[layout](X)), objective_of(problem)
    theta, v = 3 * draw(f, problem, 3)
    for ours, theirs in zip(everything(f, theta, v), everything(plain, theta, v), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-12, 1e-12)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_scores_that_overflow_float32_on_the_way(loss):
    X = np.array([[2.0**100, -(2.0**100), 1], [0, 0, 2]], np.float32)
    f = fastreg.Objective(X, [0, 1], loss, sample_weight=[2.0**-100, 1], fit_intercept=False)
    theta = np.resize(np.float32([2**40, 2**40, 0.5, 2**40, 2**40, 1]), f.size)
    v = np.eye(f.size, dtype="f4")[2]
    for ours, wide in zip(
        everything(f, theta, v), everything(f, np.float64(theta), v), strict=True
    ):
        np.testing.assert_allclose(ours, wide, 1e-5)
    with pytest.raises(ValueError, match="overflows float32"):
        fastreg.Objective(X, [0, 1], loss, fit_intercept=False).hessian(theta)
    for method in f, f.residuals, f.hessian, lambda theta: f.hessp(theta, v):
        with pytest.raises(ValueError, match="overflows float64"):
            method(np.float64(theta) * 1e290)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_saturated_rows_keep_their_curvature(loss):
    f = fastreg.Objective([[1.0]], [1], loss, fit_intercept=False)
    theta, v = np.array([0.0, 50])[-f.size :], np.array([0.0, 1])[-f.size :]
    assert f.hessp(theta, v)[-1] == pytest.approx(np.exp(-50), 1e-13, 0)
    assert f.hessian(theta)[-1, -1] == pytest.approx(np.exp(-50), 1e-13, 0)


@each_layout
def test_probabilities_that_were_rounded(isa, layout):
    problem = make_problem("softmax", 600, soft=True, full=True)
    problem = problem.but(y=problem.y.astype(ml_dtypes.bfloat16).astype(float))
    f = objective_of(problem, X=LAYOUTS[layout](problem.X))
    theta, v = draw(f, problem)
    check_product(f, problem, theta, v, f.hessp(theta, v))
    check_product(f, problem, theta, v, f.hessian(theta) @ v)


FORMS = {
    "list": np.ndarray.tolist,
    "uint8": lambda X: X.astype(np.uint8),
    "bfloat16": lambda X: X.astype(ml_dtypes.bfloat16),
    "swapped": lambda X: X.astype(">f4"),
    "columns": lambda X: pd.DataFrame(X).astype({0: np.int16, 1: np.float32}),
    "csc": sparse.csc_array,
    "coo": sparse.coo_matrix,
}


@pytest.mark.parametrize("form", FORMS)
def test_data_as_users_hold_it(form):
    problem = make_problem("softmax", 5000, 3)
    problem = problem.but(X=np.round(abs(problem.X) * 3))
    f = fastreg.Objective(FORMS[form](problem.X), pd.Series(problem.y), "softmax")
    plain = objective_of(problem)
    theta, v = draw(f, problem, 2)
    odd = np.asfortranarray(theta[::-1], ">f8")[::-1], v.tolist()
    for g in f, pickle.loads(pickle.dumps(f)), copy.deepcopy(f):
        for ours, theirs in zip(everything(g, *odd), everything(plain, theta, v), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-12, 1e-13)


def test_earlier_pickles_open():
    """Of an array, CSR and a frame's columns. The last two name classes of `fastreg.inputs`."""
    saved = gzip.decompress(Path(__file__).with_name("objectives.pickle.gz").read_bytes())
    rows, theta = np.arange(4096), np.array([0.3, -0.2, 0.1, 0.5])
    cells = np.arange(4096 * 3).reshape(-1, 3) % 5
    for f, X in zip(pickle.loads(saved), [cells, cells * (rows < 9)[:, None], cells], strict=True):
        expected = vectorized.Objective(X, rows % 2, "logistic", l2=0.5)(theta)
        np.testing.assert_allclose(np.hstack(f(theta)), np.hstack(expected), 1e-12)


@each_backend
@pytest.mark.parametrize(
    ("loss", "y", "n_features", "size"),
    [("softmax", [0, 0], 2, 3), ("softmax", [[2], [0]], 0, 3), ("logistic", [[1], [0]], 0, 1)],
)
def test_degenerate_sizes(backend, loss, y, n_features, size):
    f = backend.Objective(np.ones((2, n_features)), y, loss)
    assert f.size == size
    np.testing.assert_allclose(f.hessian(np.ones(size)), f.hessp(np.ones(size), np.eye(size)))
    empty = backend.Objective(np.ones((2, 0)), y, loss, fit_intercept=False)
    assert empty([])[0] == pytest.approx(f(np.zeros(size))[0])
    assert empty.hessian([]).shape == (0, 0)


@each_backend
def test_unpack(backend):
    X, theta = np.ones((3, 2)), np.arange(6.0)
    w, b = backend.Objective(X, [0, 1, 1], "softmax").unpack(theta)
    assert (w.tolist(), b.tolist()) == ([[0, 1], [3, 4]], [2, 5])
    w, b = backend.Objective(X, [0, 1, 1], "logistic").unpack(theta[:3])
    assert (w.tolist(), b, type(b)) == ([0, 1], 2, np.float64)
    w, b = backend.Objective(X, [0, 1, 1], "squared", fit_intercept=False).unpack(
        theta.reshape(3, 2)
    )
    assert (w.tolist(), b.tolist()) == ([[0, 1], [2, 3], [4, 5]], [0, 0, 0])


@pytest.mark.parametrize("method", ["L-BFGS-B", "trust-ncg", "trust-constr", "trust-exact"])
def test_scipy_reaches_scikit_learns_optimum(method):
    p = make_problem("logistic", 200)
    f = fastreg.Objective(p.X, p.y, "logistic", l2=1.0, reduction="sum")
    second = {"L-BFGS-B": {}, "trust-exact": {"hess": f.hessian}}.get(method, {"hessp": f.hessp})
    fit = optimize.minimize(f, np.zeros(f.size), jac=True, method=method, tol=1e-12, **second)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(p.X, p.y)
    np.testing.assert_allclose(fit.x, np.append(peer.coef_, peer.intercept_), atol=1e-6)


def test_threads_may_share_one():
    problem = make_problem("softmax", 3000, 20, np.float32, full=True)
    f, twin = objective_of(problem), objective_of(problem)
    calls = [draw(f, problem, m).astype(dtype) for m in range(1, 5) for dtype in "fd"] * 3
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda call: bits(everything(f, *call)), calls)]
    assert results == [bits(everything(twin, *call)) for call in calls]


@each_loss
def test_memory_does_not_grow_with_the_samples(loss):
    problem = make_problem(loss, 400_000, 4, np.float32)
    tracemalloc.start()
    try:
        f = objective_of(problem, n_threads=1)
        theta, v = draw(f, problem, 16)
        f(theta), f.hessp(theta, v), f.hessian(theta[0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400_000


def test_it_works_with_numpy_alone(run_python):
    code = """
        import sys, fastreg
        f = fastreg.Objective([[1.0], [2.0]], [0, 2], "softmax")
        theta = [0] * f.size
        f(theta), f.hessp(theta, theta), f.hessian(theta), f.residuals(theta)
        print(f, {"scipy", "sklearn", "ml_dtypes"} & set(sys.modules))
    """
    assert run_python(code) == "<Objective: softmax loss on X of shape (2, 1), l2=0, size=6> set()"
