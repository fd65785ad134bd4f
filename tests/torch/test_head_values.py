"""Finite differences check the reference, and both it and PyTorch check the kernel."""

import itertools
import math

import numpy as np
import pytest
import torch
from head_problems import (
    KINDS,
    MANY_CLASSES,
    MANY_ROWS,
    PARAMETERS,
    REDUCTIONS,
    assert_matches_pytorch,
    assert_near,
    assert_same_bits,
    fused,
    in_float64,
    loss_and_gradients,
    make_problem,
    unfused,
    upstream_for,
)

from fastreg.reference import head

# Around the edges of vectors, strips, blocks, panels and chunks, on each route of the plan.
SHAPES = [
    (1, 1, 2),
    (5, 0, 3),
    (17, 3, 7),
    (65, 64, 10),
    (130, 531, 4),
    (9, 2100, 26),
    (63, 65, 24),
    (64, 128, 25),
    (2100, 16, 126),
    (300, 17, 127),
    (330, 260, 257),
    (3, 33, 253),
    (129, 70, 1001),
    MANY_CLASSES,
]


def reference(problem, **changes):
    function = head.linear_binary_cross_entropy if "pos_weight" in problem else None
    arrays = {
        name: value.numpy() if torch.is_tensor(value) else value
        for name, value in (problem | changes).items()
        if value is not None
    }
    return (function or head.linear_cross_entropy)(**arrays)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_reference_has_the_gradients_of_its_loss(kind, reduction):
    problem = make_problem(kind, 6, 3, 4) | {"reduction": reduction}
    upstream = upstream_for(unfused(**problem)).numpy()
    result = reference(problem, upstream=upstream)
    np.testing.assert_allclose(result.loss, unfused(**problem).numpy(), rtol=1e-13)
    for name in PARAMETERS:
        values = problem[name].numpy()
        slopes = [
            np.sum(upstream * reference(problem, **{name: values + step}).loss)
            - np.sum(upstream * reference(problem, **{name: values - step}).loss)
            for step in 1e-6 * np.eye(values.size).reshape(-1, *values.shape)
        ]
        np.testing.assert_allclose(
            getattr(result, name).ravel(), np.divide(slopes, 2e-6), atol=1e-8
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_kernel_matches_the_reference(kind, dtype, isa):
    reductions = itertools.islice(itertools.cycle(REDUCTIONS), KINDS.index(kind), None)
    for shape, reduction in zip(SHAPES, reductions, strict=False):
        problem = make_problem(kind, *shape, dtype) | {"reduction": reduction}
        results = loss_and_gradients(fused, problem)
        assert {each.dtype for each in results} == {dtype}
        expected = reference(problem, upstream=upstream_for(results[0]))
        assert_near(results, expected)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(40, 9, 5), (20, 9, 300)])
def test_kernel_matches_pytorch(shape, kind, reduction):
    assert_matches_pytorch(make_problem(kind, *shape), reduction=reduction)


@pytest.mark.parametrize("kind", ["smoothed", "weighted sigmoid"])
@pytest.mark.parametrize("shape", [(70, 32, 5), MANY_ROWS, MANY_CLASSES])
def test_any_gradients_can_be_left_out_without_changing_the_rest(shape, kind):
    problem = make_problem(kind, *shape, torch.float32)
    loss, *gradients = loss_and_gradients(fused, problem)
    assert torch.equal(fused(**problem), loss)
    for wanted in [*itertools.combinations(PARAMETERS, 1), *itertools.combinations(PARAMETERS, 2)]:
        expected = [loss, *(gradients[PARAMETERS.index(name)] for name in wanted)]
        assert_same_bits(loss_and_gradients(fused, problem, wanted), expected)
    without_bias = problem | {"linear_bias": None}
    assert_near(
        loss_and_gradients(fused, without_bias, PARAMETERS[:2]),
        loss_and_gradients(unfused, in_float64(without_bias), PARAMETERS[:2]),
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(70, 32, 5), (70, 70, 300)])
def test_sixteen_bits_are_rounded_only_at_the_end(shape, kind, dtype):
    results = assert_matches_pytorch(make_problem(kind, *shape, dtype), roundings=0.51)
    assert {each.dtype for each in results} == {dtype}


def spread_out(tensor):
    return torch.stack([tensor, torch.full_like(tensor, -7)], -1)[..., 0]


def by_columns(tensor):
    return tensor.t().contiguous().t()


def among_nans(tensor):
    padded = torch.nn.functional.pad(tensor, (3, 3), value=math.nan if tensor.dim() == 2 else -7)
    return padded[..., 3:-3]


@pytest.mark.parametrize("store", [spread_out, by_columns, among_nans])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(70, 37, 5), (200, 70, 131), (70, 70, 300)])
def test_strides_change_no_bit(shape, kind, store):
    problem = make_problem(kind, *shape, torch.float32)
    stored = {name: store(each) for name, each in problem.items() if torch.is_tensor(each)}
    assert_same_bits(
        loss_and_gradients(fused, problem | stored), loss_and_gradients(fused, problem)
    )


@pytest.mark.parametrize("kind", ["ignoring", "probabilities", "sigmoid"])
def test_expanded_tensors(kind):
    problem = make_problem(kind, 70, 9, 30)
    for name in ("input", "linear_bias", "target"):
        repeated = problem[name][:1].expand_as(problem[name])
        assert_matches_pytorch(problem, roundings=64, **{name: repeated})


