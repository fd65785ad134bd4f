"""`tol`, `gap_` and `converged_` tell the truth."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from fit_problems import Shape, each_classifier, each_layout, plain_problem, random_problem
from sklearn.exceptions import ConvergenceWarning

import fastreg
from tests.oracle import assert_optimal, true_gap

ITERATED = {
    "tall binary": Shape(40_000, 20, 2),
    "tall softmax": Shape(20_000, 8, 4),
    "many parameters": Shape(2000, 80, 20),
    "sparse binary": Shape(3000, 8000, 2, sparse=True),
    "sparse softmax": Shape(1000, 3000, 4, sparse=True),
    "sparse squared": Shape(4000, 10_000, 0, sparse=True),
}
each_iterated_shape = pytest.mark.parametrize("shape", ITERATED.values(), ids=ITERATED)


@each_iterated_shape
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6])
def test_tol_bounds_the_gap_and_the_estimate_is_honest(shape, tol):
    model, arguments, description = random_problem(shape, seed=100)
    model.set_params(tol=tol).fit(**arguments)
    gap = true_gap(model, **arguments)
    assert model.converged_
    assert model.gap_ <= tol
    assert gap <= tol, description
    assert gap <= 10 * model.gap_ + 1e-10, description


@each_iterated_shape
@pytest.mark.parametrize("max_iter", [1, 3])
def test_fit_that_is_cut_short_says_so(shape, max_iter):
    model, arguments, description = random_problem(shape, seed=101)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.set_params(max_iter=max_iter, tol=1e-6).fit(**arguments)
    gap = true_gap(model, **arguments)
    assert np.max(model.n_iter_) <= max_iter
    if model.converged_:
        assert gap <= 1e-6, description
        assert not caught
    else:
        assert [warning.category for warning in caught] == [ConvergenceWarning]
        assert model.gap_ > 1e-6
        assert model.gap_ >= min(gap, 1) / 100, description


def test_warm_start_finishes_a_fit_that_was_cut_short():
    X, y = plain_problem("softmax")
    model = fastreg.LogisticRegression(max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(X, y)
    assert not model.converged_
    assert_optimal(model.set_params(max_iter=1000).fit(X, y), X, y)


@each_classifier
@each_layout
def test_warm_start_from_a_fit_in_other_units(kind, layout):
    Z, y = plain_problem(kind)
    model = fastreg.LogisticRegression(warm_start=True).fit(Z, y)
    X = layout(5000 - 1000 * Z)  # The old coefficients now saturate every probability.
    assert_optimal(model.fit(X, y), X, y)


@each_classifier
def test_unreachable_tol_ends_at_rounding_level(kind):
    X, y = plain_problem(kind, 5000, 10)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = fastreg.LogisticRegression(tol=1e-300, max_iter=1000).fit(X, y)
    assert np.max(model.n_iter_) < 200
    assert true_gap(model, X, y) < 1e-13


@each_classifier
@pytest.mark.parametrize("C", [1e-10, 1e-4, 1e6, 1e12])
def test_extreme_penalties(kind, C):
    X, y = plain_problem(kind)
    assert_optimal(fastreg.LogisticRegression(C=C).fit(X, y), X, y)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_very_tall_fit_is_a_small_part_of_a_standard_error_off(layout):
    X, y = plain_problem("binary", 2_000_000, 2)
    X = layout(X.astype(np.float32))
    model = fastreg.LogisticRegression(C=np.inf).fit(X, y)
    # A summed loss that is too high by e leaves each coefficient within sqrt(2 e) standard errors.
    excess = true_gap(model, X, y) * len(y) * np.log(2)
    assert np.sqrt(2 * excess) < 0.1
