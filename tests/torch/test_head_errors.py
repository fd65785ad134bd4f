"""Bad input gets an error that names it, and no call changes the caller's tensors."""

import math

import pytest
import torch
from head_problems import KINDS, MANY_CLASSES, MANY_ROWS, fused, loss_and_gradients, make_problem


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"input": [[0.0] * 3] * 6}, TypeError, "input must be a tensor, got list"),
        ({"input": torch.tensor(1.0)}, ValueError, "must end in the same dimension"),
        ({"input": torch.ones(6, 2)}, ValueError, r"got the shapes \(6, 2\) and \(4, 3\)"),
        ({"input": torch.ones(6, 3).long()}, TypeError, "must be float32, .* got torch.int64"),
        ({"input": torch.ones(6, 3).to_sparse()}, TypeError, "input must be a dense tensor"),
        ({"linear_weight": torch.ones(3), "linear_bias": None}, ValueError, "a row for each class"),
        ({"linear_bias": torch.ones(5)}, ValueError, r"linear_bias must have the shape \(4,\)"),
        ({"linear_bias": 1j * torch.ones(4)}, TypeError, "linear_bias must be real"),
        ({"weight": torch.ones(6)}, ValueError, r"weight must have the shape \(4,\)"),
        ({"target": torch.ones(5).long()}, ValueError, r"\(6,\) of class indices or \(6, 4\)"),
        ({"target": torch.ones(6)}, TypeError, "indices must hold integers"),
        ({"target": torch.ones(6, 4).long()}, TypeError, "probabilities must hold floats"),
        ({"target": torch.ones(6, 4), "ignore_index": 0}, ValueError, "ignore_index cannot"),
        ({"target": torch.arange(6)}, IndexError, "target 4 is out of bounds for 4 classes"),
        ({"target": torch.full((6,), -1)}, IndexError, "target -1 is out of bounds"),
        ({"target": torch.full((6,), 2**32)}, IndexError, "target 4294967296 is out of bounds"),
        ({"reduction": "average"}, ValueError, "reduction must be"),
        ({"label_smoothing": 1.5}, ValueError, "label_smoothing must be between 0 and 1"),
        ({"label_smoothing": math.nan}, ValueError, "label_smoothing must be between 0 and 1"),
        ({"pos_weight": None}, ValueError, r"target must have the shape \(6, 4\)"),
        (
            {"pos_weight": torch.ones(6), "target": torch.ones(6, 4)},
            ValueError,
            "pos_weight must broadcast",
        ),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        fused(**make_problem("indices", 6, 3, 4) | changes)


@pytest.mark.parametrize("kind", ["smoothed", "weighted sigmoid"])
def test_other_devices_are_refused(kind):
    problem = make_problem(kind, 6, 3, 4)
    for name in [name for name, value in problem.items() if torch.is_tensor(value)]:
        with pytest.raises(TypeError, match=f"^{name} is on the device meta, .* only on the CPU"):
            fused(**problem | {name: problem[name].to("meta")})


@pytest.mark.parametrize("shape", [(5, 3, 4), MANY_ROWS, MANY_CLASSES])
@pytest.mark.parametrize(
    ("kind", "value"),
    [(kind, value) for kind in ("probabilities", "sigmoid") for value in (-1, math.nan, math.inf)]
    + [("sigmoid", 2)],
)
def test_a_target_that_is_no_probability_is_named(kind, value, shape):
    problem = make_problem(kind, *shape, torch.float32)
    problem["target"][-1, -1] = value
    with pytest.raises(ValueError, match=f"target must hold probabilities.*, but one is {value}$"):
        loss_and_gradients(fused, problem)


@pytest.mark.parametrize("kind", KINDS)
def test_arguments_keep_their_values_and_can_still_grow(kind):
    problem = make_problem(kind, 70, 32, 30)
    before = {name: value.clone() for name, value in problem.items() if torch.is_tensor(value)}
    loss_and_gradients(fused, problem)
    for name, value in before.items():
        assert torch.equal(problem[name], value)
        problem[name].resize_(10_000)


def test_pytorch_stays_optional(run_python):
    code = """
        import sys
        sys.modules["torch"] = None
        import fastreg, fastreg.reference
        try:
            import fastreg.torch
        except ImportError as error:
            print(error)
    """
    assert run_python(code) == "fastreg.torch needs PyTorch: pip install torch"
