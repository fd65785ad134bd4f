"""A path holds one converged fit for each penalty, on a grid that suits the data."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from penalty_problems import assert_same_fit, each_kind, make_model, offset_for, problem
from sklearn import clone, linear_model
from sklearn.exceptions import ConvergenceWarning

import fastreg
from fastreg import Lasso, LogisticRegression, Ridge, regularization_path
from tests.oracle import assert_optimal


@each_kind
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    "options",
    [{}, {"lower_bounds": 0}, {"standardize": True, "penalty_factor": [1, 0, 2, 1, 1, 1]}],
)
def test_every_point_is_optimal(kind, l1_ratio, options):
    X, y = problem(kind)
    arguments = {"sample_weight": np.linspace(0, 2, 200), "offset": offset_for(kind)}
    model = make_model(kind, l1_ratio, **options)
    path = regularization_path(model, X, y, penalties=6, **arguments)
    assert not hasattr(model, "coef_")
    assert len(path) == 6
    assert (np.isfinite(path.penalties) & (path.penalties > 0)).all()
    for index in range(6):
        assert_optimal(path.model_at(index), X, y, **arguments)


@each_kind
def test_an_l1_path_starts_where_the_first_feature_enters(kind):
    X, y = problem(kind)
    path = regularization_path(make_model(kind), X, y, penalties=2, eps=0.999)
    assert path.n_nonzero.tolist() == [0, 1]


@pytest.mark.parametrize("unit_of_y", [1e-6, 1, 1e6])
@pytest.mark.parametrize("model", [Ridge(), Lasso(), fastreg.ElasticNet()])
def test_the_grid_runs_from_nothing_to_nearly_all_in_any_units(model, unit_of_y):
    X, y = problem("squared")
    X, y = X[:, :3] * [1e5, 1, 1e-3], y * unit_of_y
    path, full = regularization_path(model, X, y), fastreg.LinearRegression().fit(X, y).coef_
    assert (np.abs(path.coefs[0]) < 0.1 * np.abs(full)).all()
    np.testing.assert_allclose(path.coefs[-1], full, rtol=0.03)


def test_the_lasso_path_is_scikit_learns():
    X, y = problem("squared")
    alphas, coefs, _ = linear_model.lasso_path(X, y, tol=1e-14)
    path = regularization_path(Lasso(fit_intercept=False), X, y)
    np.testing.assert_allclose(path.penalties, alphas)
    np.testing.assert_allclose(path.coefs, coefs.T, atol=1e-7)


def test_given_penalties_keep_their_order():
    X, y = problem("softmax")
    X, y = pd.DataFrame(X, columns=list("abcdef")), np.array(["x", "y", "z"])[y]
    model, Cs = LogisticRegression(l1_ratio=0.5), [1, 0.01, np.inf, 0.1, 1]
    path = pickle.loads(pickle.dumps(regularization_path(model, X, y, penalties=Cs)))
    assert path.feature_names.tolist() == list("abcdef")
    assert path.coefs.shape == (5, 3, 6)
    for index, C in enumerate(Cs):
        found, expected = path.model_at(index), clone(model).set_params(C=C).fit(X, y)
        assert found.get_params() == expected.get_params()
        np.testing.assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("constant", ["X", "y"])
def test_nothing_to_fit(constant, l1_ratio):
    X, y = problem("squared")
    X, y = (X * 0 + 0.1, y) if constant == "X" else (X, y * 0 + 0.1)
    path = regularization_path(make_model("squared", l1_ratio), X, y, penalties=5)
    assert (np.isfinite(path.penalties) & (path.penalties > 0) & path.converged).all()
    np.testing.assert_allclose(path.coefs, 0, atol=1e-12)
    np.testing.assert_allclose(path.intercepts, y.mean())


@each_kind
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_sparse_and_dense_paths_agree(kind, l1_ratio):
    X, y = problem(kind, 2000, 20)
    X = np.where(np.abs(X) < 1, 0, X) * np.geomspace(1, 500, 20)
    sparse, dense = (
        regularization_path(make_model(kind, l1_ratio), each, y, penalties=4)
        for each in (sp.csc_array(X), X)
    )
    np.testing.assert_allclose(sparse.penalties, dense.penalties)
    assert_same_fit(sparse.model_at(2), dense.model_at(2))


def test_one_warning_and_one_progress_bar(capsys):
    model = make_model("binary", max_iter=1, verbose=1)
    with pytest.warns(ConvergenceWarning) as caught:
        path = regularization_path(model, *problem("binary"), penalties=7)
    assert [each.filename for each in caught] == [__file__]
    assert not path.converged.all()
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "keywords", "error", "message"),
    [
        (fastreg.LinearRegression(), {}, TypeError, "Ridge, Lasso"),
        (Lasso, {}, TypeError, "an instance"),
        (Lasso(), {"penalties": 0}, ValueError, "at least 1"),
        (Lasso(), {"penalties": []}, ValueError, "list of values"),
        (Lasso(), {"penalties": 0.1}, ValueError, "list of values"),
        (Lasso(), {"penalties": [1, -1]}, ValueError, ">= 0"),
        (Lasso(), {"penalties": [1e308]}, ValueError, "overflows"),
        (Lasso(), {"eps": 2}, ValueError, "eps"),
        (Lasso(), {"y": np.ones((200, 2))}, ValueError, "one target"),
        (LogisticRegression(), {"penalties": [0]}, ValueError, "> 0"),
        (LogisticRegression(l1_ratio=2), {}, ValueError, "l1_ratio"),
    ],
)
def test_bad_arguments(model, keywords, error, message):
    X, y = problem("binary")
    with pytest.raises(error, match=message):
        regularization_path(model, X, **{"y": y} | keywords)


def test_cells_stored_in_parts_give_the_same_grid():
    X, y = problem("squared", 2000, 20)
    whole = sp.csr_array(X)
    halves = sp.csr_array((whole.data.repeat(2) / 2, whole.indices.repeat(2), whole.indptr * 2))
    found, expected = (regularization_path(Ridge(), x, y, penalties=3) for x in (halves, X))
    np.testing.assert_allclose(found.penalties, expected.penalties)
    assert halves.nnz == 2 * whole.nnz
