"""Each type of column is read as its numbers or refused by name, by every reader, at any height."""

import datetime
import itertools
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fastreg
from fastreg.inputs.arrays import as_array
from fastreg.inputs.frames import SEPARATE_ROWS
from fastreg.inputs.numeric import POLARS_REALS
from fastreg.reference import vectorized

each_height = pytest.mark.parametrize("n_rows", [6, 3000, SEPARATE_ROWS + 2])


def in_pandas(dtype):
    return lambda values: pd.Series(values, dtype=object).astype(dtype)


def in_polars(dtype):
    return lambda values: pl.Series(values, dtype=pl.Int64).cast(dtype)


def in_arrow(dtype):
    return lambda values: pa.array(values, pa.int8()).cast(dtype)


def objects(convert):
    return lambda values: pd.Series([v if v is None else convert(v) for v in values], dtype=object)


def backed_by_arrow(make):
    return lambda values: pd.Series(pd.arrays.ArrowExtensionArray(make(values)))


def in_chunks(make):
    return lambda values: pa.chunked_array([make(values[:2]), make(values[2:])])


def in_runs(values):
    return pc.run_end_encode(pa.array(values, pa.int64()))


def in_dictionary(values):
    return pa.array(values).dictionary_encode(null_encoding="encode")


ARROW_REALS = ["bool", "uint8", "int64", "float16", "float32", pa.decimal128(9, 2)]
# Each makes a column from a list of 0, 1 and None.
ACCEPTED = {
    **{f"pandas {t}": in_pandas(t) for t in ("float32", "Int8", "UInt64", "Float32", "boolean")},
    **{f"objects {t.__name__}": objects(t) for t in (int, bool, np.float16, Decimal, Fraction)},
    "objects bfloat16": objects(ml_dtypes.bfloat16),
    "pandas sparse": lambda values: in_pandas(float)(values).astype(pd.SparseDtype(float, 1)),
    **{f"polars {t}": in_polars(getattr(pl, t)) for t in [*sorted(POLARS_REALS), "Int128"]},
    "polars decimal": in_polars(pl.Decimal(30, 2)),
    **{f"arrow {t}": in_arrow(t) for t in ARROW_REALS},
    **{f"pandas arrow {t}": backed_by_arrow(in_arrow(t)) for t in ARROW_REALS},
    "arrow chunks": in_chunks(in_arrow("int32")),
    "arrow runs": in_runs,
    "arrow chunks of runs": in_chunks(in_runs),
    "pandas arrow runs": backed_by_arrow(in_runs),
}
DAY = datetime.date(2020, 1, 1)
REFUSED = {
    "categorical": {
        "pandas": lambda values: pd.Series(values).astype("category"),
        "pandas of floats": lambda values: pd.Series(values, dtype=float).astype("category"),
        "pandas of digits": lambda values: pd.Series(values).astype(str).astype("category"),
        "polars": lambda values: pl.Series(values).cast(str).cast(pl.Categorical),
        "polars enum": lambda values: pl.Series(values).cast(str).cast(pl.Enum(["0", "1"])),
        "arrow": in_dictionary,
        "pandas arrow": backed_by_arrow(in_dictionary),
    },
    "text": {
        "pandas": in_pandas("string"),
        "objects": objects(str),
        "bytes": objects(lambda value: b"%d" % value),
        "polars": in_polars(pl.String),
        "arrow": in_arrow(pa.large_string()),
        "pandas arrow": backed_by_arrow(in_arrow(pa.string())),
    },
    "dates or times": {
        "pandas": lambda values: pd.Series(pd.to_datetime(values)),
        "pandas zoned": lambda values: pd.Series(pd.to_datetime(values, utc=True)),
        "pandas durations": lambda values: pd.Series(pd.to_timedelta(values)),
        "pandas periods": lambda values: pd.Series(pd.to_datetime(values).to_period("D")),
        "objects": objects(lambda value: DAY),
        "NumPy's objects": objects(lambda value: np.datetime64(value, "D")),
        "NumPy's durations": objects(lambda value: np.timedelta64(value, "ns")),
        **{f"polars {t}": in_polars(t) for t in (pl.Date, pl.Time, pl.Datetime, pl.Duration)},
        "arrow": lambda values: pa.array(values, pa.timestamp("s")),
        "arrow runs": lambda values: pc.run_end_encode(pa.array(values, pa.date32())),
        "pandas arrow": backed_by_arrow(lambda values: pa.array(values, pa.duration("s"))),
    },
    "type": {
        "pandas intervals": lambda values: pd.Series(pd.IntervalIndex.from_arrays(values, values)),
        "objects": objects(lambda value: [value]),
        "polars list": lambda values: pl.Series([[value] for value in values]),
        "polars array": lambda values: pl.Series(np.array(values)[:, None]),
        "polars struct": lambda values: pl.DataFrame({"a": values}).to_struct(),
        "arrow list": lambda values: pa.array([[value] for value in values]),
        "arrow periods": lambda values: pa.array(pd.to_datetime(values).to_period("D").array),
    },
    "complex": {"pandas": in_pandas(complex), "objects": objects(complex)},
}
each_refused = pytest.mark.parametrize(
    ("held", "make"),
    [
        pytest.param(held, make, id=f"{held}: {kind}")
        for held, kinds in REFUSED.items()
        for kind, make in kinds.items()
    ],
)


