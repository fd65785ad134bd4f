"""Seeded layers and targets, and PyTorch's own answers for them."""

import torch
from torch.nn import functional

from fastreg.torch import linear_binary_cross_entropy, linear_cross_entropy

KINDS = ["indices", "smoothed", "ignoring", "probabilities", "sigmoid", "weighted sigmoid"]
REDUCTIONS = ["mean", "sum", "none"]
PARAMETERS = ("input", "linear_weight", "linear_bias")
# samples, features, classes. Threads share the rows of one, and the classes of the other.
MANY_ROWS, MANY_CLASSES = (700, 40, 130), (600, 20, 700)


def make_problem(kind, n, d, k, dtype=torch.float64):
    """The keywords of a call."""
    torch.manual_seed(n + d + k)
    problem = {
        "input": torch.randn(n, d).to(dtype),
        "linear_weight": (2 * torch.randn(k, d) / max(d, 1) ** 0.5).to(dtype),
        "linear_bias": torch.randn(k).to(dtype),
        "target": torch.randint(k, (n,)),
    }
    if kind in ("smoothed", "ignoring", "probabilities"):
        problem |= {"weight": (torch.rand(k) + 0.1).to(dtype)}
    if kind in ("smoothed", "probabilities"):
        problem |= {"label_smoothing": 0.2}
    if kind in ("smoothed", "ignoring"):
        problem["target"][1::3] = -100
    if kind == "probabilities":
        problem["target"] = torch.randn(n, k).softmax(1).to(dtype)
    if "sigmoid" in kind:
        problem |= {"target": (3 * torch.rand(n, k) - 1).clamp(0, 1).to(dtype), "pos_weight": None}
    if kind == "weighted sigmoid":
        problem |= {"weight": torch.rand(n, 1).to(dtype), "pos_weight": 3 * torch.rand(k).to(dtype)}
    return problem


def fused(**problem):
    return (linear_binary_cross_entropy if "pos_weight" in problem else linear_cross_entropy)(
        **problem
    )


def unfused(**problem):
    if "pos_weight" not in problem:
        return functional.linear_cross_entropy(**problem)
    input, linear_weight, linear_bias = map(problem.pop, PARAMETERS)
    logits = functional.linear(input, linear_weight) + (0 if linear_bias is None else linear_bias)
    return functional.binary_cross_entropy_with_logits(logits, **problem)


def upstream_for(loss):
    """Eighths, which every dtype holds exactly."""
    return ((torch.arange(loss.numel()) % 11 - 3) / 8).reshape(loss.shape).to(loss.dtype)


def loss_and_gradients(function, problem, wanted=PARAMETERS, **changes):
    problem = problem | changes
    leaves = {name: problem[name].detach().requires_grad_() for name in wanted}
    loss = function(**problem | leaves)
    return [loss.detach(), *torch.autograd.grad(loss, [*leaves.values()], upstream_for(loss))]


def in_float64(problem):
    return {
        name: value.double() if torch.is_tensor(value) and value.is_floating_point() else value
        for name, value in problem.items()
    }


def assert_near(results, expected, roundings=16):
    """Within some roundings of each array's largest value."""
    for ours, theirs in zip(results, map(torch.as_tensor, expected), strict=True):
        size = theirs.nan_to_num(0, 0, 0).abs().max() if theirs.numel() else 0
        tolerance = float(roundings * torch.finfo(ours.dtype).eps * size)
        torch.testing.assert_close(
            ours.double(), theirs.double(), rtol=0, atol=tolerance, equal_nan=True
        )


def assert_matches_pytorch(problem, roundings=16, **changes):
    results = loss_and_gradients(fused, problem, **changes)
    assert_near(results, loss_and_gradients(unfused, in_float64(problem | changes)), roundings)
    return results


def assert_same_bits(results, expected):
    assert [torch.equal(a, b) for a, b in zip(results, expected, strict=True)] == [True] * len(
        expected
    )
