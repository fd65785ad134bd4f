"""The specification of the kernels, written to be read.

- `graph`: back-propagation on scalars, from which the gradients follow.
- `loops`: the three `*_loss_grad` functions in plain Python.
- `vectorized`: the same three in NumPy.

Nothing here is fused or blocked, so it cannot share a kernel's bug.
"""

from . import graph, loops, vectorized

__all__ = ["graph", "loops", "vectorized"]
