"""The private passes behind the solvers and the fitted models, against plain NumPy."""

import numpy as np
import pytest
from kernel_passes import (
    MODELS,
    TOLERANCE,
    check_dual_step,
    check_predictions,
    check_summands,
    class_shares,
    divergence,
    residual_moves,
)
from kernel_problems import LAYOUTS, each_dtype, each_layout

from fastreg.kernels._reductions import predict, sum_over_rows

pytestmark = pytest.mark.usefixtures("isa")

# Samples, features and subsampling: less than a vector, ragged tiles, and many chunks.
SIZES = [(1, 1, 1), (77, 37, 1), (700, 18, 2), (5003, 5, 1), (5003, 5, 3)]


@each_dtype
@each_layout
@pytest.mark.parametrize(("loss", "n_outputs"), MODELS)
@pytest.mark.parametrize("full", [False, True], ids=["plain", "weights-offset-centre"])
def test_summands(loss, n_outputs, layout, dtype, full):
    for *shape, subsampling in SIZES:
        check_summands(loss, n_outputs, shape, LAYOUTS[layout], dtype, full, subsampling)


@each_dtype
@each_layout
@pytest.mark.parametrize(("loss", "n_outputs"), [*MODELS, ("softmax", 19)])
@pytest.mark.parametrize("full", [False, True], ids=["plain", "weights-offset-centre"])
def test_dual_step(loss, n_outputs, layout, dtype, full):
    for *shape, subsampling in SIZES[: 3 if n_outputs > 4 else None]:
        check_dual_step(loss, n_outputs, shape, LAYOUTS[layout], dtype, full, subsampling)


def dual_step_of_one_row(loss, change, anchor, scores):
    stack = np.concatenate([change, anchor, scores], axis=1)[0]
    X, coef = np.zeros((1, 1), stack.dtype), np.zeros((len(stack), 1), stack.dtype)
    return sum_over_rows("anchored_dual_step", loss, X, None, None, None, coef, stack, None, 1, 1)


@each_dtype
@pytest.mark.parametrize(("loss", "n_outputs"), [("logistic", 1), ("softmax", 3)])
@pytest.mark.parametrize("score", [-60, -20, -3, 0, 0.5, 3, 20, 60])
def test_a_rows_cost_bounds_its_divergence_to_third_order(loss, n_outputs, score, dtype):
    """In a sum, one row's excess could hide another's shortfall."""
    scores, direction = np.array([[[score, 0, 1]], [[1, -0.25, 0.5]]], dtype)[..., :n_outputs]
    p, rounding = class_shares(loss, scores.astype(float)), TOLERANCE[dtype]
    for anchor in scores, scores - direction:
        reach = abs(residual_moves(loss, anchor.astype(float), direction) / p).max()
        for share in np.outer([-1, 1], [1e-4, 0.01, 0.1, 0.3, 0.499, 0.501, 1, 1e6]).flat:
            change = (direction * share / reach).astype(dtype)
            cost, n_too_far, _, moved = dual_step_of_one_row(loss, change, anchor, scores)
            moves = residual_moves(loss, anchor.astype(float), change.astype(float))
            np.testing.assert_allclose(moved, moves[0, -n_outputs:], rtol=rounding)
            assert n_too_far == (abs(share) > 0.5)
            if not n_too_far:
                least, excess = (part.sum() for part in divergence(p, moves))
                assert least * (1 - rounding) <= cost <= least * (1 + rounding) + excess


@each_dtype
@pytest.mark.parametrize(("loss", "n_outputs"), [("logistic", 1), ("softmax", 3)])
def test_a_probability_of_0_cannot_move(loss, n_outputs, dtype):
    first = np.eye(1, n_outputs, dtype=dtype)
    saturated = -3000 * first
    assert dual_step_of_one_row(loss, first, saturated, saturated)[:2] == (0, 0)
    assert dual_step_of_one_row(loss, first / 1000, 0 * first, saturated)[1] == 1


@each_dtype
@pytest.mark.parametrize(("loss", "n_outputs"), MODELS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_step_that_is_not_finite_is_refused(loss, n_outputs, bad, dtype):
    zeros = np.zeros((1, n_outputs), dtype)
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        dual_step_of_one_row(loss, zeros + bad, zeros, zeros)


@each_dtype
@each_layout
@pytest.mark.parametrize(
    ("n_outputs", "has_offset"), [(1, False), (1, True), (3, True), (19, False)]
)
def test_predictions(n_outputs, has_offset, layout, dtype):
    for shape in sorted({size[:2] for size in SIZES}):
        check_predictions(n_outputs, shape, LAYOUTS[layout], dtype, has_offset)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_a_tie_goes_to_the_first_class(n_outputs):
    classes = predict(np.ones((5, 2)), np.zeros((n_outputs, 2)), np.zeros(n_outputs), "class")
    assert not classes.any()
