"""The kernel as a custom operator, which `torch.compile` can keep in one graph.

Eager calls avoid it, since its dispatch takes longer than a small batch.
"""

from typing import Any

import torch
from torch import Tensor

from ._kernel import NO_GRADIENTS, Settings, Wanted, as_matrix, evaluate

_SCHEMA = (
    "(Tensor input, Tensor linear_weight, Tensor? linear_bias, Tensor target, Tensor? weight, "
    "Tensor? pos_weight, Tensor? upstream, bool sigmoid, str reduction, int ignore_index, "
    "float label_smoothing, bool wants_input, bool wants_weight, bool wants_bias) "
    "-> (Tensor, Tensor, Tensor, Tensor)"
)


def _evaluate(*arguments: Any) -> tuple[Tensor, ...]:
    """An operator returns tensors alone, so an empty one stands for None."""
    settings: Any = arguments[7:11]
    results = evaluate(arguments[:7], settings, arguments[11:])
    return tuple(torch.empty(0, dtype=torch.float32) if each is None else each for each in results)


_operator = torch.library.custom_op(
    "fastreg::linear_loss", _evaluate, mutates_args=(), schema=_SCHEMA
)


@_operator.register_fake
def _describe_results(*arguments: Any) -> tuple[Tensor, ...]:
    input, linear_weight, *_, upstream, sigmoid, reduction, _, _ = arguments[:11]
    is_double = torch.float64 in (input.dtype, linear_weight.dtype)
    loss_shape = (
        (input.shape[0], linear_weight.shape[0])[: 1 + sigmoid] if reduction == "none" else ()
    )
    shapes = loss_shape, input.shape, linear_weight.shape, linear_weight.shape[:1]
    return tuple(
        input.new_empty(
            shape if is_given else (0,),
            dtype=torch.float64 if is_double and is_given else torch.float32,
        )
        for shape, is_given in zip(shapes, (upstream is None, *arguments[11:]), strict=True)
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.settings = inputs[7:11]
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*(inputs[:6] if ctx.settings[1] == "none" else output[1:]))


def _backward(ctx: Any, upstream: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:3]
    if ctx.settings[1] == "none":
        gradients = _operator(*ctx.saved_tensors, as_matrix(upstream), *ctx.settings, *wanted)[1:]
    else:
        gradients = [gradient * upstream for gradient in ctx.saved_tensors]
    kept = [each if is_wanted else None for each, is_wanted in zip(gradients, wanted, strict=True)]
    return *kept, *[None] * 11


_operator.register_autograd(_backward, setup_context=_save)


def traced_loss(tensors: tuple[Any, ...], settings: Settings, wanted: Wanted) -> Tensor:
    at_once = NO_GRADIENTS if settings[1] == "none" else wanted
    loss: Tensor = _operator(*tensors, None, *settings, *at_once)[0]
    return loss
