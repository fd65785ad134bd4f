"""Predictions are lazy, and scores are summed partition by partition."""

import dask.array as da
import numpy as np
import pytest
from large_problems import make_problem, split
from sklearn.exceptions import NotFittedError

from fastreg import LinearRegression, LogisticRegression, Ridge


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("known", [True, False])
def test_classifiers(method, n_classes, known):
    X, y = make_problem(n_classes=n_classes)
    offset = X[:, 0] if n_classes == 2 else X[:, :3]
    model = LogisticRegression().fit(X, np.array(list("xyz"))[y], offset=offset)
    expected = getattr(model, method)(X, offset=offset)
    for given in (offset, split(offset, known=known), split(offset, (5, 2995), known)):
        lazy = getattr(model, method)(split(X, known=known), offset=given)
        assert isinstance(lazy, da.Array)
        assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
        assert lazy.compute().ravel().tolist() == pytest.approx(expected.ravel().tolist())


@pytest.mark.parametrize("columns", [0, [0], [0, 1]], ids=str)
def test_regressors(columns):
    X, y = make_problem(n_classes=0)
    y = np.column_stack((y + 1e9, np.ones(len(y))))[:, columns]
    weight = np.abs(X[:, 0]) * (np.arange(len(y)) > 700)
    model, lazy = LinearRegression().fit(X, y), split(X, known=False)
    np.testing.assert_allclose(model.predict(lazy).compute(), model.predict(X), strict=True)
    for given in (None, weight):
        expected = model.score(X, y - 1, given)
        assert model.score(lazy, split(y - 1, (9, 2991)), given) == pytest.approx(expected)


def test_accuracy():
    X, y = make_problem(n_classes=3)
    model, weight = LogisticRegression().fit(X, y), np.abs(X[:, 0]) * (np.arange(len(y)) > 700)
    assert model.score(split(X), split(y)) == model.score(X, y)
    assert model.score(split(X), y, split(weight)) == pytest.approx(model.score(X, y, weight))
    with pytest.raises(ValueError, match="all zero"):
        model.score(split(X), y, 0 * weight)


def test_nothing_is_read_until_asked_and_the_model_is_copied():
    X, y = make_problem()
    reads = []
    watched = split(X).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    model = LogisticRegression().fit(X, y)
    expected, lazy = model.predict(X), model.predict(watched)
    model.coef_ *= -1
    model.classes_ += 5
    assert not reads
    assert np.array_equal(lazy.compute(), expected)


def test_errors():
    X, y = make_problem(n_classes=0)
    with pytest.raises(NotFittedError):
        Ridge().predict(split(X))
    with pytest.raises(NotFittedError):
        Ridge().score(split(X), y)
    model = Ridge().fit(X, y, offset=y / 2)
    with pytest.raises(ValueError, match="X has 4 features"):
        model.predict(split(X[:, 1:]), offset=y)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(split(X))
    with pytest.raises(ValueError, match=r"partition \d: X has .* rows and offset has"):
        model.predict(split(X, (9, 2991), False), offset=split(y, (2991, 9), False)).compute()
    X[2004, 1] = np.nan
    with pytest.raises(ValueError, match="partition 5: X contains NaN at row 4, column 1"):
        model.predict(split(X), offset=y).compute()


@pytest.mark.parametrize("labels", [[b"a", b"b"], np.array(["2020", "2021"], "M8[D]")])
def test_score_takes_the_labels_that_fit_does(labels):
    X, y = make_problem()
    y = np.array(labels)[y.astype(int)]
    model = LogisticRegression().fit(X, y)
    assert model.score(split(X), y) == pytest.approx(model.score(X, y), rel=1e-12)


def test_predictions_share_their_reads_with_other_results():
    X, y = make_problem(n_classes=0)
    reads = []
    watched = split(X).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    model = Ridge().fit(X, y)
    difference = model.predict(watched) - (watched * model.coef_).sum(axis=1)
    np.testing.assert_allclose(difference.compute(), model.intercept_)
    assert len(reads) == watched.npartitions


def test_arrays_with_query_planning(run_python):
    code = """
        import dask.array as da, dask.dataframe as dd, numpy as np, fastreg
        X = np.random.default_rng(0).normal(size=(900, 3))
        y = X @ [1, 2, 3] > X[::-1, 0]
        expected = fastreg.LogisticRegression().fit(X, y)
        lazy, labels = da.from_array(X, (200, 2)) + 0, da.from_array(y, 200)
        for data in (lazy, lazy.persist(), dd.from_array(X, 200)):
            model = fastreg.LogisticRegression().fit(data, labels)
            risk = model.predict_proba(data)[:, 1].compute()
            np.testing.assert_allclose(risk, expected.predict_proba(X)[:, 1], atol=1e-6)
            assert (model.predict(data) == labels).mean().compute() == expected.score(X, y)
        print(hasattr(lazy, "expr"))
    """
    assert run_python(code, DASK_ARRAY__QUERY_PLANNING="True") == "True"
