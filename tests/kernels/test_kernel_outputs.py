"""The logistic and squared kernels with several outputs."""

import numpy as np
import pandas as pd
import pytest
from kernel_problems import (
    LAYOUTS,
    assert_refused,
    bits,
    each_dtype,
    each_layout,
    make_problem,
    placed,
    with_value,
)
from kernel_storage import between_unreadable_pages
from scipy import sparse, special

import fastreg
from fastreg.reference import loops, vectorized

each_loss = pytest.mark.parametrize("loss", ["logistic", "squared"])
each_backend = pytest.mark.parametrize("backend", [fastreg, vectorized, loops])
SHAPES = [(1, 1, 2), (3, 1, 3), (17, 5, 5), (33, 17, 7), (130, 3, 17), (700, 33, 33), (9, 600, 2)]


@each_loss
@each_dtype
@each_layout
def test_shapes(isa, loss, dtype, layout):
    for i, (n, d, k) in enumerate(SHAPES):
        problem = make_problem(loss, n, d, dtype, n_outputs=k, soft=i % 2, full=i % 3)
        arrays = placed(problem, layout, lambda vector: between_unreadable_pages(vector, True))
        result = problem.run(**arrays)
        assert (result.dw.shape, result.db.shape, result.db.dtype) == ((k, d), (k,), dtype)
        problem.check(result)


@each_loss
@pytest.mark.parametrize("backend", [vectorized, loops])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_they_are_separate_models_whose_losses_add(loss, backend, reduction):
    problem = make_problem(loss, n_outputs=3, full=True).but(reduction=reduction)
    columns = zip(problem.y.T, problem.w, problem.b, problem.offset.T, strict=True)
    each = [problem.run(backend, y=y, w=w, b=b, offset=offset) for y, w, b, offset in columns]
    losses, dw, db = zip(*each, strict=True)
    problem.check(fastreg.LossGrad(sum(losses), np.array(dw), np.array(db)))
    problem.check(problem.run(backend))


@each_loss
def test_csc_and_threads(loss):
    problem = make_problem(loss, 6000, 70, n_outputs=3, full=True)
    problem.check(X=sparse.csc_array(problem.X))
    assert bits(problem.run(n_threads=1)) == bits(problem.run(n_threads=3))


@each_loss
def test_many_equal_losses_keep_their_digits(loss):
    y = np.broadcast_to(np.float32(0.3), (4096, 3000))
    X, W = np.ones((4096, 1), np.float32), np.zeros((3000, 1), np.float32)
    expected = 3000 * (np.log(2) if loss == "logistic" else float(y[0, 0]) ** 2)
    assert getattr(fastreg, loss + "_loss_grad")(X, y, W).loss == pytest.approx(expected, 1e-6)


@each_backend
@each_dtype
@pytest.mark.parametrize("layout", [*LAYOUTS.values(), sparse.csc_array])
def test_probabilities(isa, backend, dtype, layout):
    for loss, function in ("logistic", special.expit), ("softmax", lambda z: special.softmax(z, 1)):
        p = make_problem(loss, 150, 45, dtype, n_outputs=2, full=True)
        actual = getattr(backend, loss + "_proba")(layout(p.X), p.w, p.b, offset=p.offset)
        expected = function(p.X.astype(float) @ p.w.T + p.b + p.offset).astype(dtype)
        np.testing.assert_allclose(actual, expected, 100 * np.finfo(dtype).eps, strict=True)


@each_backend
@each_loss
def test_a_scalar_intercept_serves_all_outputs(backend, loss):
    problem = make_problem(loss, n_outputs=3)
    for b in None, 0.0, 2, np.float32(0.5):
        problem.but(b=np.full(3, b or 0.0)).check(problem.run(backend, b=b))


@each_backend
def test_one_row_or_column_is_still_a_vector(backend):
    problem = make_problem("logistic")
    for w in problem.w[None], problem.w[:, None]:
        loss, dw, db = problem.run(backend, w=w, y=problem.y[:, None], b=[problem.b])
        assert (loss, dw.shape, db.shape) == (problem.run(backend).loss, w.shape, ())
        assert backend.logistic_proba(problem.X, w).shape == (70,)


@each_backend
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_accumulate(backend, n_outputs):
    problem = make_problem("logistic", n_outputs=n_outputs, full=True).but(reduction="sum")
    totals = np.zeros((5, n_outputs)).T, np.zeros(n_outputs)
    parts = [problem.rows(rows) for rows in (slice(30), slice(30, None))]
    loss = sum(part.run(backend, accumulate=totals).loss for part in parts)
    problem.check(fastreg.LossGrad(loss, *totals))


@each_loss
def test_bad_input(loss):
    problem = make_problem(loss, n_outputs=3, full=True)
    assert_refused(problem, "y", problem.y[:, 0], r"\(70, 3\), as w has 3 outputs")
    assert_refused(problem, "b", np.zeros(2), "one per output")
    assert_refused(problem, "w", problem.w.T, r"did you mean W\.T")
    assert_refused(problem, "w", with_value(problem.w, (2, 1), np.inf), "infinity at index 2, 1")
    assert_refused(problem, "y", with_value(problem.y, (9, 2), np.nan), "NaN at row 9, column 2")
    assert_refused(problem, "offset", with_value(problem.offset, (2, 1), np.inf), "infinity")
    if loss == "logistic":
        assert_refused(problem, "y", with_value(problem.y, (5, 2), 2.0), "row 5, column 2")


@each_backend
def test_outputs_in_another_order_are_refused(backend):
    problem = make_problem("logistic", n_outputs=3)
    y, W = pd.DataFrame(problem.y, columns=[*"abc"]), pd.DataFrame(problem.w, index=[*"abc"])
    problem.check(problem.run(backend, y=y, w=W))
    with pytest.raises(ValueError, match="labels of W do not match"):
        problem.run(backend, y=y, w=W[::-1])


def test_float32_that_overflows_on_the_way():
    problem = make_problem("squared", dtype=np.float32, n_outputs=3)
    problem.but(y=problem.y * np.float32(1e25)).check()
