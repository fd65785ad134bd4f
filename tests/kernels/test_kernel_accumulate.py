"""`accumulate` adds a batch's gradient into the caller's arrays, or leaves them alone."""

import numpy as np
import pytest
from kernel_problems import (
    LAYOUTS,
    bits,
    each_dtype,
    each_layout,
    each_loss,
    make_problem,
    with_value,
)
from numpy.lib.stride_tricks import as_strided
from scipy import sparse


def summed_problem(loss, *arguments, **keywords):
    return make_problem(loss, *arguments, full=True, **keywords).but(reduction="sum")


def totals(problem, start=0.0, dtype=None):
    return tuple(np.full(a.shape, start, dtype or a.dtype) for a in (problem.w, problem.b))


@each_loss
@each_layout
@pytest.mark.parametrize(
    ("dtype", "total_dtype"),
    [(np.float64, np.float64), (np.float32, np.float32), (np.float32, np.float64)],
)
def test_batches_add_up_to_the_whole(isa, loss, layout, dtype, total_dtype):
    problem = summed_problem(loss, 300, 7, dtype)
    dw, db = totals(problem, dtype=total_dtype)
    total_loss = 0.0
    for rows in np.split(np.arange(300), [1, 130]):
        batch = problem.rows(rows)
        result = batch.run(X=LAYOUTS[layout](batch.X), accumulate=(dw, db))
        assert result.dw is dw
        assert result.db is db
        total_loss += result.loss
    problem.check(result._replace(loss=total_loss))


@each_loss
@pytest.mark.parametrize("step", [2, -1, -3])
def test_strided_totals_change_only_their_own_elements(loss, step):
    problem = summed_problem(loss)
    result = problem.run()
    buffer = np.ones((*problem.b.shape, 6 * abs(step)), order="F")
    expected = buffer.copy()
    expected[..., ::step] += np.concatenate([result.dw, result.db[..., None]], axis=-1)
    # One parameter array, with the intercepts last: dw and db interleave but do not overlap.
    parameters = buffer[..., ::step]
    problem.run(accumulate=(parameters[..., :-1], parameters[..., -1]))
    np.testing.assert_array_equal(buffer, expected)


def test_totals_take_the_shape_of_column_coefficients():
    problem = summed_problem("logistic")
    problem = problem.but(w=problem.w[:, None])
    assert bits(problem.run(accumulate=totals(problem))) == bits(problem.run())


@each_loss
def test_a_mean_cannot_be_accumulated(loss):
    problem = make_problem(loss)
    with pytest.raises(ValueError, match=r"accumulate.*sum"):
        problem.run(accumulate=totals(problem))


UNFIT = {
    "list": (np.ndarray.tolist, TypeError),
    "scalar": (lambda a: np.float64(0), TypeError),
    "none": (lambda a: None, TypeError),
    "masked": (np.ma.masked_array, TypeError),
    "extra axis": (lambda a: a[None], ValueError),
    "too long": (lambda a: np.append(a, 0), ValueError),
    "read-only": (lambda a: np.broadcast_to(a, a.shape), ValueError),
    "float32": (lambda a: a.astype(np.float32), (TypeError, ValueError)),
    "integer": (lambda a: a.astype(np.int64), (TypeError, ValueError)),
    "complex": (lambda a: a.astype(complex), (TypeError, ValueError)),
    "byte-swapped": (lambda a: a.astype(a.dtype.newbyteorder()), (TypeError, ValueError)),
}


@each_loss
@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("flaw", UNFIT)
def test_unfit_totals(loss, position, flaw):
    problem = summed_problem(loss)
    spoil, error = UNFIT[flaw]
    arrays = list(totals(problem))
    arrays[position] = spoil(arrays[position])
    with pytest.raises(error, match="accumulate"):
        problem.run(accumulate=tuple(arrays))
    assert not arrays[1 - position].any()


@pytest.mark.parametrize("value", [True, (), (np.zeros(5),), (np.zeros(5),) * 3, np.zeros(5)])
def test_accumulate_must_be_a_pair(value):
    with pytest.raises((TypeError, ValueError), match="accumulate"):
        summed_problem("logistic").run(accumulate=value)


def view_into(array, like):
    return array.reshape(-1)[-like.size :].reshape(like.shape)


@each_loss
@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("name", ["X", "y", "w", "sample_weight", "offset", "sparse X"])
def test_totals_that_overlap_an_input(loss, name, position):
    problem = summed_problem(loss, soft=True)
    if name == "sparse X":
        problem = problem.but(X=sparse.csr_array(problem.X))
    source = problem.X.data if name == "sparse X" else getattr(problem, name)
    arrays = list(totals(problem))
    arrays[position] = view_into(source, arrays[position])
    with pytest.raises(ValueError, match=r"accumulate.*(overlap|share)"):
        problem.run(accumulate=tuple(arrays))


@each_loss
def test_totals_that_overlap_the_intercept_each_other_or_themselves(loss):
    problem = summed_problem(loss)
    problem = problem.but(b=np.array(problem.b))
    dw, db = totals(problem)
    folded = as_strided(dw, strides=(0,) * dw.ndim)
    for arrays in [(dw, problem.b), (dw, view_into(dw, db)), (folded, db)]:
        with pytest.raises(ValueError, match="accumulate"):
            problem.run(accumulate=arrays)


@each_loss
def test_totals_that_overlap_an_input_that_is_converted(loss):
    problem = summed_problem(loss)
    X = sparse.csc_array(problem.X)
    dw, db = totals(problem)
    with pytest.raises(ValueError, match="accumulate"):
        problem.run(X=X, accumulate=(view_into(X.data, dw), db))


@each_loss
@each_dtype
@pytest.mark.parametrize("name", ["X", "y", "sample_weight", "offset"])
def test_a_call_that_fails_in_its_last_row_changes_nothing(loss, dtype, name):
    problem = summed_problem(loss, 40_000, 3, dtype)
    arrays = totals(problem, start=1.5)
    with pytest.raises(ValueError, match="NaN"):
        problem.run(accumulate=arrays, **{name: with_value(getattr(problem, name), -1, np.nan)})
    assert bits(arrays) == bits(totals(problem, start=1.5))


@each_dtype
@pytest.mark.parametrize("position", [0, 1])
def test_a_total_that_would_overflow_changes_nothing(dtype, position):
    largest = np.finfo(dtype).max
    problem = make_problem("logistic", 1, 1, dtype).but(X=np.ones((1, 1), dtype), reduction="sum")
    arrays = totals(problem)
    arrays[position][...] = largest
    before = bits(arrays)
    with pytest.raises(ValueError, match="overflow"):
        problem.run(y=[0], sample_weight=[largest / 16], accumulate=arrays)
    assert bits(arrays) == before
