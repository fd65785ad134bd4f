"""The head inside PyTorch's machinery: autograd, autocast and the compiler."""

import functools
import inspect

import pytest
import torch
from head_problems import (
    KINDS,
    PARAMETERS,
    REDUCTIONS,
    assert_near,
    assert_same_bits,
    fused,
    loss_and_gradients,
    make_problem,
    unfused,
)
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import fastreg

# PyTorch's own modules call interfaces that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def with_leaves(kind="smoothed", reduction="mean"):
    problem = make_problem(kind, 6, 3, 4) | {"reduction": reduction}
    return problem, [problem[name].requires_grad_() for name in PARAMETERS]


def loss_of(problem, *leaves):
    return fused(**problem | dict(zip(PARAMETERS, leaves, strict=True)))


def test_signature_is_pytorchs_less_options():
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    *theirs, (last, _, _) = parameters(torch.nn.functional.linear_cross_entropy)
    assert (parameters(fastreg.torch.linear_cross_entropy), last) == (theirs, "options")


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_gradcheck(kind, reduction):
    problem, leaves = with_leaves(kind, reduction)
    assert torch.autograd.gradcheck(functools.partial(loss_of, problem), leaves)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_retained_graph_accumulates_and_a_freed_one_raises(reduction):
    problem, leaves = with_leaves(reduction=reduction)
    expected = torch.autograd.grad(unfused(**problem).sum(), leaves)
    loss = fused(**problem).sum()
    loss.backward(retain_graph=True)
    (3 * loss).backward(retain_graph=True)
    loss.backward()
    assert_near([leaf.grad for leaf in leaves], [5 * each for each in expected])
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_a_changed_tensor_is_never_scored_again():
    problem, _ = with_leaves(reduction="none")
    loss = fused(**problem).sum()
    problem["target"].zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_loss_can_be_changed_in_place(reduction):
    problem, leaves = with_leaves(reduction=reduction)
    loss = fused(**problem)
    loss /= 4
    expected = torch.autograd.grad(unfused(**problem).sum() / 4, leaves)
    assert_near(torch.autograd.grad(loss.sum(), leaves), expected)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(mode):
    problem, _ = with_leaves()
    with mode():
        loss = fused(**problem)
    assert not loss.requires_grad
    assert loss == fused(**problem)


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_activation_checkpointing(reduction, use_reentrant):
    problem, leaves = with_leaves(reduction=reduction)
    checkpoint(loss_of, problem, *leaves, use_reentrant=use_reentrant).sum().backward()
    expected = torch.autograd.grad(fused(**problem).sum(), leaves)
    assert_same_bits([leaf.grad for leaf in leaves], expected)


def test_other_derivatives_are_refused_and_never_taken_as_zero():
    problem, leaves = with_leaves("probabilities")
    with pytest.raises(RuntimeError, match="no double backward"):
        torch.autograd.grad(fused(**problem), leaves, create_graph=True)
    for name in ("target", "weight"):
        with pytest.raises(ValueError, match=rf"pass {name}\.detach\(\)"):
            fused(**problem | {name: problem[name].clone().requires_grad_()})
    problem = make_problem("indices", 6, 3, 4)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(problem["input"], problem["input"])
        with pytest.raises(NotImplementedError, match="forward mode"):
            fused(**problem | {"input": dual})


@pytest.mark.parametrize("kind", ["smoothed", "weighted sigmoid"])
def test_autocast_gives_a_float32_loss_and_gradients_like_their_tensors(kind):
    problem = make_problem(kind, 70, 9, 30, torch.float32)
    hidden = problem["input"].bfloat16()
    with torch.autocast("cpu"):
        results = loss_and_gradients(fused, problem, input=hidden)
        assert fused(**make_problem(kind, 7, 9, 3, torch.bfloat16)).dtype == torch.float32
    loss, by_input, *others = loss_and_gradients(fused, problem, input=hidden.float())
    assert_same_bits(results, [loss, by_input.bfloat16(), *others])
    assert [each.dtype for each in results] == [torch.float32, torch.bfloat16, *[torch.float32] * 2]


@pytest.mark.parametrize(
    ("kind", "reduction", "wanted"),
    [
        ("smoothed", "mean", PARAMETERS),
        ("probabilities", "none", PARAMETERS[:1]),
        ("weighted sigmoid", "none", PARAMETERS[1:]),
    ],
)
def test_compiles_to_one_graph(kind, reduction, wanted):
    torch.compiler.reset()
    compiled = torch.compile(fused, backend="aot_eager", fullgraph=True)
    for n_samples in (6, 9):  # the second makes the size symbolic
        problem = make_problem(kind, n_samples, 3, 4, torch.float32) | {"reduction": reduction}
        assert_same_bits(
            loss_and_gradients(compiled, problem, wanted),
            loss_and_gradients(fused, problem, wanted),
        )


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_the_operator_describes_its_results(reduction):
    problem, leaves = with_leaves(reduction=reduction)
    arguments = (
        *leaves,
        problem["target"],
        problem["weight"],
        None,
        None,
        False,
        reduction,
        -100,
        0.1,
    )
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    results = torch.library.opcheck(
        torch.ops.fastreg.linear_loss, (*arguments, *[reduction == "mean"] * 3), test_utils=checks
    )
    assert results == dict.fromkeys(checks, "SUCCESS")


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")  # about the checks of shapes
def test_a_trace_holds_no_constant_loss():
    problem, leaves = with_leaves()
    traced = torch.jit.trace(lambda *leaves: loss_of(problem, *leaves), leaves)
    others = [2 * leaf for leaf in leaves]
    assert traced(*others) == loss_of(problem, *others)
