"""Each kind of fit, path, summary and prediction on worker processes equals that in memory.

Arrays that cross processes arrive misaligned and read-only, which local threads never show.
"""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import scipy.sparse
from large_problems import assert_same_fit, frame_of, make_problem, misaligned, split

import fastreg
from fastreg import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from tests.clusters import cluster_client

LENGTHS = (201, 0, 399)
FORMS = ["array", "csr", "frame"]

pytestmark = pytest.mark.all_pairs


@pytest.fixture(scope="module")
def shared_client():
    with cluster_client() as client:
        yield client


@pytest.fixture(params=["lazy", "persisted"])
def state(request):
    return request.param


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


@pytest.fixture
def spread(state, form, shared_client):
    """Gives X and y on the cluster, and the two in memory."""

    def spread(X, y):
        if form == "frame":
            X = frame_of(X)
            data = dd.from_pandas(X, 2).map_partitions(lambda part: part), split(y, (300, 300))
        else:
            data = split(scipy.sparse.csr_array(X) if form == "csr" else X, LENGTHS), y
        return (data if state == "lazy" else (data[0].persist(), data[1])), (X, y)

    with dask.config.set(scheduler=shared_client):
        yield spread


def small_problem(n_classes):
    return make_problem(600, 3, n_classes)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LogisticRegression(C=np.inf), 2),
        (LogisticRegression(standardize=True, class_weight="balanced"), 3),
        (LogisticRegression(C=0.05, l1_ratio=1.0), 2),
        (LogisticRegression(C=0.05, l1_ratio=0.5, class_weight={0: 1, 1: 0, 2: 2, 3: 1}), 4),
        (LogisticRegression(lower_bounds=0.0, penalty_factor=[0, 1, 2]), 2),
        (LinearRegression(), 0),
        (Ridge(30.0), 0),
        (Lasso(0.1, positive=True), 0),
        (ElasticNet(0.1, standardize=True), 0),
    ],
    ids=str,
)
def test_a_fit_its_predictions_and_its_score(spread, model, n_classes):
    data, plain = spread(*small_problem(n_classes))
    rng = np.random.default_rng(1)
    weight, offset = rng.random(600), rng.random((600, n_classes) if n_classes > 2 else 600)
    more = {"sample_weight": weight, "offset": offset}
    model = assert_same_fit(model, (*data, more), (*plain, more))
    assert model.score(*data, **more) == pytest.approx(model.score(*plain, **more))
    predict = model.predict_proba if n_classes else model.predict
    expected = predict(plain[0], offset=offset)
    np.testing.assert_allclose(predict(data[0], offset=offset).compute(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "n_classes"), [(LogisticRegression(l1_ratio=1.0), 2), (ElasticNet(), 0)], ids=str
)
def test_a_path(spread, model, n_classes):
    both = spread(*small_problem(n_classes))
    ours, expected = (fastreg.regularization_path(model, *each, penalties=4) for each in both)
    np.testing.assert_allclose(ours.coefs, expected.coefs, atol=1e-5)


@pytest.mark.parametrize(
    ("n_classes", "cov_type", "weight_type"),
    [(0, "HC3", "precision"), (2, "cluster", "sampling"), (3, "nonrobust", "frequency")],
)
def test_a_summary(spread, n_classes, cov_type, weight_type):
    data, plain = spread(*small_problem(n_classes))
    more = {"sample_weight": np.arange(600) % 4}
    model = (LogisticRegression(C=np.inf) if n_classes else LinearRegression()).fit(*plain, **more)
    more |= {"cov_type": cov_type, "weight_type": weight_type}
    more |= {"groups": (np.arange(600) % 41).astype(str)} if cov_type == "cluster" else {}
    ours, expected = (fastreg.summary(model, *each, **more) for each in (data, plain))
    np.testing.assert_allclose(ours.covariance, expected.covariance, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(("state", "form"), [("lazy", "array"), ("persisted", "frame")])
def test_firth(spread):
    data, plain = spread(*make_problem(600, 1))
    model = assert_same_fit(LogisticRegression(C=np.inf, firth=True), data, plain)
    ours, expected = (fastreg.summary(model, *each).conf_int() for each in (data, plain))
    np.testing.assert_allclose(ours, expected, rtol=1e-6)


def test_blocks_that_are_misaligned_and_read_only_give_the_same_bits(form):
    """On local threads, since a cluster misaligns only the blocks that it happens to move."""
    X, y = make_problem(10_000)

    def results(change):
        def block(part):
            if form == "csr":
                part = scipy.sparse.csr_array(part)
                for name in ("data", "indices", "indptr"):
                    setattr(part, name, change(getattr(part, name)))
                return part
            return frame_of(change(part)) if form == "frame" else change(part)

        if form == "frame":
            lazy = dd.from_map(block, np.split(X, 2), meta=frame_of(X[:0]), enforce_metadata=False)
        else:
            lazy = da.from_array(X, (5000, -1)).map_blocks(block, meta=X[:0])
        labels, weight = (da.from_array(each, 5000).map_blocks(change) for each in (y, y + 1.0))
        sparse = LogisticRegression(C=0.01, l1_ratio=1.0, standardize=True).fit(
            lazy, labels, weight
        )
        model = LinearRegression().fit(lazy, weight)
        table = fastreg.summary(model, lazy, weight, cov_type="cluster", groups=labels)
        return sparse.coef_, model.coef_, table.covariance, model.predict(lazy).compute()

    for ours, expected in zip(results(misaligned), results(np.copy), strict=True):
        np.testing.assert_array_equal(ours, expected)
