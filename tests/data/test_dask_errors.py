"""Bad input on Dask is refused with its place, and X is never collected."""

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from large_problems import make_problem, of_blocks, split

import fastreg
from fastreg import LinearRegression, LogisticRegression


@pytest.mark.parametrize("n_samples", [900, 60_000])  # the sample holds the cell, or misses it
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("model", [LogisticRegression(), LinearRegression()], ids=str)
def test_a_bad_cell_of_x(n_samples, form, model):
    X, y = make_problem(n_samples)
    X[500 + 290, 3] = np.inf
    weight = np.arange(n_samples) % 5 == 0
    with pytest.raises(ValueError, match="partition 2: X contains infinity at row 290, column 3"):
        model.fit(split(form(X), (500, 0, n_samples - 500)), y, weight)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    ("model", "name", "value", "message"),
    [
        (LogisticRegression(), "y", np.nan, "y has a missing label .* at row 9"),
        (LogisticRegression(), "y", 0.5, "Unknown label type: continuous"),
        (LinearRegression(), "y", np.nan, "y contains NaN at row 9"),
        (LinearRegression(), "offset", np.nan, "offset contains NaN at row 9"),
        (LogisticRegression(), "sample_weight", -1, "sample_weight is negative at row 9"),
        (LogisticRegression(), "sample_weight", np.nan, "sample_weight contains NaN at row 9"),
    ],
)
def test_a_bad_cell_beside_x(model, name, value, message):
    X, y = make_problem()
    given = {"y": y.astype(float), name: y.astype(float) + (name != "y")}
    given[name][2009] = value
    with pytest.raises(ValueError, match=f"partition 5: {message}"):
        model.fit(split(X), **{name: split(each) for name, each in given.items()})


@pytest.mark.parametrize("known", [True, False])
def test_bad_shapes_and_labels(known):
    X, y = make_problem()
    lazy = split(X, known=known)
    for data, message in [
        ((lazy, y[1:]), "X has 3000 rows and y has 2999"),
        ((lazy, split(y, (0, 700, 1, 0, 1299, 999, 0), known)), "X has 3000 rows and y has 2999"),
        ((lazy, None), "requires y"),
        ((lazy, 1), "y must hold a value for each row of X, got 1"),
        ((lazy, y * 0), "only one class"),
        ((lazy, y, y * 0), "all zero"),
        ((lazy, np.column_stack((y, 2 * y))), "must hold only 0 and 1"),
        ((lazy, of_blocks([y[:2000], y[2000:].astype(str)])), "int and str"),
        ((lazy[:, 0], y), "must be 2-D"),
        ((split(X, (0, 0), known), y[:0]), "no rows"),
        ((of_blocks([X[:9], X[9:, :4]], known), y), "5 in partition 0, and 4 in partition 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            LogisticRegression().fit(*data)


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")
def test_weights_whose_sum_overflows_a_score():
    X, y = make_problem()
    with pytest.raises(ValueError, match="sum of sample_weight overflows"):
        LogisticRegression().fit(X, y).score(split(X), y, np.full(len(y), 1e306))


def test_corrupt_sparse_indices():
    X, y = make_problem()
    blocks = [scipy.sparse.csr_array(X[:1000]), scipy.sparse.csc_array(X[1000:])]
    for i in (1, 0):
        blocks[i].indices[7] = 10**9
        with pytest.raises(ValueError, match=f"partition {i}: X has a corrupt sparse structure"):
            LogisticRegression().fit(of_blocks(blocks[: i + 1]), y[: 1000 + 2000 * i])


@pytest.mark.parametrize("change", ["values", "order of X alone"])
def test_rows_that_change_between_reads(change):
    X, y = make_problem()
    rng = np.random.default_rng(0)

    def anew(block):
        return block + rng.random() if change == "values" else rng.permutation(block)

    with pytest.raises(ValueError, match="other rows than when they were first read"):
        LogisticRegression().fit(split(X).map_blocks(anew, meta=X[:0]), split(y))


@pytest.mark.parametrize("name", ["sample_weight", "offset"])
def test_weights_and_offsets_that_change_between_reads(name):
    X, y = make_problem()
    rng = np.random.default_rng(0)
    drawn = split(X[:, 0]).map_blocks(lambda block: rng.random(len(block)), meta=X[:0, 0])
    with pytest.raises(ValueError, match="other rows than when they were first read"):
        LogisticRegression().fit(split(X), y, **{name: drawn})


def test_what_is_not_supported_reads_nothing():
    def never(block):
        raise AssertionError("X was read")

    X, y = make_problem()
    lazy = da.from_array(X).map_blocks(never, meta=X[:0])
    with pytest.raises(TypeError, match="Dask collection"):
        fastreg.logistic_loss_grad(lazy, y, X[0])
    with pytest.raises(TypeError, match="only arrays, DataFrames and Series"):
        LogisticRegression().fit(dask.delayed(never)(X), y)


def test_fits_in_memory_do_not_load_dask(run_python):
    code = """
        import sys, fastreg
        fastreg.LogisticRegression().fit([[0], [1]], [0, 1]).score([[0], [1]], [0, 1])
        print("dask" in sys.modules)
    """
    assert run_python(code) == "False"
