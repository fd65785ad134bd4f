"""A fit on Dask's local scheduler equals the fit in memory, however the rows are cut."""

import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from large_problems import UNEVEN, assert_same_fit, make_problem, of_blocks, split

import fastreg
from fastreg import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from fastreg.data.costs import LARGEST_FACTOR
from fastreg.data.dask.graph import Graph
from fastreg.models.training import read_training

MODELS = [
    (LogisticRegression(), 2),
    (LogisticRegression(C=np.inf), 2),
    (LogisticRegression(C=np.inf, fit_intercept=False), 3),
    (LogisticRegression(C=0.01, standardize=True, class_weight="balanced"), 3),
    (LogisticRegression(C=0.01, l1_ratio=1.0), 2),
    (LogisticRegression(C=0.01, l1_ratio=0.5), 3),
    (LogisticRegression(lower_bounds=0.0, penalty_factor=[0, 1, 2, 3, 4]), 2),
    (LinearRegression(), 0),
    (Ridge(30.0), 0),
    (Lasso(0.1), 0),
    (ElasticNet(0.1, standardize=True), 0),
]


@pytest.mark.parametrize(("model", "n_classes"), MODELS, ids=str)
@pytest.mark.parametrize("form", ["lazy", "persisted", "csr"])
def test_each_model_on_sorted_rows_in_uneven_partitions(model, n_classes, form):
    X, y = make_problem(n_classes=n_classes)
    X, y = X[np.argsort(y)], np.sort(y)
    data = split(scipy.sparse.csr_array(X) if form == "csr" else X, known=False), split(y)
    assert_same_fit(model, dask.persist(*data) if form == "persisted" else data, (X, y))


@pytest.mark.parametrize(("model", "n_classes"), MODELS, ids=str)
def test_enough_rows_for_a_first_fit_on_the_sample(model, n_classes):
    X, y = make_problem(60_000, n_classes=n_classes)
    X, y = X[np.argsort(y)], np.sort(y)
    lengths = np.multiply(UNEVEN, 20)
    assert_same_fit(model, (split(X, lengths), split(y, lengths)), (X, y), rtol=1e-3)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("lengths", [UNEVEN, (3000,), (1, 1, 0, 2000, 498, 500, 0), None], ids=str)
def test_y_weights_and_offset_are_cut_to_match(n_classes, known, lengths):
    X, y = make_problem(n_classes=n_classes)
    rng = np.random.default_rng(1)
    weight = rng.random(3000) * (np.arange(3000) > 700)  # none in the first two partitions
    more = {"sample_weight": weight, "offset": rng.random((3000, 3) if n_classes == 3 else 3000)}

    def cut(array):
        return array if lengths is None else split(array, lengths, known)

    data = split(X, known=known), cut(y), {name: cut(each) for name, each in more.items()}
    assert_same_fit(LogisticRegression() if n_classes else Ridge(), data, (X, y, more))


def test_x_in_memory_takes_the_rest_from_dask():
    X, y = make_problem()
    weight = np.abs(X[:, 0])
    more = {"sample_weight": split(weight, known=False), "offset": split(weight)}
    plain = X, y, {"sample_weight": weight, "offset": weight}
    model = assert_same_fit(LogisticRegression(), (X, split(y, known=False), more), plain)
    assert model.score(X, split(y, known=False), **more) == model.score(X, y, **plain[2])


@pytest.mark.parametrize("scale", [1e-200, 3, 1e306])
def test_weights_of_any_size(scale):
    X, y = make_problem()
    for weight in (scale, scale * np.abs(X[:, 0])):
        more = {"sample_weight": weight}
        model = LogisticRegression(C=0.01 / scale)
        assert_same_fit(model, (split(X), split(y), more), (X, y, more))