def frames_with(column):
    """Beside a column of halves, and alone."""
    columns = {"half": np.full(len(column), 0.5), "odd": column}
    makers = {pd.Series: [pd.DataFrame], pl.Series: [pl.DataFrame]}
    arrow = [pa.table] + [pa.record_batch] * isinstance(column, pa.Array)
    for make in makers.get(type(column), arrow):
        yield from (make(columns), make({"odd": column}))


@each_height
@pytest.mark.parametrize("kind", ACCEPTED)
def test_numbers_and_gaps_are_read_as_they_are(kind, n_rows):
    values = [0, 1, 1] * (n_rows // 3)
    for gap in (1, None):
        values[4] = gap
        column, expected = ACCEPTED[kind](values), np.array(values, float)
        np.testing.assert_array_equal(as_array(column, "y"), expected)
        for frame in frames_with(column):
            np.testing.assert_array_equal(as_array(frame, "y")[:, -1], expected)
    with pytest.raises(ValueError, match="X contains NaN at row 4, column 'odd'"):
        fastreg.logistic_proba(frame, [1.0])


@each_height
@each_refused
def test_other_columns_of_X_are_refused_by_name(held, make, n_rows):
    for X in frames_with(make([0, 1, 1] * (n_rows // 3))):
        y, w = np.zeros(len(X)), np.zeros(X.shape[1])
        calls = [
            (fastreg.squared_loss_grad, (y, w)),
            (vectorized.squared_loss_grad, (y, w)),
            (fastreg.Ridge(categorical_features=None).fit, (y,)),
        ]
        if held != "categorical":  # estimators take those
            calls += [
                (fastreg.Ridge().fit, (y,)),
                (fastreg.Ridge().fit(np.eye(len(w)), w).predict, ()),
            ]
        for call, arguments in calls:
            with pytest.raises(TypeError, match=f"^X must hold numbers.*{held}.*column 'odd'; "):
                call(X, *arguments)


@each_refused
def test_they_are_refused_as_any_other_numbers(held, make):
    column, X, ones = make([0, 1, 1]), np.eye(3), np.ones(3)
    model = fastreg.Ridge().fit(X, ones, offset=ones)
    given = {"y": ones, "sample_weight": ones, "offset": ones}
    for call, arguments in [
        (fastreg.squared_loss_grad, given | {"w": ones}),
        (vectorized.squared_loss_grad, given | {"w": ones}),
        (model.fit, given),
        (model.score, given),
    ]:
        for name in arguments:
            with pytest.raises(TypeError, match=f"^{name} must hold numbers.*{held}"):
                call(X, **arguments | {name: column})


def test_the_remedy_for_a_factor_is_given():
    with pytest.raises(ValueError, match=r"column 'month'; one-hot encode it.*get_dummies"):
        fastreg.logistic_proba(pd.DataFrame({"month": pd.Categorical([1, 2])}), [1.0])


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e5m2", "float8_e4m3fn", "float4_e2m1fn", "int4", "uint2"]
)
def test_narrow_types_give_the_results_of_their_values(name):
    X, y = np.random.default_rng(0).integers(4, size=(40, 3)), np.arange(40) % 2
    given = X, y, y + 1
    results = []
    for X, y, weight in given, [each.astype(getattr(ml_dtypes, name)) for each in given]:
        results += [
            [
                fastreg.logistic_loss_grad(X, y, X[0], sample_weight=weight, offset=weight).dw,
                fastreg.LogisticRegression().fit(X, y, weight).predict_proba(X),
                fastreg.Ridge().fit(pd.DataFrame(X), y, weight).score(pd.DataFrame(X), y, weight),
                fastreg.sigmoid(X),
            ]
        ]
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_any_two_types_of_a_polars_frame_keep_their_extremes():
    def extremes(name):
        if name == "Boolean":
            return np.array([False, True])
        dtype = np.dtype(name.lower())
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        return np.array([limits.min, limits.max], dtype)

    for pair in itertools.product(sorted(POLARS_REALS), repeat=2):
        a, b = map(extremes, pair)
        actual = as_array(pl.DataFrame({"a": a, "b": b}), "X")
        np.testing.assert_array_equal(actual.astype(float), np.array([a, b], float).T, str(pair))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, "2"], [3, "4"]], "text in column 1"),
        (np.array([[1, np.datetime64(0, "D")]] * 2, object), "dates or times.*column 1"),
        (np.zeros((2, 2), "f8, f8"), "dtype"),
        (np.zeros((2, 2), ml_dtypes.bfloat16).view("V2"), "dtype"),
        (list(np.ma.masked_array(np.eye(2), np.eye(2))), "masked"),
        ([[1, 10**400]] * 2, "float64 cannot hold"),
        (pl.LazyFrame(np.eye(2)), r"X\.collect\(\)"),
        (type("Sheet", (), {"columns": "ab"})(), "Sheet, whose columns' types are unknown"),
    ],
)
def test_other_containers(X, message):
    with pytest.raises(TypeError, match=message):
        fastreg.Ridge().fit(X, [0, 1])
    with pytest.raises(TypeError, match=message):
        fastreg.logistic_proba(X, [0, 1])


