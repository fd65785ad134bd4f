"""Dask DataFrames: names, dtypes, labels, Parquet, and rows that must stay paired."""

from pathlib import Path
from unittest.mock import patch

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from large_problems import assert_same_fit, frame_of, make_problem

from fastreg import LogisticRegression, Ridge, summary
from fastreg.data.dask.graph import Graph
from fastreg.data.dask.order import DISK_STORE

FEATURES = [f"x{j}" for j in range(5)]


@pytest.fixture
def table():
    X, y = make_problem(n_classes=3)
    return frame_of(X, label=np.array(["c", "a", "b"])[y], weight=np.abs(X[:, 0]))


def test_parquet_with_a_filter(table, tmp_path):
    table = table.sort_values("label", ignore_index=True).assign(unused=1.0)
    dd.from_pandas(table, 7).to_parquet(tmp_path, write_index=False)
    frame, kept = dd.read_parquet(tmp_path), table[table.x1 > 0]
    frame = frame[frame.x1 > 0]
    data, plain = (
        (each[FEATURES], each.label, {"sample_weight": each.weight}) for each in (frame, kept)
    )
    model = assert_same_fit(LogisticRegression(), data, plain)
    assert model.feature_names_in_.tolist() == FEATURES
    predicted = model.predict(frame[FEATURES]).compute()
    assert predicted.tolist() == model.predict(kept[FEATURES]).tolist()


@pytest.mark.parametrize("dtype", ["category", "string", object])
@pytest.mark.parametrize("y_partitions", [4, 3])
def test_labels(table, dtype, y_partitions):
    table = table.sort_values("label", ignore_index=True)
    y = dd.from_pandas(table.label, y_partitions).astype(dtype)  # each finds its own categories
    X = dd.from_pandas(table[FEATURES], 4)
    assert_same_fit(LogisticRegression(), (X, y), (table[FEATURES], table.label))


@pytest.mark.parametrize("persisted", [False, True])
def test_nullable_arrow_and_mixed_columns(table, persisted):
    table = table.assign(x0=table.x0.round(), x1=table.x1 > 0, y=table.label == "a")
    dtypes = {"x0": "Int32", "x1": "boolean", "x2": "double[pyarrow]", "y": "boolean"}
    frame = dd.from_pandas(table.astype(dtypes), 4)
    data = [each.persist() if persisted else each for each in (frame[FEATURES], frame.y)]
    for model in (LogisticRegression(), Ridge()):
        assert_same_fit(model, data, (table[FEATURES], table.y))


def test_tall_partitions_of_mixed_dtypes():
    X, y = make_problem(15_000)
    table = frame_of(X.round(), y=y).astype({"x0": "int8", "x1": "float32"})
    narrow = dict.fromkeys(FEATURES[2:], "float32")
    parts = [table[:5000].astype(narrow), table[5000:10_000], table[10_000:]]
    frame = dd.from_map(lambda i: parts[i], range(3), meta=table[:0], enforce_metadata=False)
    lazy, plain = (frame[FEATURES], frame.y), (table[FEATURES], y)
    model, held = (
        assert_same_fit(LogisticRegression(C=np.inf), data, plain)
        for data in (lazy, dask.persist(*lazy))
    )
    assert np.array_equal(model.coef_, held.coef_)
    assert model.score(*lazy) == model.score(*plain)
    ours, expected = (summary(model, *data, cov_type="HC3") for data in (lazy, plain))
    np.testing.assert_allclose(ours.std_err, expected.std_err, rtol=1e-6)


def test_a_missing_value_is_reported_with_its_partition(table):
    table = table.astype({"x2": "Float64"})
    table.loc[2003, "x2"] = pd.NA
    frame = dd.from_pandas(table, 3)
    with pytest.raises(ValueError, match="partition 2: X contains NaN at row 3, column 'x2'"):
        LogisticRegression().fit(frame[FEATURES], frame.label)
    with pytest.raises(ValueError, match=r"partition \d: .*(string|text)"):
        Ridge().fit(frame[["x0", "label"]], frame.weight)


