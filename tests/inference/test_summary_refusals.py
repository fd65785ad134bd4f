"""What `summary` refuses, and the near misses that it must accept."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.linear_model
from inference_problems import (
    assert_same_table,
    each_family,
    fit_quietly,
    problem,
    table_of,
    unpenalised,
)
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline

import fastreg
from fastreg import summary

FITS = [
    ("linear", {}),
    ("linear", {"tol": 0.1}),
    *[
        (family, parameters)
        for family in ("logistic", "softmax", "firth")
        for parameters in ({}, {"tol": 0.1}, {"max_iter": 0}, {"max_iter": 1})
    ],
]


def without_record(model):
    """As an earlier fastreg would have pickled it."""
    state = model.__getstate__()
    for newer in ("_record", "firth"):
        state.pop(newer, None)
    old = type(model).__new__(type(model))
    old.__setstate__(state)
    return old


def other_data(X, y):
    changed = X.copy()
    changed[5, 0] += 1
    yield X[:, [1, 0, 2]], y, None
    yield X, y[::-1], None
    yield X[1:], y[1:], None
    yield changed, y, None
    yield X * 100, y, None
    yield X, y, np.linspace(0.5, 1.5, len(y))


@pytest.mark.parametrize(("family", "parameters"), FITS)
def test_other_data_is_refused_however_loose_the_fit(family, parameters):
    X, y = problem(family)
    model = pickle.loads(pickle.dumps(fit_quietly(unpenalised(family, **parameters), X, y)))
    for X_given, y_given, weight in [*other_data(X, y), (X, y, 2)]:
        with pytest.raises(ValueError, match="not fitted on this data"):
            summary(model, X_given, y_given, sample_weight=weight, weight_type="frequency")


@pytest.mark.parametrize(("family", "parameters"), FITS)
def test_the_same_rows_in_any_order_or_format_are_accepted(family, parameters):
    X, y = problem(family)
    X = (X * [1000, 1, 1] + [1.7e9, 0, 0]).astype(np.float32)
    counts = np.arange(len(y)) % 3
    repeated = np.repeat(X, counts, axis=0), np.repeat(y, counts)
    model = fit_quietly(unpenalised(family, **parameters), *repeated)
    before, wanted = pickle.dumps(model), summary(model, *repeated)
    for held_as in (np.asfortranarray, scipy.sparse.coo_array, pd.DataFrame, np.ndarray.tolist):
        table = summary(
            model, held_as(X[::-1]), y[::-1], sample_weight=counts[::-1], weight_type="frequency"
        )
        assert_same_table(table, wanted)
    assert pickle.dumps(model) == before


@each_family
@pytest.mark.parametrize("tol", [None, 1e-6])
def test_a_pickle_without_a_record(family, tol):
    X, y = problem(family)
    model = without_record(unpenalised(family, tol=tol).fit(X, y))
    assert_same_table(summary(model, X, y), table_of(family, X, y))
    for X_given, y_given, weight in other_data(X, y) if tol is None else [(X, y[::-1], None)]:
        with pytest.raises(ValueError, match="not fitted on this data"):
            summary(model, X_given, y_given, sample_weight=weight, weight_type="frequency")


def test_an_old_pickle_that_is_separated_or_too_loose_to_tell():
    X, y = problem("logistic")
    separated = without_record(fit_quietly(unpenalised("logistic"), X, X[:, 0] > 0))
    assert (summary(separated, X, X[:, 0] > 0).notes == "separated").all()
    with pytest.raises(ValueError, match="not fitted on this data"):
        summary(separated, X, X[:, 1] > 0)
    loose = without_record(fit_quietly(unpenalised("logistic", max_iter=0), X, y))
    with pytest.raises(ValueError, match="too loosely to tell: then fit it again"):
        summary(loose, X, y)


@each_family
def test_a_forgotten_or_wrong_offset(family):
    X, y = problem(family)
    offset = np.random.default_rng(1).normal(size=(len(y), 3) if family == "softmax" else len(y))
    model = unpenalised(family).fit(X, y, offset=offset)
    with pytest.raises(ValueError, match="it had an offset"):
        summary(model, X, y)
    with pytest.raises(ValueError, match="not the optimum here"):
        summary(model, X, y, offset=-offset)
    with pytest.raises(ValueError, match="it had no offset"):
        summary(unpenalised(family).fit(X, y), X, y, offset=offset)


def test_other_columns_classes_and_bad_cells_are_named():
    X, y = problem("softmax")
    frame = pd.DataFrame(X, columns=list("abc"))
    model = unpenalised("softmax").fit(frame, y)
    assert summary(model, X, y).terms == ["intercept", "a", "b", "c"]
    for X_given, y_given, message in [
        (frame[["b", "a", "c"]], y, "column 'b' where it had 'a'"),
        (X[:, :2], y, "2 columns, and it had 3"),
        (X, y + 1, "y holds 3"),
        (X, y % 2, "lacks the class 2"),
        (np.where(X[7, 1] == X, np.nan, X), y, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            summary(model, X_given, y_given)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("LogisticRegression", {}, r"penalised \(C=1.0\).*C=np.inf"),
        ("LogisticRegression", {"penalty_factor": [0, 0, 1]}, "penalised"),
        ("LogisticRegression", {"C": np.inf, "class_weight": "balanced"}, "class_weight"),
        ("LogisticRegression", {"C": np.inf, "lower_bounds": 0}, "bound is active on column 1"),
        ("LinearRegression", {"positive": True}, "bound is active on column 1"),
        ("Ridge", {}, "penalised.*LinearRegression"),
        ("Lasso", {"alpha": 0.01}, r"penalised \(alpha=0.01\)"),
        ("LogisticRegressionCV", {}, "chosen from the same data.*C=np.inf"),
        ("ElasticNetCV", {}, "chosen from the same data"),
    ],
)
def test_models_without_standard_errors(name, parameters, message):
    X, y = problem("logistic")
    with pytest.raises(ValueError, match=message):
        summary(getattr(fastreg, name)(**parameters).fit(X, y), X, y)


@pytest.mark.parametrize(
    ("family", "name", "parameters"),
    [
        ("linear", "Ridge", {"alpha": 0}),
        ("linear", "Lasso", {"alpha": 0}),
        ("linear", "LinearRegression", {"lower_bounds": -5, "tol": 1e-2}),
        ("logistic", "LogisticRegression", {"penalty_factor": 0}),
        ("logistic", "LogisticRegression", {"C": np.inf, "upper_bounds": 5}),
        ("softmax", "LogisticRegression", {"C": np.inf, "lower_bounds": 0}),
    ],
)
def test_a_penalty_or_bound_that_does_nothing(family, name, parameters):
    X, y = problem(family)
    model = getattr(fastreg, name)(**parameters).fit(X, y)
    assert_same_table(summary(model, X, y), table_of(family, X, y))


def test_a_penalty_removed_after_the_fit():
    X, y = problem("logistic")
    with pytest.raises(ValueError, match="fit again after changing a parameter"):
        summary(fastreg.LogisticRegression().fit(X, y).set_params(C=np.inf), X, y)


def test_what_is_not_one_fitted_model_of_one_target():
    X, y = problem("linear")
    with pytest.raises(NotFittedError):
        summary(make_pipeline(fastreg.LinearRegression()), X, y)
    with pytest.raises(TypeError, match="got sklearn"):
        summary(sklearn.linear_model.LinearRegression().fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        summary(fastreg.LinearRegression(), X, y)
    with pytest.raises(ValueError, match="one target"):
        table_of("linear", X, np.column_stack((y, y)))
    assert_same_table(table_of("linear", X, y[:, None]), table_of("linear", X, y))


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("linear", {"cov_type": "hc0"}, "cov_type must be one of"),
        ("linear", {"cov_type": "cluster"}, "needs groups"),
        ("linear", {"groups": np.arange(300)}, "only with"),
        ("linear", {"cov_type": "cluster", "groups": np.ones(300)}, "at least 2 clusters"),
        ("linear", {"cov_type": "cluster", "groups": np.arange(299)}, "299 labels"),
        ("linear", {"cov_type": "cluster", "groups": np.eye(300, 2)}, "one label for each row"),
        ("linear", {"cov_type": "cluster", "groups": [[1, 2]] * 300}, "one label for each row"),
        ("linear", {"cov_type": "cluster", "groups": ["a", "b", None] * 100}, "missing value"),
        ("linear", {"cov_type": "cluster", "groups": np.tile([1, 2, np.nan], 100)}, "missing"),
        ("softmax", {"cov_type": "HC2"}, "not supported for more than two classes"),
        ("softmax", {"cov_type": "HC3"}, "not supported for more than two classes"),
        ("firth", {"cov_type": "HC0"}, "not supported with firth"),
        ("softmax", {"reference": "z"}, "classes are"),
        ("softmax", {"reference": np.arange(2)}, "classes are"),
        ("logistic", {"reference": 1}, "more than two classes"),
    ],
)
def test_options_that_are_not_supported(family, options, message):
    with pytest.raises(ValueError, match=message):
        table_of(family, *problem(family), **options)


def test_a_null_in_an_arrow_dictionary_is_no_cluster():
    """NumPy's conversion gives it one of the other labels."""
    arrow = pytest.importorskip("pyarrow")
    groups = arrow.chunked_array([arrow.array(["a", "b", None] * 100).dictionary_encode()])
    with pytest.raises(ValueError, match="groups has a missing value"):
        table_of("linear", *problem("linear"), cov_type="cluster", groups=groups)


