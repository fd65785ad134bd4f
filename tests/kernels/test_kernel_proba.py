"""The fused forward passes, against SciPy on exact scores."""

import numpy as np
import pandas as pd
import pytest
from kernel_oracle import TOLERANCE, Bounded, exact_scores
from kernel_problems import LAYOUTS, each_dtype, each_layout, make_problem
from scipy import sparse, special

import fastreg


def assert_proba_matches_scipy(problem, X):
    dtype = problem.w.dtype
    scores, slack = exact_scores(problem.X, problem.w, problem.b, problem.offset, dtype)
    if problem.loss == "logistic":
        expected, slack = special.expit(scores[:, 0]), slack[:, 0]
    else:
        expected = special.softmax(scores, axis=1)
        slack = slack + (expected * slack).sum(axis=1, keepdims=True)
    result = problem.proba(X=X)
    assert (result.shape, result.dtype) == (expected.shape, dtype)
    allowed = expected * (TOLERANCE[dtype] + slack) + np.finfo(dtype).tiny
    Bounded(expected, allowed).check(result, f"proba for X of {problem.X.shape}")


@each_dtype
@each_layout
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_proba_shapes(isa, loss, dtype, layout):
    sizes = [(n, 1 + n % 11, 2 + n % 7) for n in (*range(1, 19), 63, 64, 65, 1025, 20_001)]
    for index, (*shape, n_classes) in enumerate([*sizes, (70, 1030, 13), (70, 9, 300)]):
        problem = make_problem(loss, *shape, dtype, n_classes=n_classes, full=index % 2)
        assert_proba_matches_scipy(problem, LAYOUTS[layout](problem.X))


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize("convert", [np.int8, np.ndarray.tolist, pd.DataFrame, sparse.coo_array])
def test_proba_of_other_forms(loss, convert):
    problem = make_problem(loss)
    problem = problem.but(X=problem.X.round())
    assert_proba_matches_scipy(problem, convert(problem.X))


@each_dtype
def test_proba_at_extreme_scores_with_the_default_intercept(isa, dtype):
    scores = np.array([50, -50, 800, -800, 1e4, -1e4], dtype)
    tolerance = TOLERANCE[scores.dtype]
    proba = fastreg.logistic_proba(scores[:, None], dtype([1]))
    np.testing.assert_allclose(proba, special.expit(scores), rtol=tolerance)
    X = np.vstack([np.outer(scores, dtype([1, 0, -0.5])), dtype([-1000, -1001, -999])])
    proba = fastreg.softmax_proba(X, np.eye(3, dtype=dtype))
    np.testing.assert_allclose(proba, special.softmax(X, axis=1), rtol=tolerance)
    np.testing.assert_allclose(proba.sum(axis=1), 1, rtol=tolerance)


def test_proba_redoes_float32_overflow_in_float64(isa):
    X, w = np.float32([[2.0**100, 2.0**100]]), np.float32([2.0**30, -(2.0**30)])
    half = np.float32(0.5)
    np.testing.assert_array_equal(fastreg.logistic_proba(X, w), half[None], strict=True)
    np.testing.assert_array_equal(fastreg.softmax_proba(X, np.stack([w, -w])), half)