def test_frames_arrays_and_lists_mix(table):
    frame, plain = dd.from_pandas(table, 4), (table[FEATURES], table.label)
    for y in (table.label, table.label.tolist(), table.label.to_numpy()):
        assert_same_fit(LogisticRegression(), (frame[FEATURES], y), plain)
    assert_same_fit(LogisticRegression(), (frame[FEATURES].values, frame.label), plain)
    assert_same_fit(LogisticRegression(), (plain[0], frame.label.astype("category")), plain)
    targets = ["weight", "x0"]
    assert_same_fit(Ridge(), (frame[FEATURES], frame[targets]), (plain[0], table[targets]))


@pytest.mark.parametrize("order", [None, (2, 3, 0, 1), (0, 2, 1, 3)], ids=str)
def test_rows_that_were_sorted_apart_are_refused(table, order):
    if order:  # whole partitions change places, so that within each the index still counts
        table = pd.concat(table[750 * i : 750 * (i + 1)] for i in order)
    else:
        table = table.sample(frac=1, random_state=0)
    X = dd.from_pandas(table[FEATURES], 4)
    for y in (table.label, dd.from_pandas(table.label, 4, sort=False)):
        with pytest.raises(ValueError, match="X and y have different indexes"):
            LogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match="X and y have different indexes"):
        LogisticRegression().fit(table[FEATURES], dd.from_pandas(table.label, 4))


@pytest.mark.parametrize("y_partitions", [None, 4, 3])
def test_indexes_that_only_count_pair_by_position(table, y_partitions):
    X = dd.from_pandas(table[FEATURES], 4).reset_index(drop=True)  # each partition from 0
    y = dd.from_pandas(table.label, y_partitions) if y_partitions else table.label
    assert_same_fit(LogisticRegression(), (X, y), (table[FEATURES], table.label))


@pytest.fixture
def merged(table):
    table = table.reset_index(names="key")
    left, right = (dd.from_pandas(table[["key", *names]], 3) for names in (FEATURES, ["weight"]))
    return left.merge(right, on="key")


def test_a_merge_keeps_its_rows_paired(table, merged):
    lazy, held = (merged[FEATURES], merged.weight), merged.persist()
    for data in (lazy, dask.persist(*lazy), (held[FEATURES].values, held.weight)):
        assert_same_fit(Ridge(), data, (table[FEATURES], table.weight))


def test_dask_still_names_a_shuffle_on_disk_as_the_guard_expects(merged):
    assert any(DISK_STORE in str(key) for key in merged.__dask_graph__())


def test_two_runs_of_a_merge_are_refused(table, merged):
    X, y = merged[FEATURES], merged.weight
    model = Ridge().fit(table[FEATURES], table.weight)
    for data in ((X.values, y), (X.persist(), y), (X, y.compute()), (X.compute(), y)):
        with pytest.raises(ValueError, match="do not come from one run of a merge or shuffle"):
            Ridge().fit(*data)
    with pytest.raises(ValueError, match="do not come from one run of a merge or shuffle"):
        model.score(X, y.values)


def test_shuffles_that_leave_the_pairing_certain(table, merged):
    plain = table[FEATURES], table.weight
    keyed = table.assign(key=np.random.default_rng(0).permutation(len(table)))
    X, y = (dd.from_pandas(keyed, 3).set_index("key") for _ in plain)
    assert_same_fit(Ridge(), (X[FEATURES].persist(), y.weight), plain)
    frame = dd.from_pandas(table, 3)
    assert_same_fit(Ridge(), (frame[FEATURES] + 0 * merged.weight.max(), frame.weight), plain)


def test_a_few_columns_of_parquet_files_persisted(table, tmp_path):
    dd.from_pandas(table, 6).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), FEATURES[:2]
    with dask.config.set({"optimization.tune.active": False}):
        data = dask.persist(frame[names], frame.weight)
    assert_same_fit(Ridge(), data, (table[names], table.weight))
    # What Dask makes of them without that setting: a frame that lists more keys than it has.
    blocks = {("block", i): table[i::2] for i in range(2)}
    broken = dd.from_graph(blocks, table[:0], (None,) * 7, list(blocks), "broken")
    with pytest.raises(
        ValueError, match=r"lacks partitions that it lists.*optimization\.tune\.active"
    ):
        Ridge().fit(broken[names], broken.weight)


