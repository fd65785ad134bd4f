"""The plots show the fits' numbers, and users' names as text."""

import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from penalty_problems import each_kind, grid_of, make_cv, make_model, problem
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from fastreg import CoefficientPathDisplay, CrossValidationDisplay, Lasso, regularization_path

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def legend_of(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_names_stay_text():
    X, y = problem("squared", n_features=3)
    names = ["_hidden", r"from $1 to \frac$2", "x" * 60 + "_end"]
    display = CoefficientPathDisplay.from_estimator(Lasso(), pd.DataFrame(X, columns=names), y)
    assert set(legend_of(display)) == {*names[:2], "x" * 20 + "…" + "x" * 15 + "_end"}


def test_many_features_name_the_first_to_enter():
    path = regularization_path(Lasso(), *problem("squared", n_features=60), penalties=20)
    display = CoefficientPathDisplay.from_path(path, max_labels=3, ls=":")
    assert legend_of(display) == ["x0", "x1", "x2", "57 more"]
    np.testing.assert_array_equal(display.lines_[1].get_ydata(), path.coefs[::-1, 1])
    assert len(display.other_lines_.get_segments()) == 57


def test_one_class_on_given_axes_without_the_unpenalised_point():
    path = regularization_path(
        make_model("softmax"), *problem("softmax"), penalties=[np.inf, 1, 0.1]
    )
    ax = pyplot.subplots()[1]
    display = CoefficientPathDisplay(path).plot(ax, class_label=2, feature_names=list("abcdef"))
    column = "abcdef".index(legend_of(display)[0])
    assert display.ax_ is ax
    assert display.lines_[0].get_xydata().tolist() == [
        [0.1, path.coefs[2, 2, column]],
        [1, path.coefs[1, 2, column]],
    ]
    with pytest.raises(ValueError, match="one of"):
        display.plot(class_label=7)
    with pytest.raises(ValueError, match="2 names for 6"):
        display.plot(feature_names=["a", "b"])


def test_a_class_label_may_be_a_date():
    X, y = problem("softmax")
    dates = np.datetime64("2020-01-01", "ns") + y * np.timedelta64(1, "D")
    path = regularization_path(make_model("softmax"), X, dates, penalties=3)
    display = CoefficientPathDisplay.from_path(path, class_label=np.datetime64("2020-01-02"))
    assert display.ax_.get_ylabel() == "Coefficient of class 2020-01-02"


def test_a_path_of_zeros():
    display = CoefficientPathDisplay.from_estimator(Lasso(), *problem("squared"), penalties=[9, 99])
    display.figure_.canvas.draw()
    assert display.lines_ == []


@each_kind
def test_scores_are_shown_as_losses(kind):
    model = make_cv(kind, [0, 1]).fit(*problem(kind))
    display = CrossValidationDisplay.from_estimator(model)
    assert legend_of(display)[:2] == [
        f"l1_ratio = {ratio}" + " (best)" * (ratio == model.l1_ratio_) for ratio in (0, 1)
    ]
    order = np.argsort(np.atleast_2d(grid_of(model))[-1])
    np.testing.assert_allclose(display.lines_[1].get_ydata(), -model.scores_.mean(0)[1, order])


def test_what_cannot_be_plotted(monkeypatch):
    with pytest.raises(NotFittedError):
        CrossValidationDisplay.from_estimator(make_cv("binary"))
    with pytest.raises(TypeError, match="ElasticNetCV"):
        CrossValidationDisplay.from_estimator(Lasso())
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"install matplotlib"):
        CoefficientPathDisplay.from_estimator(Lasso(), *problem("squared"), penalties=2)


def test_a_standardised_model_is_drawn_alike_in_any_units():
    X, y = problem("squared")
    units = np.array([1e4, 1, 1, 1, 1, 1e-4])
    display, expected = (
        CoefficientPathDisplay.from_estimator(Lasso(standardize=True), x, y, penalties=5)
        for x in (X * units, X / X.std(axis=0))
    )
    assert display.ax_.get_ylabel() == "Standardised coefficient"
    assert legend_of(display) == legend_of(expected)
    np.testing.assert_allclose(display.lines_[0].get_ydata(), expected.path.coefs[::-1, 0])
    raw = display.plot(raw_units=True)
    line = raw.lines_[legend_of(raw).index("x0")]
    np.testing.assert_array_equal(line.get_ydata(), display.path.coefs[::-1, 0])


