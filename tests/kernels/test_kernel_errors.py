"""Bad input raises an error that names the argument and the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from kernel_problems import (
    LAYOUTS,
    assert_refused,
    each_dtype,
    each_layout,
    each_loss,
    make_problem,
    with_value,
)
from scipy import sparse

ARRAYS = ("X", "y", "w", "b", "sample_weight", "offset")
each_non_finite = pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]
)


@each_loss
@pytest.mark.parametrize("name", ["y", "w", "b", "sample_weight", "offset"])
@pytest.mark.parametrize("soft", [False, True])
def test_shapes_that_disagree(loss, name, soft):
    problem = make_problem(loss, soft=soft, full=True)
    array = np.atleast_1d(getattr(problem, name))
    assert_refused(problem, name, np.concatenate([array, array[..., :1]], axis=-1))
    assert_refused(problem, name, np.stack([array, array]))


@each_loss
@pytest.mark.parametrize("name", ["y", "w", "sample_weight", "offset"])
@pytest.mark.parametrize("value", [1.0, [1.0], []])
def test_nothing_broadcasts(loss, name, value):
    assert_refused(make_problem(loss), name, value)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("b", ()),
        ("b", (1,)),
        ("w", (5,)),
        ("w", (5, 3)),
        ("w", (0, 5)),
        ("offset", (70,)),
        ("offset", (70, 1)),
        ("offset", (3,)),
        ("offset", (3, 70)),
        ("y", (3, 70)),
        ("y", (35, 2)),
    ],
)
def test_softmax_shapes(name, shape):
    assert_refused(make_problem("softmax"), name, np.ones(shape))


@each_loss
@pytest.mark.parametrize("X", [1.0, np.ones(70), np.ones((70, 5, 1)), sparse.coo_array(np.ones(5))])
def test_X_must_be_a_matrix(loss, X):
    assert_refused(make_problem(loss), "X", X)


@each_loss
@each_layout
def test_features_first_suggests_the_transpose(loss, layout):
    problem = make_problem(loss)
    assert_refused(problem, "X", LAYOUTS[layout](problem.X.T), r"X\.T")


@each_loss
@each_layout
def test_no_samples(loss, layout):
    problem = make_problem(loss).rows(slice(0))
    with pytest.raises(ValueError, match=r"X\b.*sample"):
        problem.run(X=LAYOUTS[layout](problem.X))


@each_loss
@each_dtype
@each_layout
@each_non_finite
def test_non_finite_X_is_located(isa, loss, dtype, layout, value, word):
    problem = make_problem(loss, 1100, 19, dtype)
    for row, column in [(0, 0), (3, 1), (700, 16), (1099, 18)]:
        X = LAYOUTS[layout](with_value(problem.X, (row, column), value))
        assert_refused(problem, "X", X, rf"X contains {word} at row {row}, column {column}\b")


@each_loss
@each_layout
@each_non_finite
def test_a_zero_weight_or_coefficient_hides_nothing(isa, loss, layout, value, word):
    problem = make_problem(loss, full=True)
    problem = problem.but(w=with_value(problem.w, (..., 1), 0))
    assert problem.sample_weight[2] == 0
    X = LAYOUTS[layout](with_value(problem.X, (2, 1), value))
    assert_refused(problem, "X", X, f"{word} at row 2, column 1")
    for name in ("y", "offset"):
        array = with_value(getattr(problem, name), 2, value)
        assert_refused(problem, name, array, f"{word} at row 2")


@pytest.mark.parametrize("stored", [np.float16, ">f8", np.longdouble, object])
@each_non_finite
def test_non_finite_X_in_converted_dtypes(stored, value, word):
    problem = make_problem("logistic")
    X = with_value(problem.X, (3, 1), value).astype(stored)
    assert_refused(problem, "X", X, f"{word} at row 3, column 1")


@each_layout
@pytest.mark.parametrize("n_threads", [1, 2, 8])
def test_the_first_bad_row_is_reported_at_any_thread_count(layout, n_threads):
    problem = make_problem("logistic", 100_000, 8)
    X = LAYOUTS[layout](with_value(problem.X, (slice(49_999, None), 6), np.nan))
    with pytest.raises(ValueError, match="row 49999, column 6"):
        problem.run(X=X, n_threads=n_threads)


@each_loss
@each_dtype
@each_non_finite
@pytest.mark.parametrize("soft", [False, True])
def test_non_finite_labels_weights_and_offsets(isa, loss, dtype, soft, value, word):
    problem = make_problem(loss, 1100, 2, dtype, soft=soft, full=True)
    for name in ("y", "sample_weight", "offset"):
        array = getattr(problem, name).astype(dtype)
        for row in (3, 1099):
            index, place = ((row, 2), f"{row}, column 2") if array.ndim == 2 else (row, row)
            cause = rf"{name} contains {word} at row {place}\b"
            assert_refused(problem, name, with_value(array, index, value), cause)


@each_loss
@each_layout
@each_non_finite
@pytest.mark.parametrize("name", ["w", "b"])
def test_non_finite_coefficients_even_of_an_empty_column(loss, layout, name, value, word):
    problem = make_problem(loss)
    problem = problem.but(X=LAYOUTS[layout](with_value(problem.X, (..., -1), 0)))
    array = with_value(np.atleast_1d(getattr(problem, name)), (..., -1), value)
    assert_refused(problem, name, array, word)


def test_missing_values_in_frames():
    problem = make_problem("logistic")
    X = with_value(problem.X, (3, 1), np.nan)
    for frame in (pd.DataFrame(X).astype("Float64"), pl.DataFrame(X).fill_nan(None)):
        assert_refused(problem, "X", frame, f"row 3, column {frame.columns[1]!r}")
    for stored in ("Int64", "boolean"):
        y = pd.Series(with_value(problem.y, 3, np.nan)).astype(stored)
        assert_refused(problem, "y", y, "row 3")


@each_dtype
@pytest.mark.parametrize(
    ("loss", "label"),
    [("logistic", label) for label in (2, -3, 1.5, -0.25, 2**32, 1e300)]
    + [("softmax", label) for label in (3, -1, 0.5, 1 + 1e-9, 2**32, -(2**63), 1e300)],
)
def test_labels_out_of_range(isa, loss, label, dtype):
    problem = make_problem(loss, dtype=dtype, full=True)
    for row in (0, 2, 69):  # Row 2 has weight 0.
        assert_refused(problem, "y", with_value(problem.y, row, label), rf"row {row}\b")


@each_dtype
def test_minus_one_plus_one_labels_are_recognised(dtype):
    problem = make_problem("logistic", dtype=dtype)
    assert_refused(problem, "y", 2 * problem.y - 1, r"-1.*\+1")


@each_dtype
@pytest.mark.parametrize(
    "row",
    [[0, 0, 0], [1, 1, 0], [0.5, 0.508, 0], [0.5, 0.492, 0], [1.5, -0.5, 0], [0.6, 0.6, -0.2]],
)
def test_rows_that_are_not_probabilities(isa, row, dtype):
    problem = make_problem("softmax", dtype=dtype, soft=True)
    assert_refused(problem, "y", with_value(problem.y, 41, np.array(row, dtype)), "row 41")


@each_loss
@each_dtype
@pytest.mark.parametrize("weight", [-1, -1e-300])
def test_a_negative_weight(isa, loss, dtype, weight):
    weights = with_value(np.ones(70), 41, weight)
    assert_refused(make_problem(loss, dtype=dtype), "sample_weight", weights, "negative.*row 41")


@each_loss
@each_dtype
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_all_weights_zero(loss, dtype, reduction):
    problem = make_problem(loss, dtype=dtype).but(reduction=reduction)
    assert_refused(problem, "sample_weight", np.zeros(70), "zero")


@each_loss
@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda a: a.astype(complex), "complex"),
        (lambda a: a.astype(complex).tolist(), "complex"),
        (lambda a: np.ma.masked_array(a, mask=True), "masked"),
        (lambda a: a.astype(str), ""),
        (lambda a: a.astype(str).astype(object), ""),
        (lambda a: np.zeros(a.shape, "datetime64[s]"), ""),
    ],
    ids=["complex", "complex list", "masked", "text", "text objects", "dates"],
)
def test_values_that_are_not_real_numbers(loss, name, convert, cause):
    problem = make_problem(loss, full=True)
    assert_refused(problem, name, convert(np.asarray(getattr(problem, name))), cause, TypeError)


def test_other_containers_of_unfit_values():
    problem = make_problem("logistic")
    assert_refused(problem, "X", sparse.csr_array(problem.X * 1j), "complex", TypeError)
    assert_refused(problem, "X", pd.DataFrame(problem.X[:, 1:]).assign(city="Oslo"), "", TypeError)
    for name in ("X", "y", "w"):
        for value in (None, {}, [[1.0, 2.0], [3.0]]):
            assert_refused(problem, name, value, error=(TypeError, ValueError))


@pytest.mark.parametrize(
    ("name", "value"),
    [("reduction", value) for value in ("none", "Mean", None)]
    + [("n_threads", value) for value in (0, -1, 1.5, "2")],
)
def test_bad_options(name, value):
    assert_refused(make_problem("logistic"), name, value, error=(TypeError, ValueError))


@each_layout
@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 1e30), (np.float64, 1e200)])
def test_a_result_that_overflows(isa, layout, dtype, huge):
    problem = make_problem("squared", dtype=dtype)
    with pytest.raises(ValueError, match="overflow"):
        problem.run(X=LAYOUTS[layout](problem.X * huge))


@each_loss
def test_scores_that_overflow_float64(isa, loss):
    problem = make_problem(loss)
    with pytest.raises(ValueError, match="overflow"):
        problem.run(X=problem.X * 1e200, w=problem.w * 1e200)
