"""Every kind of column is coded to the same plain levels."""

import datetime as dt
import enum
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from fastreg.inputs.design import learn_design, read_design
from fastreg.inputs.frames import SEPARATE_ROWS
from fastreg.inputs.numeric import NotNumericError

DAYS = [dt.date(2024, 1, 2), None, dt.date(2023, 5, 6), dt.date(2024, 1, 2)]
NOON = pd.DatetimeIndex(
    ["2024-01-02 12:00", None, "2023-05-06 12:00", "2024-01-02 12:00"], tz="UTC"
)
TICKS = [1002, None, 1000, 1002]
DECIMALS = [Decimal("2.0"), None, Decimal("0.1"), Decimal(2)]
LONG = [Decimal(f"0.1{'0' * 20}{end}") for end in ("2", "1", "20")]
IDS = [uuid.UUID(int=2), None, uuid.UUID(int=1), uuid.UUID(int=2)]
CUT = pd.cut([3, np.nan, 1, 4], [0, 2, 4])


class Kind(enum.StrEnum):
    B = "b"


class Rank(enum.IntEnum):
    HIGH = 5


def in_each_library(values):
    series = pd.Series(values)
    return [series, series.astype("category"), pl.from_pandas(series), pa.array(series)]


def framed(column):
    if isinstance(column, pl.Series):
        return column.to_frame("f")
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"f": column})
    return pd.DataFrame({"f": pd.Series(column, dtype=getattr(column, "dtype", object))})


def decoded(X, terms):
    (numbers,) = X.levels()
    return [terms.levels[0][k] for k in numbers]


def dictionary(indices, values, kind="int8"):
    return pa.DictionaryArray.from_arrays(pa.array(indices, kind), values)


# Each column holds the second level, a missing value, the first level and the second again.
COLUMNS = {
    ("a", "b"): [
        ["b", np.nan, np.str_("a"), Kind.B],
        ["b", pd.NA, "a", "b"],
        pl.Series(["b", None, "a", "b"]),
        pl.Series(["z", "b", None, "a", "b"], dtype=pl.Categorical)[1:],
        pa.array([b"b", None, b"a", b"b"]),
        pa.array(["b", None, "a", "b"], pa.large_string()),
        pa.chunked_array([["b"], [], [None, "a"], ["b"]], pa.string()),
        pa.RunEndEncodedArray.from_arrays([1, 2, 3, 4], ["b", None, "a", "b"]),
        dictionary([0, 3, 1, 0, 2], ["a", None, "b", "b"], "uint64")[1:],
        pa.chunked_array([dictionary([0, None], ["b"]), dictionary([1, 0], ["b", "a"])]),
    ],
    (-3, 5): [
        np.array([5, np.nan, -3, 5], np.float16),
        pd.array([5, None, -3, 5], "Int8"),
        pd.Categorical([5.0, None, -3.0, 5.0]),
        pd.arrays.SparseArray([5, np.nan, -3, 5]),
        pl.Series([5, None, -3, 5], dtype=pl.Int128),
        pl.Series([5, np.nan, -3, 5], dtype=pl.Float32),
        pa.array([5, None, -3, 5]),
        [Rank.HIGH, Decimal("NaN"), Decimal("-3.00"), 5],
    ],
    (0.5, 2): [np.array([2, np.nan, 0.5, 2]), pl.Series([2, None, 0.5, 2], dtype=pl.Float64)],
    (0.1, 2): [DECIMALS, pl.Series(DECIMALS), pa.array(DECIMALS)],
    (str(LONG[1]), str(LONG[0])): [[LONG[0], None, *LONG[1:]]],
    (str(IDS[2]), str(IDS[0])): [IDS, pa.array([it and it.bytes for it in IDS], pa.uuid())],
    ("1970-01-01 00:00:00.000001", "1970-01-01 00:00:00.000001 + 2 ns"): in_each_library(
        pd.to_datetime(TICKS)
    ),
    ("0:00:00.000001", "0:00:00.000001 + 2 ns"): in_each_library(pd.to_timedelta(TICKS)),
    (False, True): [pd.array([True, None, False, True]), pl.Series([True, None, False, True])],
    (7, "a"): [["a", None, 7, "a"]],
    ("2023-05-06", "2024-01-02"): [
        DAYS,
        np.array(DAYS, "M8[ns]"),
        pd.Categorical(pd.to_datetime(DAYS)),
        pl.Series(DAYS),
        pa.array(DAYS).cast(pa.timestamp("ms")),
    ],
    ("2023-05-06 12:00:00+00:00", "2024-01-02 12:00:00+00:00"): [
        NOON,
        NOON.tz_convert("Asia/Tokyo"),
        pl.from_pandas(NOON),
    ],
    ("(0, 2]", "(2, 4]"): [CUT, pa.array(CUT)],
}


