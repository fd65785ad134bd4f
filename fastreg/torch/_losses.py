"""The public losses: they check shapes, and flatten them to the kernel's samples x classes."""

import math
import operator

import torch
from torch import Tensor

from ._autograd import fused_loss
from ._kernel import Settings

_WIDE_FLOATS = (torch.float32, torch.float64)
_FLOATS = (*_WIDE_FLOATS, torch.bfloat16, torch.float16)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Compute a linear layer and its softmax cross entropy, without storing the logits.

    The result is that of `cross_entropy(linear(input, linear_weight, linear_bias), target)`.

    Parameters
    ----------
    input : Tensor of shape (*, in_features)
        The layer's input, with any number of leading dimensions. All tensors must be on the CPU.
    linear_weight : Tensor of shape (C, in_features) or (C, d1, ..., dK, in_features)
        The layer's weight. The second form has a softmax at each of d1 x ... x dK positions.
    target : Tensor
        Class indices of shape (*, d1, ..., dK), or probabilities of shape (*, C, d1, ..., dK).
    linear_bias : Tensor of shape (C, d1, ..., dK), optional
        The layer's bias.
    weight : Tensor of shape (C,), optional
        A weight for each class.
    reduction : {"mean", "sum", "none"}, default="mean"
        The mean divides by the weight of the indices that are not ignored, or by the number of
        rows of probabilities.
    ignore_index : int, optional
        An index whose samples are skipped; by default -100. Not for probabilities.
    label_smoothing : float in [0, 1], default=0.0
        The share of each target that is spread evenly over the classes.

    Returns
    -------
    Tensor
        A scalar; or with "none" the losses, of shape (*, d1, ..., dK). It is differentiable, once,
        with respect to `input`, `linear_weight` and `linear_bias`.

    Examples
    --------
    >>> import torch
    >>> from fastreg.torch import linear_cross_entropy
    >>> head, x = torch.nn.Linear(4, 3), torch.randn(2, 4)
    >>> target = torch.tensor([0, 2])
    >>> linear_cross_entropy(x, head.weight, target, linear_bias=head.bias).backward()
    >>> head.weight.grad.shape
    torch.Size([3, 4])
    """
    leading, outputs = _check_layer(input, linear_weight, linear_bias, target, reduction)
    if not outputs:
        raise ValueError("linear_weight must have a row for each class, but it has 1 dimension")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, got {label_smoothing}")
    if weight is not None and _shape_of(weight, "weight") != outputs[:1]:
        raise ValueError(f"weight must have the shape {outputs[:1]}, got {tuple(weight.shape)}")
    loss_shape, target_shape = leading + outputs[1:], target.shape
    has_indices = target_shape != leading + outputs
    if not has_indices:
        if not target.is_floating_point():
            raise TypeError(f"a target of probabilities must hold floats, got {target.dtype}")
        if ignore_index is not None:
            raise ValueError("ignore_index cannot be given when target holds probabilities")
    elif target_shape != loss_shape and (loss_shape or target_shape != (1,)):
        raise ValueError(
            f"target must have the shape {loss_shape} of class indices or {leading + outputs} of "
            f"probabilities, got {tuple(target_shape)}"
        )
    elif target.dtype != torch.int64:
        if target.is_floating_point() or target.is_complex() or target.dtype == torch.bool:
            raise TypeError(f"a target of class indices must hold integers, got {target.dtype}")
        target = target.long()

    ignored = -100 if ignore_index is None else operator.index(ignore_index)
    settings = False, reduction, ignored, float(label_smoothing)
    if len(leading) != 1:
        n_samples = math.prod(leading)
        input = input.reshape(n_samples, input.shape[-1])
        target = target.reshape(n_samples, *outputs[has_indices:])
    if len(outputs) == 1:
        loss = fused_loss(input, linear_weight, linear_bias, target, weight, None, settings)
    else:
        loss = _by_position(input, linear_weight, linear_bias, target, weight, settings)
    return _as_result(loss, loss_shape if reduction == "none" else None, input, linear_weight)


def linear_binary_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Compute a linear layer and its sigmoid cross entropy, without storing the logits.

    The result is that of `binary_cross_entropy_with_logits(linear(input, ...), target)`.

    Parameters
    ----------
    input : Tensor of shape (*, in_features)
        The layer's input, with any number of leading dimensions. All tensors must be on the CPU.
    linear_weight : Tensor of shape (*outputs, in_features)
        The layer's weight, usually of shape (C, in_features) for C sigmoid outputs.
    target : Tensor of shape (*, *outputs)
        Probabilities, or 0 and 1 in any real dtype.
    linear_bias : Tensor of shape (*outputs,), optional
        The layer's bias.
    weight : Tensor, optional
        Multiplies each loss. It must broadcast to the shape of `target`.
    reduction : {"mean", "sum", "none"}, default="mean"
        The mean divides by the number of targets, whatever the weights.
    pos_weight : Tensor, optional
        Multiplies the loss of the positive side. It must broadcast to the shape of `target`.

    Returns
    -------
    Tensor
        A scalar; or with "none" the losses, shaped as `target`. It is differentiable, once, with
        respect to `input`, `linear_weight` and `linear_bias`.

    Examples
    --------
    >>> import torch
    >>> from fastreg.torch import linear_binary_cross_entropy
    >>> head, x = torch.nn.Linear(4, 3), torch.randn(2, 4)
    >>> target = torch.tensor([[1, 0, 1], [0, 0, 1]])
    >>> linear_binary_cross_entropy(x, head.weight, target, linear_bias=head.bias).backward()
    >>> head.weight.grad.shape
    torch.Size([3, 4])
    """
    leading, outputs = _check_layer(input, linear_weight, linear_bias, target, reduction)
    shape = leading + outputs
    if target.shape != shape:
        raise ValueError(f"target must have the shape {shape}, got {tuple(target.shape)}")
    if len(leading) != 1 or len(outputs) != 1:
        n_samples, n_outputs, n_features = math.prod(leading), math.prod(outputs), input.shape[-1]
        input = input.reshape(n_samples, n_features)
        linear_weight = linear_weight.reshape(n_outputs, n_features)
        linear_bias = None if linear_bias is None else linear_bias.reshape(n_outputs)
        target = target.reshape(n_samples, n_outputs)
    if weight is not None:
        weight = _as_cells(weight, "weight", leading, outputs)
    if pos_weight is not None:
        pos_weight = _as_cells(pos_weight, "pos_weight", leading, outputs)
    settings = True, reduction, 0, 0.0
    loss = fused_loss(input, linear_weight, linear_bias, target, weight, pos_weight, settings)
    return _as_result(loss, shape if reduction == "none" else None, input, linear_weight)


