"""`to_sklearn` gives scikit-learn's own estimators, which predict as the model does."""

import datetime
import enum
import pickle
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from export_problems import CASES, TAGS, Y2, Y3, X, drawn, each_case, fitted, table, with_factor
from sklearn import clone, linear_model
from sklearn.exceptions import NotFittedError

import fastreg

DAYS = pd.to_datetime(["2024-03-01", "2023-01-05"])
COLUMNS = {
    "text": drawn(["b", "a"]),
    "text with NaN": drawn(["b", None, "a"], "category"),
    "text with None and NaN": drawn(["b", None, np.nan, ""], object),
    "text with pd.NA": drawn(["b", None, "a"], "string"),
    "text beside None": drawn(["None", None, "nan", np.nan], object),
    "only missing": drawn([None], object),
    "integers with NaN": drawn([3, None, 1], pd.CategoricalDtype([3, 2, 1])),
    "integers with pd.NA": drawn([3, None, 1], "Int64"),
    "integers with None": drawn([3, None, 1], object),
    "large integers": drawn([2**60 + 1, 2**60]),
    "fractions": drawn([0.1, 2.0, -7.5], "float32"),
    "decimals": drawn([Decimal("0.1"), Decimal(3)]),
    "booleans": drawn([True, False]),
    "booleans with pd.NA": drawn([True, None, False], "boolean"),
    "numbers and text": drawn([1, "a", 2.5], object),
    "intervals": pd.cut(X[:, 2], [-1, 0, 1, 5]),
    "intervals without missing": pd.cut(X[:, 2], [-np.inf, 0.5, 1, np.inf], right=False),
    "days": drawn([*DAYS, None]),
    "dates": drawn([each.date() for each in DAYS]),
    "dates as text": drawn(["2024-03-01", None, "2023-01-05 10:00:00"]),
    "no dates": drawn(["0000-00-00", "2024-03-01"]),
    "zoned": drawn(DAYS.tz_localize("Europe/Paris")),
    "periods": drawn(DAYS.to_period("M")),
    "times": drawn([datetime.time(9), datetime.time(17, 30)]),
    "enumerations": drawn([*enum.Enum("Colour", "RED BLUE")]),
    "uuids": drawn([uuid.UUID(int=1), uuid.UUID(int=2**100)]),
}


def assert_same_predictions(twin, model, data):
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            found, expected = getattr(twin, method)(data), getattr(model, method)(data)
            assert found.shape == expected.shape
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-13)
            else:
                np.testing.assert_array_equal(found, expected)


@each_case
@pytest.mark.parametrize("data", [X, table()], ids=["array", "factors"])
def test_every_model_predicts_the_same_without_fastreg(case, data):
    model = fitted(case, data)
    stored = pickle.dumps(model.to_sklearn())
    assert b"fastreg" not in stored
    assert b"pandas" not in stored
    assert_same_predictions(pickle.loads(stored), model, data)


@pytest.mark.parametrize("form", [sp.csr_array, lambda X: pd.DataFrame(X, columns=list("abcd"))])
@pytest.mark.parametrize("case", ["softmax", "tags", "ridge"])
def test_other_forms_of_X(case, form):
    model = fitted(case, form(X))
    assert_same_predictions(model.to_sklearn(), model, form(X))


def test_the_models_of_release_0_3_0():
    data, _, cases = pickle.loads(
        (Path(__file__).parents[1] / "models/release_0_3_0.pickle").read_bytes()
    )
    for model, _, expected in cases.values():
        twin = (model.model_at(2) if hasattr(model, "model_at") else model).to_sklearn()
        np.testing.assert_allclose(getattr(twin, "predict_proba", twin.predict)(data), expected)


def test_sparse_tags_stay_sparse():
    model = fastreg.LogisticRegression().fit(X, sp.csr_array(TAGS[:, :2]))
    np.testing.assert_array_equal(
        model.to_sklearn().predict(X).toarray(), model.predict(X).toarray()
    )


@pytest.mark.parametrize(
    "case",
    [
        "text labels",
        "alpha",
        "penalty",
        "no penalty",
        "logistic search",
        "ridge search",
        "net search",
    ],
)
def test_its_parameters_define_the_same_fit(case):
    model = fitted(case, X)
    twin = model.to_sklearn()
    assert type(twin) is getattr(linear_model, type(model).__name__.removesuffix("CV"))
    again = clone(twin).set_params(tol=1e-10).fit(X, CASES[case][1])
    np.testing.assert_allclose(again.coef_, model.coef_, atol=1e-4)


def test_it_shares_nothing_with_the_model():
    model = fitted("softmax", X)
    twin, expected = model.to_sklearn(), model.predict(X)
    twin.coef_[:], twin.intercept_[:], twin.classes_[:] = 0, 0, 0
    np.testing.assert_array_equal(model.predict(X), expected)


def test_a_path_s_model_and_a_subclass():
    class Mine(fastreg.Ridge):
        pass

    path = fastreg.regularization_path(fastreg.Lasso(), table(), Y3, penalties=3)
    for model in (path.model_at(2), Mine().fit(table(), Y3)):
        assert_same_predictions(model.to_sklearn(), model, table())


