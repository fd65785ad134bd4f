"""A network's last layer and its loss in PyTorch: forward, and all three gradients."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from bench.kernels.problems import Case, Data
from bench.timing import Call


def use_threads(n_threads: int) -> None:
    torch.set_num_threads(n_threads)


def prepare(case: Case, data: Data, n_threads: int) -> Call:
    """The usual form, which makes all the logits."""
    is_softmax = case.model == "softmax"
    loss = functional.cross_entropy if is_softmax else functional.binary_cross_entropy_with_logits

    def layer(X: Tensor, W: Tensor, y: Tensor, linear_bias: Tensor) -> Tensor:
        return loss(functional.linear(X, W, linear_bias), y)

    return forward_and_backward(layer, data)


def prepare_chunked(case: Case, data: Data, n_threads: int) -> Call | None:
    """The form that makes the logits of a few rows at a time. There is none for sigmoids."""
    if case.model != "softmax":
        return None
    options = torch.nn.LinearCrossEntropyOptions()
    return forward_and_backward(partial(functional.linear_cross_entropy, options=options), data)


def forward_and_backward(layer: Callable[..., Tensor], data: Data) -> Call:
    X, W, b = (torch.from_numpy(array).requires_grad_() for array in (data.X, data.w, data.b))
    y = torch.from_numpy(data.y)

    def call() -> tuple[object, ...]:
        loss = layer(X, W, y, linear_bias=b)
        return loss.item(), *torch.autograd.grad(loss, (X, W, b))

    return call