def test_rows_without_weight_do_not_count():
    X, y = make_problem(60_000, n_classes=3)
    weight = (np.arange(len(y)) % 200 == 7) & (y != 1)
    X[~weight] = 1e200
    data = da.from_array(X, (7000, -1)), y, {"sample_weight": weight}
    model = assert_same_fit(LogisticRegression(), data, (X, y, data[2]), rtol=1e-3)
    assert model.classes_.tolist() == [0, 1, 2]
    expected = LogisticRegression().fit(X[weight], y[weight]).predict_proba(X[weight])
    found = model.predict_proba(da.from_array(X[weight], (70, -1))).compute()
    np.testing.assert_allclose(found, np.insert(expected, 1, 0, axis=1), rtol=1e-3)


@pytest.mark.parametrize(
    "class_weight", ["balanced", {"a": 3.0}, {"a": 2, "b": 0, "c": 1}], ids=str
)
def test_class_weights_are_those_of_all_rows(class_weight):
    X, codes = make_problem(n_classes=3)
    X, y = X[np.argsort(codes)], np.array(["c", "a", "b"])[np.sort(codes)]
    more = {"sample_weight": np.abs(X[:, 0])}
    model = LogisticRegression(class_weight=class_weight)
    assert_same_fit(model, (split(X).persist(), split(y), more), (X, y, more))


@pytest.mark.parametrize("model", [LinearRegression(), Ridge([1.0, 500.0, 1.0])], ids=str)
def test_several_targets_chunked_along_columns(model):
    X, y = make_problem(n_classes=0)
    y = np.column_stack((y, y**2, -y))
    data = da.from_array(X, (700, 2)), da.from_array(y, (900, 1))
    assert_same_fit(model, data, (X, y))
    assert_same_fit(LinearRegression(), (data[0], data[1][:, :1]), (X, y[:, :1]))


def test_a_column_of_labels_warns_once():
    X, y = make_problem()
    with pytest.warns(UserWarning, match="column-vector") as caught:
        assert_same_fit(LogisticRegression(), (split(X), split(y[:, None])), (X, y))
    assert len(caught) == 1


def test_float32_with_a_timestamp():
    X, y = make_problem(60_000)
    X = (X * [1000, 1, 1, 1, 1] + [1.7e9, 0, 0, 0, 0]).astype(np.float32)
    ours = LogisticRegression().fit(da.from_array(X, (7000, -1)), y)
    expected = LogisticRegression(tol=1e-14).fit(X.astype(float), y)
    np.testing.assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-3)


def test_blocks_of_mixed_formats_and_dtypes():
    X, y = make_problem()
    X = np.round(X)
    blocks = [
        scipy.sparse.csc_array(X[:500].astype(np.float32)),
        scipy.sparse.coo_array(X[500:1000].astype(np.int8)),
        X[1000:1500].astype(np.float16),
        scipy.sparse.csr_matrix(X[1500:]),
    ]
    ours = assert_same_fit(LogisticRegression(), (of_blocks(blocks), y), (X, y))
    np.testing.assert_allclose(ours.decision_function(of_blocks(blocks)), ours.decision_function(X))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("other_dtype", [np.int8, np.int16])
def test_small_integers_get_float64_arithmetic(form, other_dtype):
    X, y = make_problem()
    lazy = of_blocks([form(X[:1000].astype(np.int8)), form(X[1000:].astype(other_dtype))])
    assert not read_training(LogisticRegression(), lazy, y).rows.is_float32


def test_sparse_blocks_side_by_side():
    X, y = make_problem()
    blocks = da.from_array(X * (X > 0), (700, 2)).map_blocks(scipy.sparse.csr_matrix)
    assert_same_fit(LogisticRegression(), (blocks, y), (X * (X > 0), y))


@pytest.mark.parametrize("model", [LogisticRegression(C=0.01, standardize=True), Ridge()], ids=str)
def test_sparse_duplicates_and_a_large_mean(model):
    X, y = make_problem()
    X[:, 0] += 1e6

    def halved(block):
        one = scipy.sparse.csr_array(block)
        parts = np.repeat(one.data / 2, 2), np.repeat(one.indices, 2), 2 * one.indptr
        return scipy.sparse.csr_array(parts, block.shape)

    blocks = [scipy.sparse.csr_array(X[:1000]), halved(X[1000:])]
    for array in (blocks[1].data, blocks[1].indices, blocks[1].indptr):
        array.flags.writeable = False
    assert_same_fit(model, (of_blocks(blocks), y), (X, y))
    assert blocks[1].nnz == 2 * X[1000:].size


