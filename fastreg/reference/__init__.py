"""The specification of the kernels, written to be read.

- `graph`: back-propagation on scalars, from which the gradients follow.
- `loops`: `*_loss_grad`, `*_proba` and `Objective` in plain Python.
- `vectorized`: the same in NumPy.
- `head`: the losses of `fastreg.torch` in NumPy.

Nothing here is fused or blocked, so it cannot share a kernel's bug.
"""

from . import graph, head, loops, vectorized

__all__ = ["graph", "head", "loops", "vectorized"]
