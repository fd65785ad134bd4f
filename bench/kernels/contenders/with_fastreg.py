"""fastreg through its public calls, input checks included; or a reference backend in its place."""

from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

import fastreg
from bench.kernels.contenders import DEFAULT_THREADS
from bench.kernels.problems import Case, Data, direction, flat
from bench.timing import Call


def prepare(
    case: Case,
    data: Data,
    n_threads: int = DEFAULT_THREADS,
    backend: ModuleType = fastreg,
    **keywords: Any,
) -> Call:
    X, y, w, b, weights = data
    if case.kind == "head":
        return head(case, data, backend, **keywords)
    if n_threads != DEFAULT_THREADS:
        keywords["n_threads"] = n_threads
    if weights is not None:
        keywords["sample_weight"] = weights
    if case.kind in ("models", "hessp"):
        n_classes = case.n_classes if case.model == "softmax" else None
        objective = backend.Objective(X, y, case.model, n_classes=n_classes, **keywords)
        if case.kind == "hessp":
            return partial(objective.hessp, flat(w, b).ravel(), direction(case).ravel())
        return partial(split_gradients, objective, flat(w, b))
    if case.kind == "accumulate":
        keywords |= {"reduction": "sum", "accumulate": (np.zeros_like(w), np.zeros(np.shape(b)))}
        return partial(getattr(backend, f"{case.model}_loss_grad"), X, y, w, b, **keywords)
    if case.function.endswith("softmax"):
        keywords["axis"] = 1
    arguments = [argument for argument in (X, y, w, b) if argument is not None]
    return partial(getattr(backend, case.function), *arguments, **keywords)


def split_gradients(objective: Any, thetas: Any) -> tuple[object, ...]:
    values, gradients = objective(thetas)
    return values, gradients[:, :-1], gradients[:, -1]


def head(case: Case, data: Data, backend: ModuleType, **keywords: Any) -> Call:
    name = "linear_cross_entropy" if case.model == "softmax" else "linear_binary_cross_entropy"
    if backend is fastreg:
        from bench.kernels.contenders.with_autograd import forward_and_backward
        from fastreg import torch

        return forward_and_backward(getattr(torch, name), data)
    from fastreg.reference import head

    return partial(getattr(head, name), data.X, data.w, data.y, linear_bias=data.b, **keywords)