@pytest.mark.parametrize("n_columns", [1, 3])
def test_predictions_from_parquet_combine_with_its_values(table, tmp_path, n_columns):
    dd.from_pandas(table, 9).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), FEATURES[:n_columns]
    model = Ridge().fit(frame[names], frame.weight)
    lazy = model.predict(frame[names])
    assert lazy.numblocks[0] == frame[names].values.numblocks[0] < 9
    expected = model.predict(table[names]) - table.weight
    np.testing.assert_allclose((lazy - frame.weight.values).compute(), expected, atol=1e-12)


def test_predictions_are_attached_to_a_parquet_frame_as_documented(table, tmp_path):
    dd.from_pandas(table, 9).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), FEATURES[:4]
    model = Ridge().fit(table[names], table.weight)
    expected = model.predict(table[names])
    scored = frame.map_partitions(lambda part: part.assign(p=model.predict(part[names])))
    np.testing.assert_allclose(scored.compute().p, expected)
    with dask.config.set({"optimization.tune.active": False}):
        lazy = model.predict(frame[names])
        np.testing.assert_allclose(frame.assign(p=lazy).compute().p, expected)
        np.testing.assert_allclose((lazy - frame.weight.values).compute(), expected - table.weight)


def test_only_the_columns_of_a_fit_are_read_and_once_a_round(table):
    reads = []

    def read(i, columns=None):
        reads.append((i, *sorted(columns or table)))
        return table[1000 * i : 1000 * (i + 1)][columns or list(table)]

    frame = dd.from_map(read, range(3), meta=table[:0])
    with patch.object(Graph, "reduce", autospec=True, side_effect=Graph.reduce) as reduce:
        Ridge().fit(frame[["x0"]], frame.weight, sample_weight=frame.weight)
    assert sorted(reads) == sorted(reduce.call_count * [(i, "weight", "x0") for i in range(3)])


def test_arguments_beside_an_array_are_checked_against_each_other(table):
    table = table.sample(frac=1, random_state=0)
    X, y = da.from_array(table[FEATURES].to_numpy(), (750, -1)), dd.from_pandas(table.x0, 4)
    with pytest.raises(ValueError, match="y and sample_weight have different indexes"):
        Ridge().fit(X, y, table.weight)


def test_labelled_outputs_are_matched_by_label(table):
    X, targets = dd.from_pandas(table[FEATURES], 3), table[["weight", "x0"]]
    offset = targets**2
    backwards = {"offset": dd.from_pandas(offset.iloc[:, ::-1], 3)}
    plain = table[FEATURES], targets, {"offset": offset}
    model = assert_same_fit(Ridge(), (X, targets, backwards), plain)
    expected = model.score(*plain[:2], offset=offset)
    assert model.score(X, targets.iloc[:, ::-1], **backwards) == pytest.approx(expected)


def test_predictions_check_the_names_at_once(table):
    model = LogisticRegression().fit(table[FEATURES], table.label)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(dd.from_pandas(table[FEATURES[::-1]], 2))


def test_the_example(run_python):
    example = Path(__file__).parents[2] / "examples" / "dask_parquet.py"
    output = run_python(f"import runpy; runpy.run_path({str(example)!r}, run_name='__main__')")
    terms, coefficients = (line.split()[1:] for line in output.splitlines()[:2])
    assert terms[3:] == ["plan[basic]", "plan[family]", "plan[student]"]
    *slopes, basic, _, student = map(float, coefficients)
    assert [*slopes, student - basic] == pytest.approx([-1, 0.5, 0.25, 0.4], abs=0.02)
    assert output.endswith("the same on a cluster: True\nmean risk 0.51")
