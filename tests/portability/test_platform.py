"""What may differ between CPUs and builds. Short enough for an emulator, and for every wheel."""

import ctypes
import ctypes.util
import os
import platform

import numpy as np
import pytest
import scipy.sparse
import scipy.special

import fastreg
from fastreg.reference import vectorized

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, scipy.sparse.csr_array]
# FE_UPWARD of <fenv.h>
ROUND_UPWARD = {"x86_64": 0x800, "AMD64": 0x200, "aarch64": 0x400000, "arm64": 0x400000}


def problem(n_classes, dtype=np.float64):
    """Sizes that fill no whole number of vectors or tiles."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(203, 19)).astype(dtype)
    coef = rng.normal(size=(n_classes, 19)).astype(dtype) / 4
    return X, np.argmax(X @ coef.T + rng.gumbel(size=(203, n_classes)), axis=1), coef


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_kernels_match_the_reference(isa, loss, dtype, tolerance, layout):
    X, y, coef = problem(7 if loss == "softmax" else 2, dtype)
    coef = coef if loss == "softmax" else coef[0]
    found = getattr(fastreg, f"{loss}_loss_grad")(layout(X), y, coef)
    expected = getattr(vectorized, f"{loss}_loss_grad")(X.astype(float), y, coef.astype(float))
    for part, expected_part in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, expected_part, rtol=tolerance, atol=tolerance)


def test_a_result_is_a_whole_tuple():
    X, y, coef = problem(2)
    with pytest.raises(TypeError, match="unhashable"):
        hash(fastreg.logistic_loss_grad(X, y, coef[0]))


def test_every_finite_float16_widens_exactly(isa):
    # A CPU told to zero subnormal inputs would lose the small ones.
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = values[np.isfinite(values)][None, :]
    gradient = fastreg.squared_loss_grad(X, [-0.5], np.zeros(X.size, np.float32)).dw
    np.testing.assert_array_equal(gradient, X[0])


@pytest.mark.skipif(platform.machine() not in ROUND_UPWARD, reason="the mode is left as it is")
def test_the_callers_rounding_mode_is_ignored_and_kept(isa):
    libm = ctypes.CDLL("ucrtbase" if os.name == "nt" else ctypes.util.find_library("m"))
    upward, scores = ROUND_UPWARD[platform.machine()], np.linspace(-30, 30, 101)
    expected, before = fastreg.sigmoid(scores), libm.fegetround()
    libm.fesetround(upward)
    try:
        found, after = fastreg.sigmoid(scores), libm.fegetround()
    finally:
        libm.fesetround(before)
    assert after == upward
    np.testing.assert_array_equal(found, expected)


def test_rows_so_long_that_a_block_holds_one_vector_of_them(run_python):
    # In a process of its own: a block of no rows would end it, or never end.
    code = """
        import numpy as np, fastreg
        X = np.ones((3, 2**22), np.uint8)
        result = fastreg.squared_loss_grad(X, np.ones(3), np.zeros(2**22))
        print(result.loss, result.dw.min(), result.dw.max())
    """
    assert run_python(code, FASTREG_ISA="baseline") == "1.0 -2.0 -2.0"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_softmax_fit_is_optimal(l1_ratio, layout):
    X, y, _ = problem(3)
    model = fastreg.LogisticRegression(l1_ratio=l1_ratio, tol=1e-14).fit(layout(X), y)
    coef = model.coef_
    gradient = vectorized.softmax_loss_grad(X, y, coef, model.intercept_, reduction="sum").dw
    step = coef - (gradient + (1 - l1_ratio) * coef)
    np.testing.assert_allclose(coef, step - np.clip(step, -l1_ratio, l1_ratio), atol=1e-5)
    expected = scipy.special.softmax(X @ coef.T + model.intercept_, axis=1)
    np.testing.assert_allclose(model.predict_proba(layout(X)), expected, rtol=1e-12)


def test_ill_conditioned_least_squares_is_refined():
    # The refinement needs a true fused multiply-add, from the CPU or the C library.
    X = np.vander(np.arange(21.0), 6)[:, :-1]
    model = fastreg.LinearRegression().fit(X, X.sum(axis=1) + 1)
    np.testing.assert_allclose([*model.coef_, model.intercept_], 1, rtol=1e-12)
