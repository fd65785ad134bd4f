"""Passes over numeric columns beside factors, against the same passes over the one-hot CSR."""

import math

import numpy as np
import pytest
from factor_problems import make_frame
from kernel_passes import make_labels, make_weights
from kernel_problems import bits, each_dtype
from numpy.testing import assert_allclose

from fastreg.data.matrix import matrix_of
from fastreg.inputs.factored import NO_LEVEL, REFUSED, CodeError, Factor, Factored
from fastreg.inputs.messages import ColumnError
from fastreg.kernels._level_tallies import count_levels, one_hot
from fastreg.kernels._reductions import predict, sum_over_rows

pytestmark = pytest.mark.usefixtures("isa")

MODELS = [("logistic", 1), ("softmax", 3), ("softmax", 9), ("squared", 1), ("squared", 2)]
TOLERANCE = {np.float64: 1e-12, np.float32: 2e-5}
# Rows, numeric columns, the factors' sizes, the numeric columns' order, and the subsampling.
FRAMES = [
    (1, 2, [30, 1], "columns", 1),
    (77, 0, [5], "C", 1),
    (333, 3, [], "columns", 1),
    (301, 17, [2, 3, 4, 5, 6, 1, 2], "C", 1),
    (700, 9, [4, 11], "F", 2),
    (9001, 2, [3, 12, 2, 7], "columns", 1),
    (9001, 1, [3, 12, 5], "columns", 3),
]


def summands(loss, n_outputs, dtype):
    """Each with the number of models that it stacks."""
    found = {"gradient": 1, "curved_X": 1, "curved_squares": 1, "gram": 1}
    found |= {"hessian_product": 3, "dual_step": 2, "anchored_dual_step": 3}
    if loss == "softmax" and n_outputs < 5:
        found["pair_grams"] = 1
    if n_outputs == 1 and dtype == np.float64:
        found["gram_and_gradient"] = 1
    return found.items()


@each_dtype
@pytest.mark.parametrize(("loss", "n_outputs"), MODELS)
@pytest.mark.parametrize("full", [False, True], ids=["plain", "weights-offset-centre"])
def test_summands(loss, n_outputs, dtype, full):
    rng = np.random.default_rng(0)
    for seed, (n_rows, n_numeric, sizes, order, subsampling) in enumerate(FRAMES):
        X, csr = make_frame(n_rows, n_numeric, sizes, dtype, order, seed=seed)
        y = make_labels(loss, n_rows, n_outputs, dtype)[0]
        weight = make_weights(n_rows, dtype, True) if full else None
        offset = rng.normal(size=(n_rows, n_outputs)).astype(dtype) if full else None
        centre = rng.normal(size=X.shape[1]).astype(dtype) if full else None
        for summand, n_stacked in summands(loss, n_outputs, dtype):
            stack = rng.normal(size=(n_stacked, n_outputs, X.shape[1] + 1)).astype(dtype) / 8
            stack[:-1] /= 256  # so that no dual step is too long
            if summand != "hessian_product":
                stack = stack.reshape(-1, X.shape[1] + 1)
            beside = summand, loss, y, weight, offset, stack, centre, subsampling
            actual = run(X, *beside, 1)
            assert bits(actual) == bits(run(X, *beside, 3))
            for own, exact in zip(actual, run(csr, *beside, 1), strict=True):
                size = np.abs(exact).max(initial=0) + n_rows**0.5 * abs(stack[0]).max()
                assert np.shape(own) == np.shape(exact)
                assert_allclose(own, exact, 0, TOLERANCE[dtype] * size, err_msg=summand)


def run(X, summand, loss, y, weight, offset, stack, centre, subsampling, n_threads):
    if not isinstance(X, Factored):
        stack, centre = (a if a is None else a.astype(float) for a in (stack, centre))
    model = stack[..., :-1].copy(), stack[..., -1].copy()
    return sum_over_rows(
        summand, loss, X, y, weight, offset, *model, centre, subsampling, n_threads
    )


@pytest.mark.parametrize("n_outputs", [1, 2, 3, 20])
def test_predictions(n_outputs):
    rng = np.random.default_rng(n_outputs)
    for seed, (n_rows, *frame, _) in enumerate([*FRAMES, (9, 1, [3000, 2000], "C", 1)]):
        X, csr = make_frame(n_rows, *frame[:2], np.float32, frame[2], seed=seed)
        coef, intercept = rng.normal(size=(n_outputs, X.shape[1])), rng.normal(size=n_outputs)
        scores = predict(X, coef, intercept, "scores").reshape(n_rows, n_outputs)
        assert_allclose(scores, csr @ coef.T + intercept, rtol=0, atol=1e-13)
        assert_allclose(matrix_of(X).to_dense(float), csr.toarray(), rtol=0, atol=0)


