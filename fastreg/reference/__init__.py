"""The specification of the kernels, written to be read.

- `graph`: back-propagation on scalars, from which the gradients follow.
- `loops`: `*_loss_grad`, `*_proba` and `Objective` in plain Python.
- `vectorized`: the same in NumPy.
- `head`: the losses of `fastreg.torch` in NumPy.

Nothing here is fused or blocked, so it cannot share a kernel's bug.

Examples
--------
>>> from fastreg.reference import loops, vectorized
>>> X, y, w = [[1, 0], [0, 2]], [1, 3], [1, 1]
>>> loops.squared_loss_grad(X, y, w).loss, vectorized.squared_loss_grad(X, y, w).loss
(0.5, 0.5)
"""

from . import graph, head, loops, vectorized

__all__ = ["graph", "head", "loops", "vectorized"]