def _shape_of(tensor: Tensor, name: str) -> tuple[int, ...]:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(tensor).__name__}")
    return tuple(tensor.shape)


def _check_layer(
    input: Tensor, linear_weight: Tensor, linear_bias: Tensor | None, target: Tensor, reduction: str
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the shapes of the samples and of one sample's logits."""
    samples, outputs = _shape_of(input, "input"), _shape_of(linear_weight, "linear_weight")
    _shape_of(target, "target")
    if not samples or samples[-1:] != outputs[-1:]:
        raise ValueError(
            "input and linear_weight must end in the same dimension, in_features; "
            f"got the shapes {samples} and {outputs}"
        )
    if input.dtype not in _FLOATS or linear_weight.dtype not in _FLOATS:
        raise TypeError(
            "input and linear_weight must be float32, float64, bfloat16 or float16, "
            f"got {input.dtype} and {linear_weight.dtype}"
        )
    outputs = outputs[:-1]
    if linear_bias is not None and _shape_of(linear_bias, "linear_bias") != outputs:
        raise ValueError(
            f"linear_bias must have the shape {outputs}, got {tuple(linear_bias.shape)}"
        )
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", got {reduction!r}')
    return samples[:-1], outputs


def _as_cells(
    tensor: Tensor, name: str, leading: tuple[int, ...], outputs: tuple[int, ...]
) -> Tensor:
    """A matrix that broadcasts to samples x outputs, with a side of 1 where it can have one."""
    given, full = _shape_of(tensor, name), leading + outputs
    padded = (1,) * (len(full) - len(given)) + given
    if len(given) > len(full) or any(a not in (1, b) for a, b in zip(padded, full, strict=True)):
        raise ValueError(f"{name} must broadcast to the shape {full} of target, got {given}")
    rows, columns = padded[: len(leading)], padded[len(leading) :]
    rows = rows if math.prod(rows) == 1 else leading
    columns = columns if math.prod(columns) == 1 else outputs
    return tensor.expand(rows + columns).reshape(math.prod(rows), math.prod(columns))


def _by_position(
    input: Tensor,
    linear_weight: Tensor,
    linear_bias: Tensor | None,
    target: Tensor,
    weight: Tensor | None,
    settings: Settings,
) -> Tensor:
    """The K-dimensional loss: a layer of its own for each position."""
    _, reduction, ignored, smoothing = settings
    has_indices = not target.is_floating_point()
    if 0 in linear_weight.shape[1:-1]:
        raise ValueError(
            f"linear_weight has no positions: its shape is {tuple(linear_weight.shape)}"
        )
    if input.dtype not in _WIDE_FLOATS:
        input = input.float()  # its gradient is a sum over the positions
    layers = linear_weight.flatten(1, -2).unbind(1)
    biases = [None] * len(layers) if linear_bias is None else linear_bias.flatten(1).unbind(1)
    targets = target.flatten(1 if has_indices else 2).unbind(-1)
    settings = False, "none" if reduction == "none" else "sum", ignored, smoothing
    parts = zip(layers, biases, targets, strict=True)
    losses = torch.stack([fused_loss(input, *part, weight, None, settings) for part in parts], -1)
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum()
    if not has_indices:
        return losses.sum() / (len(input) * len(layers))
    counts = kept = target != ignored
    if weight is not None:
        counts = kept * weight.to(losses.dtype)[target * kept]
    # If all are ignored the mean is NaN, but its gradients are 0.
    return torch.where(kept.any(), losses.sum() / counts.sum().where(kept.any(), 1), math.nan)


def _as_result(
    loss: Tensor, shape: tuple[int, ...] | None, input: Tensor, linear_weight: Tensor
) -> Tensor:
    """A layer of 16 bits has a loss of 16 bits, except under autocast: PyTorch's own rule."""
    if shape is not None:
        loss = loss.reshape(shape)
    dtype = input.dtype
    if dtype in _WIDE_FLOATS or linear_weight.dtype != dtype or torch.is_autocast_enabled("cpu"):
        return loss
    return loss.to(dtype)