@each_dtype
@pytest.mark.parametrize("n_outputs", [1, 4])
def test_a_levels_sum_of_equal_terms_keeps_its_digits(dtype, n_outputs):
    """The second factor's levels are too many for copies of their slots."""
    n_rows, term = 400_000, dtype(0.1)
    factors = [Factor(np.zeros(n_rows, np.int8), n_levels) for n_levels in (1, 100_000)]
    X = Factored(np.empty((n_rows, 0), dtype), factors, [0, 1])
    y, stack = np.full((n_rows, n_outputs), -term), np.zeros((n_outputs, X.shape[1] + 1), dtype)
    for_coef = run(X, "gradient", "squared", y, None, None, stack, None, 1, 1)[2]
    exact = math.fsum([2 * float(term)] * n_rows)
    assert_allclose(for_coef[:, :2], exact, rtol=1e-13 if dtype == np.float64 else 1e-7)


def readers(X):
    stack, y = np.zeros((1, X.shape[1] + 1)), np.zeros(len(X))
    yield lambda: run(X, "gradient", "logistic", y, None, None, stack, None, 1, 2)
    yield lambda: run(X, "gram", "logistic", y, None, None, stack, None, 1, 2)
    yield lambda: predict(X, stack[:, 1:], stack[:, 0], "scores")
    yield lambda: count_levels(X)
    yield lambda: one_hot(X)
    yield X.levels


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("has_table", [False, True])
def test_a_code_out_of_range_is_named(dtype, has_table):
    """At the ends of a dtype, the range must not wrap round to the other end."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    cases = [(0, 0, 3), (0, 0, high), (1, 1, 0), (1, 1, low), (max(low - 1, -(2**63)), low, high)]
    cases += [(high - 1, high, low)] * (dtype != "u8")
    for first_code, good, bad in cases:
        codes = np.full(5000, good, dtype)
        table = np.arange(3, dtype=np.int32) if has_table else None
        X = Factored(np.ones((5000, 1)), [Factor(codes, 3, table, first_code)], [1])
        assert count_levels(X)[0, 1 + good - first_code] == 5000
        codes[4321] = bad
        for read in readers(X):
            with pytest.raises(CodeError, match=f"code {bad} at row 4321, column 1"):
                read()


@pytest.mark.parametrize("entry", [REFUSED, -7, 2, 2**31 - 1])
def test_a_tables_entry_is_an_error_only_if_a_row_has_it(entry):
    table, codes = np.array([1, entry, NO_LEVEL], np.int32), np.array([0, 2, 2, 0])
    factor = Factor(codes, 2, table)
    for own in factor, factor.with_levels(np.array([1])):
        X, codes[2] = Factored(np.empty((4, 0)), [own], [0]), 2
        assert count_levels(X)[0, -1] == 2
        codes[2] = 1
        for read in readers(X):
            with pytest.raises(CodeError, match="code 1 at row 2, column 0"):
                read()


def test_a_factor_may_have_no_levels():
    factor = Factor(np.zeros(3, np.int8), 0, np.array([NO_LEVEL], np.int32))
    X = Factored(np.arange(6.0).reshape(3, 2), [factor], [1])
    assert predict(X, np.array([[1.0, 10]]), np.zeros(1), "scores").tolist() == [10, 32, 54]


@pytest.mark.parametrize(
    ("factor", "position", "message"),
    [
        (Factor(np.zeros(3), 2), 0, "vector of 3 integers"),
        (Factor(np.zeros(2, int), 2), 0, "vector of 3 integers"),
        (Factor(np.zeros(3, int), 2, np.zeros(2, np.int8)), 0, "array of int32"),
        (Factor(np.zeros(3, int), 2), 2, "positions must ascend"),
    ],
)
def test_a_malformed_operand_is_refused(factor, position, message):
    with pytest.raises(ValueError, match=message):
        predict(Factored(np.ones((3, 1)), [factor], [position]), np.ones((1, 3)), [0], "scores")


def test_a_numeric_nan_is_named_by_its_column_of_the_matrix():
    X = Factored(np.array([[1.0], [np.nan]]), [Factor(np.arange(2), 5)], [0])
    with pytest.raises(ColumnError, match="NaN at row 1, column 5"):
        next(readers(X))()
