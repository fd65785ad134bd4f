"""Frames that are tall enough to be read column by column."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from kernel_problems import assert_refused, each_dtype, each_loss, make_problem, with_value
from kernel_storage import STORED_DTYPES, between_unreadable_pages

from fastreg.inputs.arrays import read_matrix
from fastreg.inputs.frames import SEPARATE_ROWS, Columns

N_ROWS = SEPARATE_ROWS + 37
each_library = pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])

each_height = pytest.mark.parametrize("n_rows", [30, 3000, N_ROWS])


def mixed(problem, Frame):
    """The problem with a column of booleans and one of integers, and its X as a frame."""
    columns = {f"x{j}": column.copy() for j, column in enumerate(problem.X.T)}
    columns |= {"x1": columns["x1"] > 0, "x2": (3 * columns["x2"]).astype(np.int8)}
    return problem.but(X=np.column_stack([*columns.values()])), Frame(columns)


@each_loss
@each_dtype
@each_library
@pytest.mark.parametrize("n_rows", [30, 1000, N_ROWS])
def test_values(loss, dtype, Frame, n_rows):
    problem, frame = mixed(make_problem(loss, n_rows, 7, dtype, full=True), Frame)
    result = problem.run(X=frame)
    problem.check(result)
    assert result.dw.dtype == dtype
    if loss != "squared":
        actual, expected = problem.proba(X=frame), problem.proba()
        np.testing.assert_allclose(actual, expected, atol=30 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("step", [1, 2, -1])
def test_columns_of_every_dtype_are_not_overread(isa, step):
    problem = make_problem("softmax", 301, len(STORED_DTYPES))
    problem = problem.but(X=problem.X > 0)
    arrays = [
        between_unreadable_pages(column.astype(stored).repeat(abs(step)), at_end=step > 0)[::step]
        for column, stored in zip(problem.X[:: np.sign(step)].T, STORED_DTYPES, strict=True)
    ]
    problem.check(X=Columns(arrays))


def in_two_chunks(frame):
    whole = pl.DataFrame({name: column.to_numpy() for name, column in frame.items()})
    return pl.concat([whole[:99], whole[99:]], rechunk=False)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.astype({"x1": pd.SparseDtype(bool, False), "x2": "int8[pyarrow]"}),
        lambda frame: frame.astype({"x0": object}),
        lambda frame: frame.rename(columns={"x1": "x0"}),
        in_two_chunks,
    ],
)
def test_other_kinds_of_column(convert):
    problem, frame = mixed(make_problem("logistic", N_ROWS), pd.DataFrame)
    problem.check(X=convert(frame))


@each_height
@pytest.mark.parametrize("others", [pl.Float64, pl.Int64])
@pytest.mark.parametrize("long", [pl.Int128, pl.UInt128])
def test_128_bit_integers(n_rows, others, long):
    problem = make_problem("logistic", n_rows, 2)
    problem = problem.but(X=abs(3 * problem.X).round())
    problem.check(X=pl.DataFrame(problem.X, ["a", "b"]).cast({"a": long, "b": others}))


@each_height
def test_sparse_booleans_beside_sparse_numbers(n_rows):
    problem, frame = mixed(make_problem("logistic", n_rows, 3), pd.DataFrame)
    dtypes = {name: pd.SparseDtype(t, t.type(0).item()) for name, t in frame.dtypes.items()}
    problem.check(X=frame.astype(dtypes))


@each_height
@pytest.mark.parametrize(
    ("whole", "gappy"),
    [
        (int, "Int8"),
        (bool, "boolean"),
        (bool, "bool[pyarrow]"),
        (int, pd.SparseDtype(int, np.nan)),
        (pd.SparseDtype(int, np.nan), pd.SparseDtype(int, np.nan)),
    ],
)
def test_a_missing_value_is_not_cast_to_an_integer(n_rows, whole, gappy):
    column = pd.Series(np.arange(n_rows) % 2)
    with_gap = column.astype(bool if whole is bool else int).astype(object).mask(column.index == 4)
    frame = pd.DataFrame({"a": column.astype(whole), "b": with_gap.astype(gappy)})
    assert_refused(make_problem("logistic", n_rows, 2), "X", frame, "NaN at row 4, column 'b'")


@each_library
def test_no_copy_is_made(Frame):
    problem, frame = mixed(make_problem("logistic", 200_000, 12), Frame)
    assert np.shares_memory(read_matrix(frame).arrays[0], frame["x0"].to_numpy())
    tracemalloc.start()
    problem.run(X=frame, n_threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * problem.X.nbytes


def test_one_block_is_read_as_an_array():
    X = np.ones((N_ROWS, 3))
    assert np.shares_memory(read_matrix(pd.DataFrame(X, copy=False)), X)


@each_library
def test_bad_cells_are_named(Frame):
    problem = make_problem("logistic", N_ROWS)
    _, frame = mixed(problem.but(X=with_value(problem.X, (4100, 3), np.nan)), Frame)
    with_missing = frame.fill_nan(None) if Frame is pl.DataFrame else frame.convert_dtypes()
    for X in (frame, with_missing):
        assert_refused(problem, "X", X, "NaN at row 4100, column 'x3'")
    words = Frame({f"x{j}": ["word"] * N_ROWS for j in range(5)})
    assert_refused(problem, "X", words, "text", TypeError)


def test_accumulate_refuses_to_write_into_a_column():
    problem = make_problem("logistic", N_ROWS, 2).but(reduction="sum")
    columns = [column.copy() for column in problem.X.T]
    with pytest.raises(ValueError, match="overlaps X"):
        problem.run(X=Columns(columns), accumulate=(columns[1][:2], np.zeros(())))
