"""Labels of every kind become sorted classes and narrow codes, or a clear error."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from model_problems import assert_same_fit, problem
from sklearn.exceptions import DataConversionWarning

from fastreg import LogisticRegression
from fastreg.inputs.labels import encode_labels
from fastreg.inputs.slabs import SLAB_CELLS

CLASS_SETS = {
    "bool": np.array([False, True]),
    "one bool": np.array([True]),
    "signs": np.array([-1, 1]),
    "from one": np.array([1.0, 2.0, 3.0]),
    "gaps": np.array([0, 3, 4, 200], np.uint8),
    "all of int8": np.arange(-128, 128, dtype=np.int8),
    "ends of int16": np.array([-32768, 5, 32767], np.int16),
    "many": np.arange(500),
    "many with gaps": np.arange(500, dtype=np.float32) * 3 - 20,
    "far apart": np.array([-(2**63), 0, 2**63 - 1]),
    "large": np.array([2**64 - 3, 2**64 - 1], np.uint64),
    "huge": np.array([-1e300, 1e300]),
    "float16": np.array([-2047, 1, 2048], np.float16),
    "byte-swapped": np.array([2, 5, 700], ">i4"),
    "text": np.array(["", "ant", "bee"]),
    "bytes": np.array([b"a", b"b"]),
    "objects": np.array([f"class {k:03}" for k in range(300)], object),
    "variable-width text": np.array(["ant", "bee"], "T"),
    "dates": np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
}

CONTAINERS = {
    "list": list,
    "objects": lambda y: np.array(y, object),
    "pandas": pd.Series,
    "pandas objects": lambda y: pd.Series(y, dtype=object),
    "pandas nullable": lambda y: pd.Series(y).convert_dtypes(),
    "pandas categorical": lambda y: pd.Series(y, dtype="category"),
    "bare categorical": pd.Categorical,
    "polars": pl.Series,
}
TEXT_CONTAINERS = {
    "pandas, unsorted and unused": lambda y: pd.Categorical(y, ["c", "z", "a", "b"]),
    "polars categorical": lambda y: pl.Series(y, dtype=pl.Categorical),
    "polars enum": lambda y: pl.Series(y, dtype=pl.Enum(["c", "z", "a", "b"])),
}


@pytest.mark.parametrize("name", CLASS_SETS)
def test_codes_index_the_sorted_classes(name):
    classes = CLASS_SETS[name]
    expected = np.random.default_rng(0).integers(len(classes), size=2 * SLAB_CELLS + 6)
    expected[expected == len(classes) // 2] = 0
    expected[-1] = len(classes) // 2  # a class that only the last row has
    labels = encode_labels(classes[expected].repeat(2)[::2])
    assert labels.classes.tolist() == classes.tolist()
    assert labels.classes.dtype.kind == classes.dtype.kind.replace("T", "O")
    np.testing.assert_array_equal(labels.codes, expected)
    assert labels.codes.itemsize == (1 if len(classes) <= 256 else 2)


@pytest.mark.parametrize(
    ("container", "y"),
    [(name, list("cabca")) for name in CONTAINERS | TEXT_CONTAINERS]
    + [(name, y) for name in CONTAINERS for y in ([7, -1, 7, 3], [True, False], [2.0, 1.0])],
)
def test_containers(container, y):
    labels = encode_labels((CONTAINERS | TEXT_CONTAINERS)[container](y))
    assert labels.classes.tolist() == sorted(set(y))
    assert labels.classes[labels.codes].tolist() == y


@pytest.mark.parametrize(
    "y",
    [
        *(make(["a", "b", None]) for make in (CONTAINERS | TEXT_CONTAINERS).values()),
        *(make([0, 1, None]) for make in CONTAINERS.values()),
        np.array([0, 1, np.nan]),
        ["a", "b", np.nan],
        pd.array([True, False, None]),
        np.ma.array([0, 1, 1], mask=[0, 0, 1]),
        np.array(["2020", "2021", "NaT"], "M8[Y]"),
    ],
)
def test_missing_labels(y):
    with pytest.raises(ValueError, match=r"y has a missing label .* at row 2"):
        encode_labels(y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, 0.5], "continuous. y holds 0.5"),
        ([-1, 1, 1e-20], "continuous"),
        (pd.Categorical([0, 1, 0.5]), "continuous"),
        ([0, 1, np.inf], "y contains infinity at row 2"),
        (np.array([1, "a", 2], object), "int and str"),
        (pd.Series([[1], [2], [1, 2]]), "one label a row"),
        ([0, 1, 1j], "complex"),
        (2 * np.eye(3), "multi-label, and must hold only 0 and 1"),
        ([], "no samples"),
        ([0, 1], "inconsistent numbers of samples"),
        (["a", "a", "a"], "only one class: 'a'"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(np.eye(3), y)


def test_predictions_are_labels():
    X, y = problem(3)
    names = np.array(["ant", "bee", "cat"])
    model, expected = LogisticRegression().fit(X, pd.Series(names[y])), LogisticRegression()
    assert_same_fit(model, expected.fit(X, y))
    assert model.predict(X).tolist() == names[expected.predict(X)].tolist()


def test_a_column_of_labels_warns():
    X, y = problem()
    with pytest.warns(DataConversionWarning):
        model = LogisticRegression().fit(X, pd.DataFrame({"y": y}))
    assert_same_fit(model, LogisticRegression().fit(X, y))


def test_mostly_distinct_labels_warn():
    with pytest.warns(UserWarning, match="could represent a regression problem"):
        LogisticRegression().fit(problem(n_samples=30)[0], np.arange(30))


@pytest.mark.parametrize("name", ["signs", "from one", "many with gaps", "far apart"])
def test_numeric_labels_need_no_wide_temporary(name):
    y = np.resize(CLASS_SETS[name], 1_000_000)
    tracemalloc.start()
    try:
        encode_labels(y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * len(y)
