"""The kernel as a node of PyTorch's graph.

A mean or a sum has its gradients computed in the forward call, while the residuals are at hand, so
that the backward call only scales them. Unreduced losses are scored again in the backward call.
"""

from typing import Any

import torch
from torch import Tensor

from ._kernel import NO_GRADIENTS, Settings, Wanted, as_matrix, evaluate
from ._operator import traced_loss


class LinearLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, settings: Settings, wanted: Wanted, *tensors: Any) -> Any:
        is_reduced = settings[1] != "none"
        loss, *gradients = evaluate(
            (*tensors, None), settings, wanted if is_reduced else NO_GRADIENTS
        )
        if wanted != NO_GRADIENTS:
            ctx.save_for_backward(*tensors)
            ctx.state = settings, wanted, gradients if is_reduced else None
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "fastreg.torch has no double backward, so it refuses create_graph=True; "
                "use torch.nn.functional for higher derivatives"
            )
        settings, wanted, gradients = ctx.state
        # Autograd adopts a gradient that nothing else holds. A retained graph computes them again.
        ctx.state = settings, wanted, None
        if settings[1] == "none":
            gradients = evaluate((*ctx.saved_tensors, as_matrix(upstream)), settings, wanted)[1:]
        else:
            gradients = gradients or evaluate((*ctx.saved_tensors, None), settings, wanted)[1:]
            if (factor := upstream.item()) != 1:
                gradients = [each if each is None else each.mul_(factor) for each in gradients]
        return None, None, *gradients, None, None, None


def fused_loss(
    input: Tensor,
    linear_weight: Tensor,
    linear_bias: Tensor | None,
    target: Tensor,
    weight: Tensor | None,
    pos_weight: Tensor | None,
    settings: Settings,
) -> Tensor:
    """For tensors that are already matrices and vectors."""
    wanted = NO_GRADIENTS
    if torch.is_grad_enabled():
        has_bias = linear_bias is not None and linear_bias.requires_grad
        wanted = input.requires_grad, linear_weight.requires_grad, has_bias
        for name, tensor in ("target", target), ("weight", weight), ("pos_weight", pos_weight):
            if tensor is not None and tensor.requires_grad:
                raise ValueError(
                    f"{name} requires a gradient, which fastreg.torch does not compute; "
                    f"pass {name}.detach(), or use torch.nn.functional"
                )
    tensors = input, linear_weight, linear_bias, target, weight, pos_weight
    if torch.compiler.is_compiling():
        return traced_loss(tensors, settings, wanted)
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        # Such a trace is replayed whichever gradients are then required.
        return traced_loss(tensors, settings, (True, True, linear_bias is not None))
    loss: Tensor = LinearLoss.apply(settings, wanted, *tensors)  # type: ignore[no-untyped-call]
    return loss
