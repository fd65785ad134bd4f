"""Repeats one kind of call, and checks that it keeps no memory and no reference."""

import gc
import sys
import tracemalloc
from functools import partial

import numpy as np
from fit_problems import plain_problem
from kernel_problems import LOSSES, make_problem, with_value
from scipy import sparse

import fastreg
from fastreg.inputs.frames import Columns
from fastreg.kernels._rearrange import pick_columns
from fastreg.kernels._reductions import predict, sum_over_rows


def loss_calls(loss):
    problem = make_problem(loss, 20, 3, np.float32, full=True)
    X, w, weight = problem.X, problem.w, problem.sample_weight
    totals = np.zeros(w.shape), np.zeros(w.shape[:-1])
    csr, corrupt = sparse.csr_array(X), sparse.csr_array(X)
    corrupt.indices[-1] = 3
    valid = [
        {},
        {"X": csr},
        {"X": csr.tocsc()},
        {"X": Columns(list(X.T))},
        {"X": X.astype(">f8"), "b": None},
        {"reduction": "sum", "accumulate": totals},
        {"sample_weight": weight * 1e-30},  # redone in float64
    ]
    invalid = [
        {"X": with_value(X, (3, 1), np.nan)},
        {"X": corrupt},
        {"X": csr, "n_threads": 0},
        {"y": problem.y[1:]},
        {"w": w.astype(complex)},
        {"reduction": "sum", "accumulate": totals[::-1]},
        {"reduction": "sum", "sample_weight": weight * np.float64(1e60)},  # overflows
    ]
    calls = [partial(problem.run, **changes) for changes in valid]
    return calls + [partial(refused, problem.run, **changes) for changes in invalid]


def refused(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except (TypeError, ValueError):
        return
    raise AssertionError("the call was not refused")


def other_calls():
    problem, large = make_problem("softmax", 20, 3), make_problem("logistic", 3000, 17)
    X, y, W, b = problem.X, problem.y, problem.w, problem.b
    csr, with_nan = sparse.csr_array(X), with_value(X, (3, 1), np.nan)
    summed = partial(sum_over_rows, "pair_grams", "softmax")
    model = y, None, None, W, b, None, 1, None, []
    return [
        partial(large.run, n_threads=2),
        partial(large.run, X=sparse.csr_array(large.X), n_threads=2),
        partial(fastreg.softmax_proba, csr, W, b),
        partial(refused, fastreg.softmax_proba, with_nan, W, b),
        partial(predict, X, W, b, "class"),
        partial(refused, predict, with_nan, W, b, "proba"),
        partial(summed, X, *model),
        partial(summed, csr, *model),
        partial(refused, summed, with_nan, *model),
        partial(pick_columns, csr.data, csr.indices, csr.indptr, np.int32([0, -1, 1])),
        partial(fastreg.sigmoid, X, np.empty_like(X, np.float32)),
        partial(refused, fastreg.log_sigmoid, X, W),
        partial(fastreg.softmax, X, 1),
        partial(refused, fastreg.log_softmax, X, 2),
    ]


CALLS = [call for loss in LOSSES for call in loss_calls(loss)] + other_calls()
# Between them they run every compiled loop of the solvers.
FITS = [
    partial(model.fit, *plain_problem(kind, *shape))
    for model, kind, shape in [
        (fastreg.LogisticRegression(), "binary", (40, 3)),
        (fastreg.LogisticRegression(l1_ratio=1), "softmax", (40, 3)),
        (fastreg.Lasso(0.1), "squared", (10, 30)),
        (fastreg.LinearRegression(), "squared", (40, 3)),
    ]
]


def reachable(call):
    """The call's arguments, what they hold, and objects that every call touches."""
    found = [call]
    for _ in range(4):
        found += gc.get_referents(*(item for item in found if not isinstance(item, type)))
    arrays = [item for item in found if isinstance(item, np.ndarray) or sparse.issparse(item)]
    # NumPy 2.4 itself keeps a reference to float64 for each np.zeros(n), which fits call.
    dtypes = [] if call in FITS else map(np.dtype, ("f4", "f8", "i8", "u1"))
    return [*arrays, *dtypes, fastreg.result.LossGrad]


def assert_keeps_nothing(call, n_calls):
    """One object a call would be 16 bytes or more; caches that fill up may keep a little."""
    watched = reachable(call)

    def usage_after(n_calls):
        for _ in range(n_calls):
            call()
        gc.collect()
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()  # it keeps names looked up
        references = [sys.getrefcount(item) for item in watched]
        return references, tracemalloc.get_traced_memory()[0]

    gc.freeze()  # so that collecting is quick
    tracemalloc.start()
    try:
        after = usage_after(min(n_calls, 200))
        for _ in range(3):  # a cache fills or a table is resized once, but a leak goes on
            before, after = after, usage_after(n_calls)
            if after[1] - before[1] < 8 * n_calls:
                break
    finally:
        tracemalloc.stop()
        gc.unfreeze()
    assert after[0] == before[0], f"references changed from {before[0]} to {after[0]}"
    assert after[1] - before[1] < 8 * n_calls, f"{after[1] - before[1]} bytes were kept"


def check(seed):
    call = [*CALLS, *FITS][seed]
    assert_keeps_nothing(call, 20_000 if call in CALLS else 2000)