def test_a_pipelines_losses_on_a_log_axis_have_plain_labels():
    X, y = problem("squared")
    pipeline = make_pipeline(make_cv("squared")).fit(X, y + 5 * X[:, 1])
    display = CrossValidationDisplay.from_estimator(pipeline)
    display.figure_.canvas.draw()
    assert display.ax_.get_yscale() == "log"
    assert {"2", "5", "10"} <= {label.get_text() for label in display.ax_.get_yticklabels()}


def choice_of(search):
    return getattr(search, "C_", None) or search.alpha_


@each_kind
def test_both_plots_mark_both_rules(kind):
    X, y = problem(kind)
    best, sparse = (make_cv(kind, [0.5, 1], 15, rule=rule).fit(X, y) for rule in ("best", "1se"))
    expected = [choice_of(best), choice_of(sparse)]
    assert expected[0] != expected[1]
    for k, search in enumerate([best, sparse]):
        scores = CrossValidationDisplay.from_estimator(search)
        assert scores.chosen_line_ is scores.mark_lines_[k]
        assert legend_of(scores)[2 + k].endswith("(chosen)")
        paths = CoefficientPathDisplay.from_estimator(search, X, y)
        for display in (scores, paths):
            assert [line.get_xdata()[0] for line in display.mark_lines_] == expected
            assert legend_of(display)[-1].startswith("one standard error: ")
        at = paths.path.penalties.tolist().index(expected[k])
        np.testing.assert_allclose(paths.path.coefs[at], search.coef_, atol=1e-3)


def test_the_features_in_use_are_counted_along_the_top():
    X, y = problem("squared")
    grid, rows = [0.001, 9, 0.5], np.arange(150)
    search = make_cv("squared", grid=grid, cv=[(rows, rows + 50)])
    with pytest.warns(UserWarning, match="edge"):
        search.fit(X, y)
    display = CrossValidationDisplay.from_estimator(search)
    path = regularization_path(Lasso(), X[rows], y[rows], penalties=sorted(grid))
    assert "6 in use" in legend_of(display)[1]
    assert display.count_ax_.get_xticks().tolist() == sorted(grid)
    assert [int(each.get_text()) for each in display.count_ax_.get_xticklabels()] == [
        *path.n_nonzero
    ]
    del search.n_nonzero_  # as in an older pickle
    assert CrossValidationDisplay.from_estimator(search).count_ax_ is None


def test_a_mean_of_the_folds_choices_gets_its_own_mark():
    search = make_cv("binary", grid=15, refit=False).fit(*problem("binary"))
    display = CrossValidationDisplay.from_estimator(search)
    assert list(display.marks) == ["best", "one standard error", "chosen"]
    assert display.chosen_line_.get_xdata()[0] == search.C_


def test_a_pipelines_transformers_name_the_features():
    X, y = problem("squared", n_features=3)
    X = pd.DataFrame(X, columns=["age", "dose", "weight"])
    pipeline = make_pipeline(StandardScaler(), make_cv("squared")).fit(X, y)
    display = CoefficientPathDisplay.from_estimator(pipeline, X, y)
    assert sorted(legend_of(display)[:3]) == sorted(legend_of(display.plot())[:3]) == list(X)


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_a_path_on_columns_that_were_cross_fitted_is_refused():
    X, y = problem("squared")
    pipeline = make_pipeline(TargetEncoder(), make_cv("squared")).fit(X.round(), y)
    with pytest.raises(ValueError, match="Pass that step"):
        CoefficientPathDisplay.from_estimator(pipeline, X.round(), y)


def test_the_path_of_a_pipelines_search_is_on_the_transformed_columns():
    X, y = problem("squared")
    pipeline = make_pipeline(StandardScaler(), make_cv("squared")).fit(9 * X, y)
    path = CoefficientPathDisplay.from_estimator(pipeline, 9 * X, y).path
    at = path.penalties.tolist().index(pipeline[-1].alpha_)
    np.testing.assert_allclose(path.coefs[at], pipeline[-1].coef_, atol=1e-4)
    with pytest.raises(NotFittedError):
        CoefficientPathDisplay.from_estimator(clone(pipeline), X, y)
