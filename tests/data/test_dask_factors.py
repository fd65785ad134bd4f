"""Factors in Dask DataFrames, whose partitions may each have categories of their own."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from frame_problems import LISTED, problem
from sklearn.base import clone

from fastreg import Lasso, LogisticRegression, Ridge, regularization_path
from tests.clusters import cluster_client

SORTED_SIZES = ["large", "medium", "small"]


def table(n_classes=0):
    """Sorted, so that each partition lacks some levels."""
    X, y = problem(n_classes, 1500)
    X["size"] = X["size"].cat.set_categories(SORTED_SIZES)
    return X.assign(y=y).sort_values(["city", "size"], ignore_index=True)


def with_own_categories(data):
    def recoded(part):
        return part.assign(
            **{k: pd.Categorical(part[k], part[k].dropna().unique()) for k in LISTED}
        )

    parts = [recoded(data.iloc[start : start + 400]) for start in range(0, len(data), 400)]
    meta = dd.utils.clear_known_categories(parts[0][:0])
    return dd.from_map(lambda part: part, [*parts, parts[0][:0]], meta=meta)


FORMS = {
    "text": lambda data: dd.from_pandas(data, 4),
    "known": lambda data: dd.from_pandas(data.astype(dict.fromkeys(LISTED, "category")), 4),
    "unknown": lambda data: dd.from_pandas(data.astype({"size": str}), 4).astype(
        dict.fromkeys([*LISTED, "size"], "category")
    ),
    "differing": with_own_categories,
    "persisted": lambda data: with_own_categories(data).persist(),
}


def check(model, data, lazy):
    X, lazy_X = data.drop(columns="y"), lazy.drop(columns="y")
    model.set_params(categorical_features=LISTED)
    expected = clone(model).fit(X, data.y)
    model.fit(lazy_X, lazy.y)
    assert model.coef_names_.tolist() == expected.coef_names_.tolist()
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    np.testing.assert_allclose(model.predict(lazy_X).compute(), model.predict(X))
    assert model.score(lazy_X, lazy.y) == pytest.approx(model.score(X, data.y))


@pytest.mark.parametrize("form", FORMS)
def test_each_form(form):
    check(Ridge(), table(), FORMS[form](table()))


@pytest.mark.parametrize(
    "model", [LogisticRegression(), LogisticRegression(l1_ratio=0.5, standardize=True)]
)
def test_softmax(model):
    check(model, table(3), FORMS["persisted"](table(3)))


def test_a_level_may_have_another_type_in_each_partition():
    columns = [True, False], [1, 0, 2], [2.0, np.nan]
    parts = [pd.DataFrame({"f": each}) for each in columns]
    X, y = dd.from_map(lambda part: part, parts, enforce_metadata=False), np.arange(7.0)
    model = Ridge(categorical_features=["f"])
    expected = clone(model).fit(pd.DataFrame({"f": np.concatenate(columns)}), y)
    np.testing.assert_allclose(model.fit(X, y).coef_, expected.coef_)


@pytest.mark.parametrize("is_persisted", [False, True])
def test_a_lasso_on_many_levels(is_persisted):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": rng.integers(0, 3000, 9000), "x": rng.normal(size=9000)})
    data["y"] = data.x + 4 * (data.id % 300 == 0) + rng.normal(size=9000) / 9
    X, model = dd.from_pandas(data[["id", "x"]], 3), Lasso(2e-4, categorical_features=["id"])
    expected = clone(model).fit(X.compute(), data.y).coef_
    model.fit(X.persist() if is_persisted else X, data.y.to_numpy())
    assert 5 < np.count_nonzero(expected) < 20
    np.testing.assert_allclose(model.coef_, expected, atol=1e-3)


def test_parquet_and_a_path(tmp_path):
    data = table()
    for i, part in data.groupby(data.index // 400):
        part.astype({"city": "category"}).to_parquet(tmp_path / f"{i}.parquet", index=False)
    lazy, model = dd.read_parquet(tmp_path), Lasso(categorical_features=LISTED)
    found, expected = (
        regularization_path(model, each.drop(columns="y"), each.y, penalties=2)
        for each in (lazy, data)
    )
    assert found.coef_names.tolist() == expected.coef_names.tolist()
    np.testing.assert_allclose(found.gaps, 0, atol=1e-8)
    X = data.drop(columns="y")
    np.testing.assert_allclose(*(each.model_at(1).predict(X) for each in (found, expected)), 1e-4)


def test_a_declared_order_is_kept():
    X, y = problem()
    model = Ridge().fit(dd.from_pandas(X[["size"]], 3), y)
    assert model.categories_["size"].tolist() == X["size"].cat.categories.tolist()


def test_an_array_takes_positions():
    data = table()
    X, model = data[["age", "month"]].to_numpy(), Ridge(categorical_features=[1])
    expected, lazy = clone(model).fit(X, data.y), da.from_array(X, (400, 1))
    found = model.fit(lazy, data.y.to_numpy()).predict(lazy).compute()
    np.testing.assert_allclose(found, expected.predict(X))


def test_errors_name_the_column():
    data = table()
    X, model = data.drop(columns="y"), Ridge(categorical_features=LISTED)
    with pytest.raises(ValueError, match=r"text in column 'city'.*categorical_features"):
        Ridge().fit(dd.from_pandas(X, 4), data.y)
    holed = dd.from_pandas(X.assign(income=X.income.where(X.index != 380)), 4)
    with pytest.raises(ValueError, match=r"partition 1: X contains NaN at row 5, column 'income'"):
        model.fit(holed, data.y)
    model.fit(X, data.y)
    with pytest.raises(ValueError, match=r"partition 1: X contains NaN at row 5, column 'income'"):
        model.predict(holed).compute()
    other = X.assign(month=X.month.where(X.index != 380, 7))
    with pytest.raises(ValueError, match="partition 1: X has 7 at row 5 of column 'month'"):
        model.predict(dd.from_pandas(other, 4)).compute()
    found = model.set_params(handle_unknown="ignore").predict(dd.from_pandas(other, 4))
    np.testing.assert_allclose(found.compute(), model.predict(other))


def test_levels_that_change_between_reads_are_noticed():
    data, rng = table(), np.random.default_rng(0)
    lazy = dd.from_pandas(data[["size", "y"]], 2)
    lazy = lazy.map_partitions(
        lambda part: part.assign(size=part["size"].array[rng.permutation(len(part))])
    )
    with pytest.raises(ValueError, match="other rows than when they were first read"):
        Ridge().fit(lazy[["size"]], lazy.y)


def test_on_worker_processes():
    data = table(2)
    with cluster_client(1) as client, dask.config.set(scheduler=client):
        check(LogisticRegression(), data, client.persist(FORMS["unknown"](data)))
