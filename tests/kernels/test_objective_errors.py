"""`Objective` and its twins refuse bad input, and name the cause."""

import numpy as np
import pandas as pd
import pytest
from kernel_problems import with_value
from scipy import sparse

import fastreg
from fastreg.reference import loops, vectorized

each_backend = pytest.mark.parametrize("backend", [fastreg, vectorized, loops])
X, y = np.arange(12.0).reshape(4, 3), np.array([0, 1, 1, 0])
FRAME = pd.DataFrame(X, columns=[*"abc"])

BAD_ARGUMENTS = [
    ({"loss": "hinge"}, "loss must be"),
    ({"l2": -1}, "l2 must be"),
    ({"l2": np.nan}, "l2 must be"),
    ({"l2": [1, 2, 3]}, "l2 must be"),
    ({"fit_intercept": "no"}, "fit_intercept must be"),
    ({"reduction": "none"}, "reduction must be"),
    ({"n_classes": 2}, "n_classes is only for"),
    ({"loss": "softmax", "n_classes": 2.0}, "n_classes must be"),
    ({"loss": "softmax", "n_classes": 1}, "class indices .*from 0 to 0"),
    ({"loss": "softmax", "y": y * 10**12}, "class index 1000000000000"),
    ({"loss": "softmax", "y": y + 0.5}, "class indices"),
    ({"loss": "softmax", "y": y * np.nan}, "y contains NaN"),
    ({"loss": "softmax", "y": np.ones((4, 2))}, "must sum to 1"),
    ({"loss": "softmax", "y": np.eye(4), "n_classes": 3}, "y .*shape"),
    ({"X": X[:0], "y": y[:0]}, "no samples"),
    ({"X": X[0]}, "X must"),
    ({"X": FRAME.where(FRAME != 7)}, "X contains NaN at row 2, column 'b'"),
    ({"X": sparse.csr_array(with_value(X, (2, 1), np.inf))}, "infinity at row 2, column 1"),
    ({"X": FRAME, "y": pd.Series(y)[::-1]}, "same labels in another order"),
    ({"y": y[:3]}, "y .*shape"),
    ({"y": 2 * y - 1}, r"pass y > 0"),
    ({"y": [*"abba"]}, "y must hold numbers"),
    ({"loss": "squared", "y": with_value(y, 1, np.inf)}, "y contains infinity at row 1"),
    ({"sample_weight": -y}, "sample_weight is negative"),
    ({"sample_weight": 0 * y}, "sample_weight is all zero"),
    ({"offset": with_value(y, 0, np.nan), "sample_weight": y}, "offset contains NaN"),
    ({"offset": np.zeros((4, 2))}, "offset .*shape"),
]


@each_backend
@pytest.mark.parametrize(("changes", "cause"), BAD_ARGUMENTS, ids=lambda each: str(each)[:30])
def test_bad_data_is_refused_at_once(backend, changes, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        backend.Objective(**{"X": X, "y": y, "loss": "logistic"} | changes)


def test_a_bad_thread_count_is_refused_at_once():
    with pytest.raises(ValueError, match="n_threads"):
        fastreg.Objective(X, y, "logistic", n_threads=0)


@each_backend
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_bad_parameters(backend, loss):
    f, good = backend.Objective(sparse.csr_array(X * [1, 0, 1]), y, loss), np.zeros(4)
    for bad, cause in [
        (np.zeros(3), r"has shape \(3,\), but must be \(4,\) or \(m, 4\)"),
        (np.zeros((4, 2)), r"has shape .*did you mean \w+\.T"),
        (np.zeros((1, 1, 4)), "has shape"),
        (0.0, "has shape"),
        (None, "must hold numbers"),
        (with_value(good, 1, np.nan), "contains NaN"),
        (with_value(np.zeros((2, 4)), (1, 3), np.inf), "contains infinity"),
    ]:
        for method in f, f.residuals, f.hessian:
            with pytest.raises(ValueError, match="theta " + cause):
                method(bad)
        with pytest.raises(ValueError, match="theta " + cause):
            f.hessp(bad, np.zeros(np.shape(bad)))
        with pytest.raises(ValueError, match="v " + cause):
            f.hessp(good, bad)
    for v in good, np.zeros((3, 4)):
        with pytest.raises(ValueError, match="theta stacks 2 models"):
            f.hessp(np.zeros((2, 4)), v)


@each_backend
def test_a_penalty_that_overflows(backend):
    with pytest.raises(ValueError, match="overflows float64"):
        backend.Objective(0 * X, y, "logistic", l2=1.0)(np.full(4, 1e200))


@pytest.mark.parametrize("loss", ["logistic", "softmax", "squared"])
@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1e20), ("float64", 1e160)])
def test_a_hessian_that_overflows(loss, dtype, scale):
    f = fastreg.Objective((scale * X).astype(dtype), y, loss)
    with pytest.raises(ValueError, match=f"overflows {dtype}"), np.errstate(all="raise"):
        f.hessian(np.zeros(f.size, dtype))


@pytest.mark.parametrize(
    ("loss", "good", "bad"),
    [
        ("logistic", [*"abc", "const"], ["const", *"abc"]),
        ("logistic", [*"abc"], [*"acb"]),
        ("logistic", [*"wxyz"], [*"bxyz"]),
        ("softmax", [*"abc1abc1"], [*"abc1bac1"]),
        ("softmax", range(6), [*"aabbcc"]),
    ],
)
def test_labelled_parameters_must_follow_the_columns(loss, good, bad):
    f = fastreg.Objective(FRAME, y, loss, fit_intercept=len(good) % 3 > 0)
    theta = np.linspace(0, 0.1, f.size)
    for hold in pd.Series, pd.DataFrame, lambda *labelled: pd.DataFrame(*labelled).T:
        assert f(hold(theta, good))[0] == f(theta)[0]
        for method in f, f.hessian, f.residuals, f.unpack:
            with pytest.raises(ValueError, match=r"labels of theta .*X's columns"):
                method(hold(theta, bad))
        with pytest.raises(ValueError, match=r"labels of v .*X's columns"):
            f.hessp(theta, hold(theta, bad))


def test_data_that_is_spoiled_later():
    dense, csr, labels, weights = X.copy(), sparse.csr_array(X), y.copy(), np.ones(4)
    for matrix, array, value, cause in [
        (dense, dense, np.nan, "X contains NaN"),
        (csr, csr.indices, 99, "corrupt"),
        (X, weights, 0, "all zero"),
        (X, labels, 2, "y is out of range"),
    ]:
        f = fastreg.Objective(matrix, labels, "logistic", sample_weight=weights)
        methods = [f, f.residuals, f.hessian, lambda theta, f=f: f.hessp(theta, theta)]
        before, array[:] = array.copy(), value
        for method in methods[:2] if array is labels else methods:
            with pytest.raises(ValueError, match=cause):
                method(np.zeros(4))
        array[:] = before
        assert f(np.zeros(4))[0] == pytest.approx(np.log(2))
