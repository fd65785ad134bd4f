"""JAX under jit, with gradients written by hand."""

# mypy: allow-untyped-calls

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.kernels.problems import Case, Data
from bench.timing import Call

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # Saves a hand-over to another thread.


def prepare(case: Case, data: Data, n_threads: int) -> Call:
    # JAX arrays are row-major, so a column-major X is held as its transpose.
    X = data.X.T if case.layout == "F" else data.X
    arrays = jax.device_put(data._replace(X=X, b=np.asarray(data.b, case.dtype)), may_alias=True)
    compiled = jax.jit(partial(loss_grad, case)).lower(*arrays).compile()

    def call() -> tuple[object, ...]:
        loss, dw, db = compiled(*arrays)
        return loss, dw.block_until_ready(), db

    return call


def loss_grad(
    case: Case, X: Array, y: Array, w: Array, b: Array, weights: Array | None
) -> tuple[Array, Array, Array]:
    axes = "fs" if case.layout == "F" else "sf"
    if case.model == "softmax":
        losses, residual = softmax(jnp.einsum(f"cf,{axes}->cs", w, X) + b[:, None], y)
    else:
        pointwise = logistic if case.model == "logistic" else squared
        losses, residual = pointwise(jnp.einsum(f"f,{axes}->s", w, X) + b, y)
    total_weight: Array | int = case.n_samples
    if weights is not None:
        losses, residual, total_weight = losses * weights, residual * weights, weights.sum()
    dw = jnp.einsum(f"...s,{axes}->...f", residual, X)
    return losses.sum() / total_weight, dw / total_weight, residual.sum(-1) / total_weight


def squared(scores: Array, y: Array) -> tuple[Array, Array]:
    return (scores - y) ** 2, 2 * (scores - y)


def logistic(scores: Array, y: Array) -> tuple[Array, Array]:
    tail = jnp.exp(-jnp.abs(scores))
    losses = jnp.maximum(scores, 0) + jnp.log(1 + tail) - y * scores
    return losses, jnp.where(scores >= 0, 1, tail) / (1 + tail) - y


def softmax(scores: Array, y: Array) -> tuple[Array, Array]:
    shifted = scores - scores.max(0)
    terms = jnp.exp(shifted)
    totals = terms.sum(0)
    losses = jnp.log(totals) - jnp.take_along_axis(shifted, y[None], 0, mode="clip")[0]
    return losses, terms / totals - (jnp.arange(len(scores))[:, None] == y)
