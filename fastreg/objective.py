"""A linear model's loss as a function of one flat vector, for other people's optimisers."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from .inputs.arrays import as_array
from .inputs.axes import check_kernel_labels, column_labels
from .inputs.messages import naming_columns
from .inputs.numeric import Array
from .inputs.objective import check_settings, output_axis, unpacked
from .kernels._objective import Passes
from .kernels._sparse import as_matrix


class Objective:
    """The loss of a linear model on fixed data, plus `l2 / 2 * ||w||²`, and its derivatives.

    The data is checked once, and is held without a copy wherever the kernels need none. Each
    method takes `theta`, a vector of `size` parameters, or a stack of shape (m, size) for m models
    in one read of X. A vector holds each output's coefficients, followed by its intercept.
    Arithmetic and results are float32 if `theta` is and X's dtype fits in it, and else float64.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,) or (n_samples, n_outputs)
        Labels in [0, 1] for "logistic", and targets for "squared"; the losses of several outputs
        are added. For "softmax", class indices or rows of probabilities.
    loss : {"logistic", "softmax", "squared"}
        As in `logistic_loss_grad`, `softmax_loss_grad` and `squared_loss_grad`.
    sample_weight : array of shape (n_samples,), optional
    offset : array of shape (n_samples,) or (n_samples, n_outputs), optional
        Added to the scores of every model.
    l2 : float, default=0.0
        The strength of the penalty, which leaves the intercepts out.
    fit_intercept : bool, default=True
        Whether `theta` holds intercepts.
    n_classes : int, optional
        For "softmax". By default it is the highest index in y plus 1, or y's number of columns.
    reduction : {"mean", "sum"}, default="mean"
        Of the samples' losses. The mean is weighted, if there are weights.
    n_threads : int, optional
        By default all that are allowed. The results do not depend on it.

    Examples
    --------
    >>> f = Objective(X, y, "logistic", l2=1e-3)
    >>> fit = scipy.optimize.minimize(
    ...     f, np.zeros(f.size), jac=True, hessp=f.hessp, method="trust-ncg"
    ... )
    >>> w, b = f.unpack(fit.x)
    """

    __module__ = "fastreg"  # so that pickles name no file

    @naming_columns
    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        loss: Literal["logistic", "softmax", "squared"],
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        l2: float = 0.0,
        fit_intercept: bool = True,
        n_classes: int | None = None,
        reduction: Literal["mean", "sum"] = "mean",
        n_threads: int | None = None,
    ) -> None:
        check_settings(loss, l2, fit_intercept, n_classes)
        matrix, labels = as_matrix(X), as_array(y, "y")
        axis = output_axis(loss, labels, matrix.shape[0], n_classes)
        check_kernel_labels(bool(axis), X, y, None, None, sample_weight, offset)
        self._definition: dict[str, Any] = {
            "X": matrix,
            "y": labels,
            "weight": None if sample_weight is None else as_array(sample_weight, "sample_weight"),
            "offset": None if offset is None else as_array(offset, "offset"),
            "loss": str(loss),
            "output_axis": axis,
            "l2": float(l2),
            "fit_intercept": bool(fit_intercept),
            "reduction": reduction,
            "n_threads": n_threads,
            "features": column_labels(X),
        }
        self._passes = Passes(**self._definition)

    @property
    def size(self) -> int:
        """The length of `theta`: n_outputs * (n_features + fit_intercept)."""
        return self._passes.size

    def __call__(self, theta: ArrayLike) -> tuple[Any, Array]:
        """The value at `theta`, and the gradient in its shape. A stack has an array of values."""
        return self._passes.value_and_gradient(theta)

    def hessp(self, theta: ArrayLike, v: ArrayLike) -> Array:
        """The Hessian at `theta` times `v`, in the shape of `v` and in one read of X.

        `v` may stack several vectors for one `theta`. A stack of models takes one vector each.
        """
        return self._passes.hessian_product(theta, v)

    def hessian(self, theta: ArrayLike) -> Array:
        """The Hessian at `theta`, of shape (size, size); (m, size, size) for a stack."""
        return self._passes.hessian(theta)

    def residuals(self, theta: ArrayLike) -> Array:
        """The derivative of each sample's loss by its scores at `theta`, times its weight.

        That is p - y for "logistic" and "softmax", and 2 (score - y) for "squared". Neither the
        reduction nor the penalty enters. The shape is (n_samples,) or (n_samples, n_outputs),
        after the axis of a stack.
        """
        return self._passes.residuals(theta)

    def unpack(self, theta: ArrayLike) -> tuple[Array, Any]:
        """The w and b of `theta` as the kernels take them, after the axis of a stack.

        They are views of `theta`, where its strides allow. Without intercepts, b is 0.
        """
        definition = self._definition
        shape = *definition["output_axis"], definition["X"].shape[1]
        return unpacked(self._passes.read(theta, "theta"), shape, definition["fit_intercept"])

    def __repr__(self) -> str:
        loss, X, l2 = (self._definition[name] for name in ("loss", "X", "l2"))
        return f"<Objective: {loss} loss on X of shape {X.shape}, l2={l2:g}, size={self.size}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_passes"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _passes=Passes(**state["_definition"]))
