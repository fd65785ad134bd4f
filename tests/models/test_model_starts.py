"""Starts that are set by hand, and `max_iter=0`, which returns the start."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from model_problems import assert_same_fit, problem
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastreg
from fastreg import ElasticNet, Lasso, LogisticRegression

MODELS = [
    LogisticRegression(),
    LogisticRegression(C=np.inf),
    LogisticRegression(l1_ratio=1),
    LogisticRegression(C=np.inf, firth=True),
    fastreg.LinearRegression(),
    fastreg.Ridge(),
    Lasso(0.01),
    ElasticNet(0.01, l1_ratio=0),
    fastreg.LogisticRegressionCV(Cs=2, cv=2),
    fastreg.ElasticNetCV(alphas=2, cv=2),
]
WARM = [clone(m).set_params(warm_start=True) for m in MODELS if "warm_start" in m.get_params()]
each_warm_model = pytest.mark.parametrize("model", WARM, ids=repr)
COEF = [0.5, -1, 2, 0]


def unmoved(model, *data):
    with pytest.warns(ConvergenceWarning, match="max_iter is 0"):
        return model.set_params(max_iter=0).fit(*data)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    ("shape", "form"), [((200, 4), np.array), ((20, 90), np.array), ((12_000, 4), sp.csr_array)]
)
def test_no_step_leaves_zeros(model, shape, form):
    X, y = problem(2, *shape)
    model = unmoved(clone(model), form(X), y)
    assert not any(map(np.any, (model.coef_, model.intercept_, model.n_iter_, model.converged_)))
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3"):
        model.fit(form(X), y)


def test_no_step_keeps_the_bounds_for_every_target_and_penalty():
    X, y = problem(3)
    Y = np.column_stack([y, -y])
    assert (unmoved(fastreg.Ridge([1, 2], lower_bounds=0.5), X, Y).coef_ == 0.5).all()
    with pytest.warns(ConvergenceWarning, match="max_iter is 0"):
        path = fastreg.regularization_path(LogisticRegression(max_iter=0, upper_bounds=-1), X, y)
    assert (path.coefs == -1).all()


@each_warm_model
@pytest.mark.parametrize(
    "start",
    [
        {"coef_": np.array([COEF])},
        {"coef_": COEF},
        {"intercept_": 3},
        {"coef_": [COEF], "intercept_": [3.0], "classes_": np.arange(2)},
        {"coef_": pd.Series(COEF, list("abcd"))[::-1]},
        {"coef_": pd.DataFrame([COEF], columns=list("abcd"))[list("badc")]},
    ],
)
def test_a_start_set_by_hand(model, start):
    X, y = problem()
    X = pd.DataFrame(X, columns=list("abcd"))
    first, second = clone(model), clone(model)
    for each in (first, second):
        vars(each).update(start)
    assert_same_fit(first.fit(X, y), clone(model).fit(X, y))
    assert unmoved(second, X, y).coef_.ravel().tolist() == (COEF if "coef_" in start else [0] * 4)
    assert second.intercept_ == 3 * ("intercept_" in start)


@each_warm_model
@pytest.mark.parametrize(
    "start", [{"coef_": np.ones(5)}, {"coef_": np.ones((4, 1))}, {"intercept_": [1, 2]}]
)
def test_a_start_of_the_wrong_shape(model, start):
    model = clone(model)
    vars(model).update(start)
    with pytest.raises(ValueError, match=r"warm_start needs a coef_ of shape \(1, 4\)"):
        model.fit(*problem())


def test_no_step_keeps_the_last_fit():
    X, y = problem(3)
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert_same_fit(unmoved(model, X, y), LogisticRegression().fit(X, y))


def test_other_targets_start_afresh():
    X, y = problem(3)
    model, Y = Lasso(0.01, warm_start=True), np.column_stack([y, -y])
    for targets in (y, Y, Y[:, :1], y):
        assert_same_fit(model.fit(X, targets), Lasso(0.01).fit(X, targets))