def test_a_covariance_too_large_is_refused_before_it_is_allocated():
    X = scipy.sparse.random_array((30, 100_000), density=1e-4, format="csr", rng=0)
    model = fit_quietly(fastreg.LinearRegression(max_iter=1), X, np.arange(30.0))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"100,001 parameters would take 80\.0 GB.*8,192"):
            summary(model, X, np.arange(30.0))
        assert tracemalloc.get_traced_memory()[1] < 1e7
    finally:
        tracemalloc.stop()


@each_family
@pytest.mark.parametrize("parameters", [{}, {"tol": 0.5}, {"max_iter": 1}])
def test_the_unpenalised_end_of_a_path(family, parameters):
    X, y = problem(family)
    Model, penalties = fastreg.LogisticRegression, [1e-3, np.inf]
    if family == "linear":
        Model, penalties = fastreg.Lasso, [1, 0]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        path = fastreg.regularization_path(Model(**parameters), X, y, penalties=penalties)
    assert_same_table(summary(path.model_at(-1), X, y), table_of(family, X, y))
    with pytest.raises(ValueError, match="not fitted on this data"):
        summary(path.model_at(-1), X, y, sample_weight=2, weight_type="frequency")
    with pytest.raises(ValueError, match="is penalised"):
        summary(path.model_at(0), X, y)


