"""What every `*_loss_grad` function returns, compiled or reference."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class LossGrad(NamedTuple):
    """A loss and its gradient, as the `*_loss_grad` functions return them.

    Attributes
    ----------
    loss : float
        The mean or the sum of the samples' losses.
    dw : ndarray
        The gradient with respect to the coefficients, in their shape.
    db : scalar, or ndarray of shape (n_outputs,)
        The gradient with respect to the intercept.
    """

    loss: float
    dw: NDArray[Any]
    db: Any