@pytest.mark.parametrize("model", [LogisticRegression(C=np.inf), LinearRegression()], ids=str)
@pytest.mark.parametrize("noise", [0, 1e-7])
def test_collinear_columns(model, noise):
    X, y = make_problem()
    X[:, 1] = X[:, 0] + noise * X[:, 1]
    assert_same_fit(model, (split(X), split(y)), (X, y), rtol=1e-5)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearRegression(), Ridge()], ids=str)
def test_more_features_than_rows(model):
    X, y = make_problem(20, 90)
    assert_same_fit(model, (da.from_array(X, (7, -1)), y), (X, y))


def test_a_saturating_offset():
    X, y = make_problem()
    more = {"offset": 300 * X[:, 0]}
    assert_same_fit(LogisticRegression(), (split(X), y, more), (X, y, more))


def test_separation_is_found():
    X, y = make_problem()
    X[:, 2] = (np.arange(len(y)) > 2980) & (y == 1)
    with pytest.warns(fastreg.SeparationWarning, match="column 2"):
        LogisticRegression(C=np.inf).fit(split(X), split(y))


def test_a_warm_start():
    X, y = make_problem()
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert model.fit(split(X), split(y)).n_iter_[0] <= 1


def test_the_bits_depend_on_the_partitions_alone():
    X, y = make_problem(60_000)
    data = da.from_array(X, (800, -1)) + 0, da.from_array(y, 800)
    found = set()
    with ThreadPoolExecutor(3) as executor:
        for scheduler, n_workers in (("sync", 1), ("threads", 2), ("threads", 5), (executor, 3)):
            with dask.config.set(scheduler=scheduler, num_workers=n_workers):
                for each in (data, dask.persist(*data)):
                    found.add(LogisticRegression(n_jobs=n_workers).fit(*each).coef_.tobytes())
    assert len(found) == 1


@pytest.mark.parametrize(
    ("model", "n_classes", "most_rounds"),
    [(LogisticRegression(), 2, 8), (LinearRegression(), 0, 3), (Lasso(0.01), 0, 4)],
    ids=str,
)
def test_a_fit_reads_x_a_few_times(model, n_classes, most_rounds):
    X, y = make_problem(60_000, n_classes=n_classes)
    with patch.object(Graph, "reduce", autospec=True, side_effect=Graph.reduce) as reduce:
        model.fit(da.from_array(X, (6000, -1)), y)
    assert 3 <= reduce.call_count <= most_rounds


@pytest.mark.parametrize("model", [LogisticRegression(C=30, l1_ratio=0.9), Lasso(2e-5)], ids=str)
def test_l1_with_too_many_coefficients_for_a_gram_matrix(model):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((12_000, 6000), density=0.002, format="csr", rng=rng)
    y = (X @ rng.standard_normal(6000) + rng.logistic(size=12_000) > 0).astype(int)
    ours = assert_same_fit(model, (split(X, (5000, 7000)).persist(), y), (X, y), rtol=1e-3)
    assert np.count_nonzero(ours.coef_) > LARGEST_FACTOR


def test_the_process_scheduler():
    X, y = make_problem(n_classes=0)
    # One pool for all rounds: Dask would start its processes anew for each.
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        dask.config.set(scheduler="processes", pool=pool),
    ):
        assert_same_fit(Ridge(), (split(X), split(y)), (X, y))


def test_data_that_is_not_persisted_is_streamed():
    X, y = make_problem(6000)
    alive, most_alive = weakref.WeakValueDictionary(), []

    def read(block):
        block = alive[object()] = block.copy()
        most_alive.append(len(alive))
        return block

    LogisticRegression(n_jobs=2).fit(split(X, [100] * 60).map_blocks(read, meta=X[:0]), y)
    assert len(most_alive) > 120
    assert max(most_alive) <= 6
