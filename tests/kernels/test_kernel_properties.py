"""Properties that hold for any input, on examples that hypothesis draws from a fixed seed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from kernel_problems import DTYPES, LAYOUTS, LOSSES, make_problem

pytestmark = pytest.mark.usefixtures("isa")
layouts = st.sampled_from(list(LAYOUTS)).map(LAYOUTS.get)
few_examples = settings(max_examples=30)


@st.composite
def problems(draw, losses=LOSSES, dtypes=DTYPES):
    problem = make_problem(
        draw(st.sampled_from(losses)),
        draw(st.integers(1, 300)),
        draw(st.integers(1, 70)),
        draw(st.sampled_from(dtypes)),
        n_classes=draw(st.integers(2, 14)),
        soft=draw(st.booleans()),
        full=draw(st.booleans()),
    )
    scale, reduction = (
        draw(st.sampled_from([1, 0, 1e-3, 30])),
        draw(st.sampled_from(["mean", "sum"])),
    )
    return problem.but(w=scale * problem.w, reduction=reduction)


@settings(max_examples=100)
@given(problems(), layouts)
def test_any_shape_is_within_the_error_bound(problem, convert):
    problem.check(X=convert(problem.X))


@settings(max_examples=100)
@given(st.sampled_from(LOSSES), st.sampled_from(DTYPES), layouts, st.data())
def test_any_values_are_within_the_error_bound(loss, dtype, convert, data):
    problem = make_problem(loss, data.draw(st.integers(1, 20)), 3, dtype)
    values = st.floats(-100, 100, width=32).map(lambda value: value * (abs(value) > 1e-10))
    drawn = {n: data.draw(arrays(dtype, getattr(problem, n).shape, elements=values)) for n in "Xwb"}
    problem.but(**drawn).check(X=convert(drawn["X"]))


@few_examples
@given(problems(), st.integers(0, 1000))
def test_the_order_of_samples_does_not_matter(problem, seed):
    order = np.random.default_rng(seed).permutation(len(problem.y))
    problem.check(problem.rows(order).run())


@few_examples
@given(problems(), st.integers(0, 1000))
def test_integer_weights_equal_repeated_rows(problem, seed):
    counts = np.random.default_rng(seed).integers(4, size=len(problem.y))
    counts[0] += 1
    repeated = problem.rows(np.repeat(np.arange(len(counts)), counts))
    problem.but(sample_weight=counts).check(repeated.run(sample_weight=None))


@few_examples
@given(problems())
def test_a_constant_offset_is_an_intercept(problem):
    offset = np.broadcast_to(problem.b, (len(problem.y), *problem.b.shape))
    problem.but(offset=None).check(b=np.zeros_like(problem.b), offset=offset)


@few_examples
@given(problems(losses=["logistic"]), layouts)
def test_two_class_softmax_is_logistic(problem, convert):
    def beside_zero(array, axis):
        return np.stack([np.zeros_like(array), array], axis)

    y = np.round(problem.y * 256) / 256  # So that 1 - y is exact.
    result = problem.run(
        loss="softmax",
        X=convert(problem.X),
        y=np.column_stack([1 - y, y]),
        w=beside_zero(problem.w, 0),
        b=beside_zero(problem.b, 0),
        offset=None if problem.offset is None else beside_zero(problem.offset, 1),
    )
    problem.but(y=y).check(result._replace(dw=result.dw[1], db=result.db[1]))
    problem.but(y=y).check(result._replace(dw=-result.dw[0], db=-result.db[0]))


@few_examples
@given(problems(dtypes=[np.float64]), st.integers(0, 1000))
def test_the_gradient_is_the_slope_of_the_loss(problem, seed):
    # For a convex loss, the slope of a chord lies between the slopes at its ends.
    rng = np.random.default_rng(seed)
    step_w, step_b = (1e-4 * rng.standard_normal(a.shape) for a in (problem.w, problem.b))
    start, end = problem.run(), problem.run(w=problem.w + step_w, b=problem.b + step_b)
    low, high = (np.vdot(at.dw, step_w) + np.vdot(at.db, step_b) for at in (start, end))
    rounding = 2 * problem.exact[0].allowed.item()
    assert low - rounding <= end.loss - start.loss <= high + rounding
