"""The course of a fit: warm starts, progress, warnings, and failures that change nothing."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from model_problems import assert_same_fit, each_model, problem
from sklearn.exceptions import ConvergenceWarning

from fastreg import LogisticRegression, SeparationWarning
from fastreg.fitting import solving
from fastreg.models import reporting

SEPARATED = np.array([[0.0, -2], [0, -1], [0, 1], [0, 2]]), [0, 0, 1, 1]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_warm_start_takes_fewer_steps(n_classes):
    X, y = problem(n_classes)
    cold, model = LogisticRegression().fit(X, y), LogisticRegression(warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_ < cold.n_iter_
    assert_same_fit(model, cold)


@pytest.mark.parametrize(
    ("data", "parameters"),
    [
        (problem(3), {}),
        (problem(n_features=6), {}),
        ((problem()[0], problem()[1].astype(str)), {}),
        (problem(), {"fit_intercept": False}),
        (problem(), {"C": 0.01}),
    ],
)
def test_a_warm_start_on_another_problem(data, parameters):
    model = LogisticRegression(warm_start=True).fit(*problem())
    earlier_coef, earlier_values = model.coef_, model.coef_.tolist()
    model.set_params(**parameters).fit(*data)
    assert_same_fit(model, LogisticRegression(**parameters).fit(*data))
    assert earlier_coef.tolist() == earlier_values


@each_model
def test_only_verbose_fits_print(Model, capsys):
    Model().fit(*problem())
    assert capsys.readouterr() == ("", "")
    Model(verbose=1).fit(*problem())
    assert Model.__name__ in capsys.readouterr().err


def test_the_progress_bar_shows_steps_and_the_gap(capsys):
    model = LogisticRegression(verbose=1).fit(*problem())
    last_line = capsys.readouterr().err.split("\r")[-1]
    assert f"{model.n_iter_[0]} steps" in last_line
    assert "gap" in last_line


@pytest.mark.parametrize("max_iter", [0, 1])
def test_an_unfinished_fit_says_so(max_iter):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as caught:
        model = LogisticRegression(max_iter=max_iter).fit(*problem())
    assert caught[0].filename == __file__
    assert model.converged_ is False
    assert model.gap_ > 1e-8


def test_separation_names_the_column_and_the_remedy():
    X, y = SEPARATED
    with pytest.warns(SeparationWarning, match="by column 1, .* finite C") as caught:
        LogisticRegression(C=np.inf).fit(X, y)
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(SeparationWarning, match="by column 'dose', "):
        LogisticRegression(C=np.inf).fit(pd.DataFrame(X, columns=["age", "dose"]), y)


def test_a_long_list_of_columns_is_cut():
    expected = "columns 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 15 more"
    assert reporting._list_columns(tuple(range(25)), None) == expected


def fitted_on_a_frame(model):
    X, y = problem(3)
    return model.fit(pd.DataFrame(X, columns=list("abcd")), y)


@each_model
def test_a_failed_fit_changes_nothing(Model):
    model = fitted_on_a_frame(Model())
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[0], [np.nan]], [5, 6], offset=[1, 1])
    assert pickle.dumps(model) == before


def test_a_warning_turned_into_an_error_changes_nothing():
    model = fitted_on_a_frame(LogisticRegression(C=np.inf))
    before = pickle.dumps(model)
    with warnings.catch_warnings(action="error"), pytest.raises(SeparationWarning):
        model.fit(*SEPARATED)
    assert pickle.dumps(model) == before


def test_an_interrupted_fit_changes_nothing(monkeypatch):
    def interrupted(samples, n_classes, settings, start):
        start[0][:] = 0
        raise KeyboardInterrupt

    model = fitted_on_a_frame(LogisticRegression(warm_start=True))
    before = pickle.dumps(model)
    monkeypatch.setattr(solving, "fit_model", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted_on_a_frame(model)
    assert pickle.dumps(model) == before