@pytest.mark.parametrize("handle_unknown", ["error", "ignore"])
@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.filterwarnings("ignore:no explicit representation of timezones")  # NumPy takes UTC
def test_every_kind_of_level(kind, handle_unknown):
    frame, model = with_factor(COLUMNS[kind], handle_unknown=handle_unknown)
    twin = model.to_sklearn()
    assert_same_predictions(twin, model, frame)
    assert_same_predictions(twin, model, frame[:1])
    assert_same_predictions(
        pickle.loads(pickle.dumps(twin)), model, frame[frame.f.isna() | (frame.x > 1)]
    )


def test_durations_are_never_ignored():
    frame, model = with_factor(drawn(pd.to_timedelta(["1h", "2D"])), handle_unknown="ignore")
    with pytest.raises(ValueError, match="unknown categories"):
        model.to_sklearn().predict(frame)


@pytest.mark.parametrize("change", [{"shop": "z"}, {"month": 5}, {"shop": None}, {"month": np.nan}])
def test_unknown_levels(change):
    model, new = fitted("binary", table()), table().assign(**change)
    with pytest.raises(ValueError, match="unknown categories"):
        model.to_sklearn().predict(new)
    model.set_params(handle_unknown="ignore")
    assert_same_predictions(model.to_sklearn(), model, new)


def test_levels_without_rows_and_other_libraries():
    model = fitted("softmax", table())
    new = table().astype({"shop": str, "month": int})
    new.loc[:5, ["shop", "month"]] = "d", 3
    for data in (new, pl.from_pandas(new)):
        assert_same_predictions(model.to_sklearn(), model, data)


def test_columns_are_found_by_name_and_coefficients_keep_theirs():
    model = fitted("linear", frame := table())
    twin = model.to_sklearn()
    np.testing.assert_allclose(twin.predict(frame[frame.columns[::-1]]), model.predict(frame))
    ours = [name.replace("[", "_").removesuffix("]") for name in model.coef_names_]
    theirs = dict(zip(twin[0].get_feature_names_out(), twin[-1].coef_, strict=True))
    assert theirs == dict(zip(ours, model.coef_, strict=True))


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_factors_without_names(form):
    data = form(np.c_[X[:, 0], Y3 * 5, X[:, 1]])
    model = fastreg.Ridge(categorical_features=[1]).fit(data, X[:, 2])
    assert_same_predictions(model.to_sklearn(), model, data)


def test_a_pipeline_can_be_fitted_again():
    model = fitted("ridge", table(), alpha=2.0)
    again = clone(model.to_sklearn()).fit(table(), np.c_[Y3, Y2])
    np.testing.assert_allclose(again.predict(table()), model.predict(table()), atol=1e-3)


@pytest.mark.parametrize("levels", [[(1, 2), (3, 4)], [7, "7"], [2**60 + 1, None], [2**70, 1]])
def test_levels_that_the_encoder_cannot_hold_are_refused(levels):
    with pytest.raises(ValueError, match="factor 'f' cannot be exported"):
        with_factor(drawn(levels, object))[1].to_sklearn()


def test_a_subclass_that_predicts_otherwise_is_refused():
    class Clipped(fastreg.Ridge):
        def predict(self, X):
            return super().predict(X).clip(0)

    with pytest.raises(ValueError, match="Clipped overrides predict"):
        Clipped().fit(X, Y3).to_sklearn()


def test_an_offset_or_no_fit_is_refused():
    with pytest.raises(NotFittedError):
        fastreg.Ridge().to_sklearn()
    with pytest.raises(ValueError, match="fitted with an offset"):
        fastreg.Ridge().fit(X, Y3, offset=X[:, 0]).to_sklearn()


@pytest.mark.parametrize("case", ["binary", "tags", "lasso search"])
def test_skops_stores_both_kinds_of_model(case):
    io = pytest.importorskip("skops.io")
    frame = table().assign(shop=COLUMNS["text with NaN"], month=COLUMNS["intervals"])
    model = fitted(case, frame)
    for each, own in [(model, [f"fastreg.{type(model).__name__}"]), (model.to_sklearn(), [])]:
        untrusted = io.get_untrusted_types(data=(stored := io.dumps(each)))
        assert [name for name in untrusted if not name.startswith(("numpy.", "sklearn."))] == own
        assert_same_predictions(io.loads(stored, trusted=untrusted), model, frame)


def test_skops_stores_packed_coefficients():
    io = pytest.importorskip("skops.io")
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 50_000))], "csr")
    model = fitted("softmax", wide)
    stored = io.dumps(model)
    assert len(stored) < 50_000
    assert_same_predictions(io.loads(stored, ["fastreg.LogisticRegression"]), model, wide)


@pytest.mark.parametrize("data", [X, table()], ids=["array", "factors"])
def test_shap_values_add_up_to_the_scores(data):
    shap = pytest.importorskip("shap")
    model = fitted("binary", data)
    twin, encoded = model.to_sklearn(), data
    if model.categories_:
        twin, encoded = twin[-1], twin[0].transform(data)
    found = shap.LinearExplainer(twin, encoded[:50])(encoded)
    total = found.values.sum(axis=1) + found.base_values
    np.testing.assert_allclose(total, model.decision_function(data), atol=1e-12)
