"""When two labelled axes are the same, reordered or unrelated."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest

from fastreg.inputs.axes import check_row_order, column_labels, matching_order, plain_labels

N_ROWS = 50
SHUFFLE = np.random.default_rng(0).permutation(N_ROWS)
INDEXES = {
    "range": pd.RangeIndex(N_ROWS),
    "text": pd.Index([f"id{i}" for i in range(N_ROWS)]),
    "mixed": pd.Index([i if i % 2 else str(i) for i in range(N_ROWS)], dtype=object),
    "repeated": pd.Index(np.arange(N_ROWS) // 10),
    "missing": pd.Index([np.nan, np.nan, *range(2, N_ROWS)]),
    "nullable": pd.Index([None, *range(1, N_ROWS)], dtype="Int64"),
    "dates": pd.date_range("2020", periods=N_ROWS, tz="UTC"),
    "periods": pd.period_range("2020", periods=N_ROWS, freq="M"),
    "intervals": pd.interval_range(0, N_ROWS),
    "categories": pd.CategoricalIndex(list("abcde") * 10),
    "levels": pd.MultiIndex.from_product([list("abcde"), range(10)]),
}


def on(index):
    return pd.Series(0.0, index)


@pytest.mark.parametrize("kind", INDEXES)
def test_only_the_same_rows_in_another_order_are_refused(kind):
    index = INDEXES[kind]
    with pytest.raises(ValueError, match=r"offset\.loc\[y\.index\].*offset\.to_numpy\(\)"):
        check_row_order(X=np.zeros(N_ROWS), y=on(index), weight=None, offset=on(index[SHUFFLE]))
    check_row_order(X=on(index[SHUFFLE]).to_frame(), y=on(index[SHUFFLE]))
    check_row_order(X=on(index[SHUFFLE[:31]]), y=on(index[:31]))
    check_row_order(X=on(index[SHUFFLE]), y=on(index[1:]))
    for other in INDEXES.keys() - {kind}:
        check_row_order(X=on(index), y=on(INDEXES[other][SHUFFLE]))


def test_an_index_that_only_changed_its_dtype_is_the_same():
    index = pd.Index(SHUFFLE)
    for dtype in (float, object, "Int64", "category"):
        check_row_order(X=on(index), y=on(index.astype(dtype)))
        with pytest.raises(ValueError, match="another order"):
            check_row_order(X=on(index), y=on(index.astype(dtype)[::-1]))


@pytest.mark.parametrize(
    ("given", "wanted", "order"),
    [
        ("cab", "abc", [1, 2, 0]),
        ([0, 1, 2], [2, 0, 1], [2, 0, 1]),
        ("201", [0, 1, 2], [1, 2, 0]),
        ([1.0, 0.0], [False, True], [1, 0]),
        ("xyz", "abc", None),
        ("abz", "abc", None),
        ("aab", "aab", None),
        ("012", [0, 1, 2], None),
        ([0, 1, 2], [1, 2, 3], None),
        ("ba", "abc", None),
    ],
)
def test_labels_are_matched_or_pair_by_position(given, wanted, order):
    assert matching_order(list(given), list(wanted), "w", "X's columns") == order


@pytest.mark.parametrize(("given", "wanted"), [("baz", "abc"), ("aba", "aab"), ([2, 3], [1, 2])])
def test_labels_that_match_in_part_are_refused(given, wanted):
    with pytest.raises(ValueError, match=r"labels of w do not match X's columns.*w\.to_numpy"):
        matching_order(list(given), list(wanted), "w", "X's columns")


@pytest.mark.parametrize("kind", INDEXES)
def test_labels_are_plain_and_equal_themselves_after_pickling(kind):
    frame = on(INDEXES[kind]).to_frame().T
    pickled = pickle.dumps(column_labels(frame))
    assert b"pandas" not in pickled
    assert b"numpy" not in pickled
    assert pickle.loads(pickled) == column_labels(frame)


def test_equal_times_are_one_label_whatever_their_type():
    days = [np.datetime64("2020-01-02"), np.datetime64("2020-01-02", "ns")]
    days += [pd.Timestamp("2020-01-02"), datetime.date(2020, 1, 2)]
    assert set(plain_labels(days)) == {"2020-01-02"}
    hours = [np.timedelta64(1, "h"), pd.Timedelta(hours=1), datetime.timedelta(hours=1)]
    assert set(plain_labels(hours)) == {"1:00:00"}