@each_family
@pytest.mark.parametrize("seed", range(4))
def test_bounds_that_only_choose_among_collinear_optima(family, seed):
    X, y = problem(family, seed=seed)
    X = np.column_stack((X[:, 1:], np.eye(3)[np.digitize(X[:, 0], [-0.5, 0.5])]))
    model = unpenalised(family, lower_bounds=[-np.inf, -np.inf, 0, 0, 0]).fit(X, y)
    assert_same_table(summary(model, X, y), table_of(family, X, y))


def test_an_active_bound_on_a_repeated_column():
    X, y = problem("logistic")
    X = X[:, [0, 1, 1]]
    with pytest.raises(ValueError, match="bound is active"):
        summary(unpenalised("logistic", lower_bounds=0).fit(X, y), X, y)


@pytest.mark.parametrize("family", ["logistic", "softmax", "firth"])
def test_other_data_that_saturates_every_row(family):
    X, y = problem(family)
    X = X * [1e3, 1, 1] + [1.7e9, 0, 0]
    model = unpenalised(family, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="not fitted on this data"):
        summary(model, X[:, [1, 0, 2]], y)
    wanted = model.coef_[:, [1, 0, 2]]
    np.testing.assert_allclose(model.fit(X[:, [1, 0, 2]], y).coef_, wanted, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "n_classes", "cov_type"),
    [("softmax", 4, "HC1"), ("logistic", 3, "HC3"), ("firth", 3, "nonrobust")],
)
@pytest.mark.parametrize("absent", [0, 1])
@pytest.mark.parametrize("parameters", [{}, {"tol": 0.1}])
def test_a_class_without_weight_is_left_out(family, n_classes, cov_type, absent, parameters):
    X, _ = problem(family)
    rng = np.random.default_rng(1)
    y, offset = rng.integers(n_classes, size=len(X)), rng.normal(size=(len(X), n_classes))
    kept, options = y != absent, {"cov_type": cov_type, "parameters": parameters}
    table = table_of(family, X, y, sample_weight=kept, offset=offset, **options)
    offset = np.delete(offset[kept], absent, axis=1)
    offset = offset if n_classes > 3 else offset[:, 1] - offset[:, 0]
    wanted = table_of(family, X[kept], y[kept], offset=offset, **options)
    assert_same_table(table, wanted)
    assert (table.reference, table.compared_classes) == (wanted.reference, wanted.compared_classes)


def test_what_a_class_without_weight_rules_out():
    X, y = problem("softmax")
    with pytest.raises(ValueError, match="reference is 1, which has no weight"):
        table_of("softmax", X, y, sample_weight=y != 1, reference=1)
    with pytest.raises(ValueError, match="only 1 has any weight"):
        table_of("softmax", X, y, sample_weight=y == 1)
    with pytest.raises(ValueError, match="class 1 has weight here, and had none"):
        summary(unpenalised("softmax").fit(X, y, y != 1), X, y)


def test_columns_are_known_by_labels_that_are_not_text():
    X, y = problem("logistic")
    frame = pd.DataFrame(X, columns=[2020, 2021, 2022])
    model = unpenalised("logistic").fit(frame, y)
    with pytest.raises(ValueError, match="has 2022 in place of 2020"):
        summary(model, frame.iloc[:, ::-1], y)
    with pytest.raises(ValueError, match="column 2021"):
        summary(model, frame.mask(frame == X[7, 1]), y)
    with pytest.raises(ValueError, match="bound is active on column 2021"):
        table_of("logistic", frame, y, parameters={"lower_bounds": 0})