CLASS_COLUMNS = ACCEPTED | {
    "categorical": lambda values: pd.Series(values, dtype="Int8").astype("category"),
    "dictionary": in_dictionary,
    "chunks of dictionaries": in_chunks(lambda values: pa.array(values).dictionary_encode()),
    "pandas dictionary": backed_by_arrow(in_dictionary),
}


@pytest.mark.parametrize("kind", [kind for kind in CLASS_COLUMNS if kind != "objects bfloat16"])
def test_class_labels_and_their_gaps(kind):
    X, y = np.array([[-1], [1], [1], [-1], [1], [1]]), [0, 1, 1, 0, 1, 1]
    model = fastreg.LogisticRegression()
    assert model.fit(X, CLASS_COLUMNS[kind](y)).predict(X).tolist() == y
    assert model.score(X, CLASS_COLUMNS[kind](y)) == 1
    with_gap = CLASS_COLUMNS[kind]([0, 1, 1, 0, None, 1])
    with pytest.raises(ValueError, match=r"missing label.*row 4"):
        model.fit(X, with_gap)
    with pytest.raises(ValueError, match=r"missing label.*row 4"), pytest.warns(match="column-vec"):
        model.fit(X, [*frames_with(with_gap)][-1])


@pytest.mark.parametrize("backend", [fastreg, vectorized])
@pytest.mark.parametrize("n_classes", [2, 3, 1000])
def test_probabilities_that_were_rounded_to_bfloat16(isa, backend, n_classes):
    rng = np.random.default_rng(0)
    X, W = rng.standard_normal((500, 2)), rng.standard_normal((n_classes, 2))
    rounded = rng.dirichlet(np.full(n_classes, 2 / n_classes), 500).astype(ml_dtypes.bfloat16)
    y = rounded.astype(np.float32)
    assert np.abs(y.sum(axis=1) - 1).max() > 1e-3
    expected = -(y * fastreg.log_softmax(X @ W.T, axis=1)).sum(axis=1).mean()
    for given in (y, rounded):
        assert backend.softmax_loss_grad(X, given, W).loss == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("largest", [1, 60_000])
@pytest.mark.parametrize(
    "model",
    [
        fastreg.LogisticRegression(),
        fastreg.LogisticRegression(C=np.inf, firth=True),
        fastreg.LogisticRegression(class_weight="balanced", l1_ratio=1),
        fastreg.LogisticRegressionCV(Cs=3, cv=3),
        fastreg.LinearRegression(),
        fastreg.Lasso(0.01),
        fastreg.ElasticNetCV(alphas=3, cv=3),
    ],
    ids=repr,
)
def test_float16_weights_are_their_values(model, largest):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((300, 3)), rng.integers(2, size=300)
    weight = (largest * rng.random(300)).astype(np.float16)
    expected = model.fit(X, y, weight.astype(float)).coef_, model.score(X, y, weight.astype(float))
    np.testing.assert_allclose(model.fit(X, y, weight).coef_, expected[0], rtol=1e-7)
    assert model.score(X, y, weight) == pytest.approx(expected[1], rel=1e-7)
