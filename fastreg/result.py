"""What every `*_loss_grad` function returns, compiled or reference."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class LossGrad(NamedTuple):
    """A loss and its gradient: `dw` has the shape of the coefficients, `db` of the intercept."""

    loss: float
    dw: NDArray[Any]
    db: Any