@pytest.mark.parametrize("name", ["weight", "pos_weight"])
@pytest.mark.parametrize(
    "shape", [(), (1,), (130,), (7, 1), (10, 1, 1), (10, 1, 130), (10, 7, 130)]
)
def test_sigmoid_weights_broadcast(name, shape):
    problem = make_problem("sigmoid", 70, 5, 130)
    problem |= {each: problem[each].unflatten(0, (10, 7)) for each in ("input", "target")}
    assert_matches_pytorch(problem, **{name: torch.rand(shape).double()}, reduction="none")


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.uint16])
def test_sigmoid_targets_of_any_dtype(dtype):
    problem = make_problem("sigmoid", 70, 5, 30)
    target = problem["target"].round()
    assert fused(**problem | {"target": target.to(dtype)}) == fused(**problem | {"target": target})


def test_one_sigmoid_output_may_have_a_vector_of_weights():
    problem = make_problem("sigmoid", 70, 5, 1)
    assert_matches_pytorch(
        problem,
        linear_weight=problem["linear_weight"][0],
        linear_bias=problem["linear_bias"][0],
        target=problem["target"][:, 0],
        reduction="none",
    )


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("kind", KINDS[:-1])
def test_leading_dimensions(kind, reduction):
    problem = make_problem(kind, 24, 5, 6) | {"reduction": reduction}
    flat = loss_and_gradients(fused, problem)
    nested = {name: problem[name].unflatten(0, (2, 3, 4)) for name in ("input", "target")}
    loss, *gradients = loss_and_gradients(fused, problem | nested)
    assert loss.shape[:3] == ((2, 3, 4) if reduction == "none" else ())
    assert_same_bits([a.reshape_as(b) for a, b in zip([loss, *gradients], flat, strict=True)], flat)
    assert_matches_pytorch(problem, input=problem["input"][0], target=problem["target"][0])


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_softmax_at_each_of_several_positions(kind, reduction):
    problem = make_problem(kind, 7 * 6, 3, 5)
    target = problem["target"].unflatten(0, (7, 2, 3))
    problem |= {
        "input": problem["input"][:7],
        "linear_weight": torch.randn(5, 2, 3, 3).double(),
        "linear_bias": torch.randn(5, 2, 3).double(),
        "target": target.movedim(-1, 1) if kind == "probabilities" else target,
        "reduction": reduction,
    }
    assert_matches_pytorch(problem)
    assert_matches_pytorch(problem, target=torch.full((7, 2, 3), -100))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_empty_batch(kind, reduction):
    assert_matches_pytorch(make_problem(kind, 0, 4, 3), reduction=reduction)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("kind", ["indices", "smoothed"])
def test_ignore_index_may_be_a_class_or_cover_the_batch(kind, reduction):
    problem = make_problem(kind, 30, 4, 3) | {"reduction": reduction, "ignore_index": 1}
    problem["target"] = torch.randint(3, (30,))
    results = assert_matches_pytorch(problem)
    assert_same_bits(loss_and_gradients(fused, problem, target=problem["target"].byte()), results)
    assert_matches_pytorch(problem, target=torch.ones(30, dtype=torch.int64))


def test_ignored_rows_may_hold_anything():
    problem = make_problem("smoothed", 70, 9, 30)
    spoiled = problem["input"].masked_fill(problem["target"][:, None] < 0, math.nan)
    assert_same_bits(
        loss_and_gradients(fused, problem, input=spoiled), loss_and_gradients(fused, problem)
    )


def test_probabilities_need_not_sum_to_one():
    problem = make_problem("probabilities", 20, 4, 300)
    assert_matches_pytorch(problem, target=torch.randint(3, (20, 300)).double())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_bias_of_minus_infinity_rules_classes_out(dtype, isa):
    problem = make_problem("indices", 40, 8, 500, dtype)
    problem["linear_bias"][:300] = -math.inf
    results = assert_matches_pytorch(problem, target=torch.randint(300, 500, (40,)))
    assert all(each.isfinite().all() for each in results)
    assert fused(**problem) == math.inf


@pytest.mark.parametrize("kind", ["indices", "probabilities", "sigmoid"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_overflow_reaches_the_results_where_a_gradient_scaler_looks(kind, value, isa):
    problem = make_problem(kind, 40, 8, 300, torch.float32)
    problem["input"][7, 3] = value
    loss, _, weight_gradient, _ = loss_and_gradients(fused, problem, reduction="none")
    assert (~loss.isfinite()).reshape(40, -1).any(1).nonzero().tolist() == [[7]]
    assert not weight_gradient.isfinite().all()


@pytest.mark.parametrize("n_classes", [3, 400])
@pytest.mark.parametrize("margin", [30, 60])
def test_tiny_losses_keep_their_digits(n_classes, margin, isa):
    bias = torch.full((n_classes,), -1000.0)
    bias[-2] += margin
    problem = make_problem("indices", 1, 0, n_classes, torch.float32)
    problem |= {"linear_bias": bias, "target": torch.tensor([n_classes - 2])}
    loss, gradient = loss_and_gradients(fused, problem, ["linear_bias"])
    expected = (n_classes - 1) * math.exp(-margin)
    assert float(loss) == pytest.approx(expected, rel=1e-6, abs=0)
    assert float(gradient[-2] / upstream_for(loss)) == pytest.approx(-expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("kind", ["smoothed", "weighted sigmoid"])
def test_huge_scores(kind):
    problem = make_problem(kind, 40, 8, 300)
    assert_matches_pytorch(problem, roundings=1e4, linear_bias=1e4 * problem["linear_bias"])


def test_many_equal_rows_do_not_pile_up_roundings():
    problem = make_problem("indices", 1, 16, 4, torch.float32)
    many = {name: problem[name].repeat_interleave(300_000, 0) for name in ("input", "target")}
    assert_near(
        loss_and_gradients(fused, problem | many, PARAMETERS[1:]),
        loss_and_gradients(unfused, in_float64(problem), PARAMETERS[1:]),
        roundings=8,
    )