@pytest.mark.parametrize("levels", COLUMNS, ids=str)
def test_all_forms_of_a_column_agree(levels):
    expected = [levels[1], None, *levels]
    for column in COLUMNS[levels]:
        X, _, _, terms = learn_design(framed(column), ["f"])
        assert repr(terms.levels) == repr({0: [*levels, None]})
        assert decoded(X, terms) == expected
        few = read_design(framed(column), terms)
        assert (few.columns if hasattr(few, "indptr") else few.levels()[0]).tolist() == [1, 2, 0, 1]


@given(
    hnp.arrays(
        hnp.integer_dtypes() | hnp.unsigned_integer_dtypes() | hnp.floating_dtypes() | st.just("?"),
        st.integers(9, 30),
    )
)
def test_numbers_of_any_dtype_come_back(column):
    expected = [None if each != each else each for each in column.tolist()]
    X, _, _, terms = learn_design(column[:, None], [0])
    assert decoded(X, terms) == decoded(read_design(column[:, None], terms), terms) == expected
    assert terms.levels[0][:-1] == sorted(terms.levels[0][:-1])


@pytest.mark.parametrize("n_levels", [127, 128, 255, 256, 257, 5000])
@pytest.mark.parametrize("has_missing", [False, True])
def test_the_limits_of_narrow_codes(n_levels, has_missing):
    texts = [f"{k:04}" for k in range(n_levels)]
    values = texts[::-1] + [None] * has_missing + texts
    columns = [values, pl.Series(values), pl.Series(values, dtype=pl.Enum(texts)), pa.array(values)]
    for column in [*columns, pa.chunked_array([pa.array(values).dictionary_encode()] * 2)]:
        X, _, _, terms = learn_design(framed(column), ["f"])
        assert decoded(X, terms)[: len(values)] == values


def test_codes_and_numbers_are_read_in_place():
    n_rows = SEPARATE_ROWS
    X = pd.DataFrame({"f": pd.Categorical(["a", "b"] * n_rows), "x": np.arange(2.0 * n_rows)})
    table = pa.Table.from_pandas(X)
    frame = pl.from_pandas(X).cast({"f": pl.Enum(["a", "b"])})
    holders = [
        (X, X.f.array.codes, X.x.to_numpy()),
        (table, table["f"].chunk(0).indices.to_numpy(), table["x"].chunk(0).to_numpy()),
        (frame, frame["f"].to_physical().to_numpy(), frame["x"].to_numpy()),
    ]
    for holder, codes, numbers in holders:
        operand = learn_design(holder, "from_dtype").operand
        assert np.shares_memory(operand.factors[0].codes, codes)
        assert np.shares_memory(operand.numeric.arrays[0], numbers)


@pytest.mark.parametrize(
    "column", [[[1], [2]], np.array([1j, 2j]), pl.Series([[1], [2]]), pa.array([{"a": 1}] * 2)]
)
def test_what_cannot_be_a_level_is_refused(column):
    with pytest.raises(NotNumericError, match="Column 'f' of X cannot be a factor"):
        learn_design(framed(column), ["f"])
