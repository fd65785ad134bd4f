"""Paths, summaries and Firth's fit read Dask input as they read arrays."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import scipy.sparse
from large_problems import assert_same_fit, frame_of, make_problem, split

import fastreg
from fastreg import ElasticNet, LinearRegression, LogisticRegression


@pytest.mark.parametrize(
    ("model", "n_classes"), [(LogisticRegression(l1_ratio=1.0), 2), (ElasticNet(), 0)], ids=str
)
def test_a_path(model, n_classes):
    X, y = make_problem(n_classes=n_classes)
    lazy = split(X, (1000, 0, 2000), known=False).persist()
    ours, expected = (fastreg.regularization_path(model, each, y) for each in (lazy, X))
    np.testing.assert_allclose(ours.coefs, expected.coefs, atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_summary(n_classes, cov_type, form):
    X, y = make_problem(n_classes=n_classes)
    X, y = X[np.argsort(y)], np.sort(y)
    more = {"sample_weight": np.arange(3000) // 800}
    model = (LogisticRegression(C=np.inf) if n_classes else LinearRegression()).fit(X, y, **more)
    options = {"cov_type": cov_type, "weight_type": "frequency"}
    if cov_type == "cluster":
        more["groups"] = (np.arange(3000) % 41).astype(str)
    cut = {name: split(each, (5, 2995)) for name, each in more.items()}
    ours = fastreg.summary(model, split(form(X), known=False), split(y), **options, **cut)
    expected = fastreg.summary(model, X, y, **options, **more)
    np.testing.assert_allclose(ours.covariance, expected.covariance, rtol=1e-6, atol=1e-12)
    assert ours.null_deviance == pytest.approx(expected.null_deviance)


def test_a_summary_of_frames_with_groups_from_anywhere():
    X, y = make_problem()
    table = frame_of(X, y=y, firm=np.arange(3000) % 41)
    frame, names = dd.from_pandas(table, 3), list(table.columns[:5])
    model = LogisticRegression(C=np.inf).fit(frame[names], frame.y)
    expected, *others = (
        fastreg.summary(model, data[names], data.y, cov_type="cluster", groups=source.firm)
        for data in (table, frame)
        for source in (table, frame)
    )
    for ours in others:
        assert ours.terms == ["intercept", *names]
        np.testing.assert_allclose(ours.covariance, expected.covariance, rtol=1e-6)
    with pytest.raises(ValueError, match="X has 3000 rows and groups has 2999"):
        fastreg.summary(model, frame[names], frame.y, cov_type="cluster", groups=y[1:])


def test_firth():
    X, y = make_problem(300, 2)
    data = split(X, (100, 0, 200)), y
    model = assert_same_fit(LogisticRegression(C=np.inf, firth=True), data, (X, y))
    ours, expected = (fastreg.summary(model, *each) for each in (data, (X, y)))
    np.testing.assert_allclose(ours.conf_int(), expected.conf_int(), rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("is_complete", [True, False])
def test_separated_classes(n_classes, is_complete):
    X, y = make_problem(300, 2, n_classes)
    X[:, 1] = y if is_complete else (y == 1) & (np.arange(300) < 30)
    with pytest.warns(fastreg.SeparationWarning):
        model = LogisticRegression(C=np.inf).fit(X, y)
    ours, expected = (fastreg.summary(model, each, y) for each in (split(X, (100, 0, 200)), X))
    assert (ours.notes == "separated").all() == is_complete
    np.testing.assert_array_equal(ours.notes, expected.notes)
    np.testing.assert_allclose(ours.std_err, expected.std_err, rtol=1e-6)


def test_pandas_groups_in_another_order_than_x_are_refused():
    X, y = make_problem(n_classes=0)
    table = frame_of(X, y=y, firm=np.arange(3000) % 41).sample(frac=1, random_state=0)
    frame, names = dd.from_pandas(table, 3), list(table.columns[:5])
    model = LinearRegression().fit(frame[names], frame.y)
    with pytest.raises(ValueError, match="X and groups have different indexes"):
        fastreg.summary(model, frame[names], frame.y, cov_type="cluster", groups=table.firm)


@pytest.mark.parametrize("form", [np.asarray, split])
@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (da.arange(2999) % 7, "groups has 2999"),
        (da.arange(3001) % 7, "groups has 3001"),
        (da.ma.masked_equal(da.arange(3000) % 7, 0), "missing value"),
    ],
    ids=["short", "long", "masked"],
)
def test_bad_groups_on_dask(form, groups, message):
    X, y = make_problem(n_classes=0)
    with pytest.raises(ValueError, match=message):
        fastreg.summary(LinearRegression().fit(X, y), form(X), y, cov_type="cluster", groups=groups)
