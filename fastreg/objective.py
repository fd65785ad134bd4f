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
    """The loss of a linear model on fixed data, as a function of one flat vector.

    The value is the loss plus `l2 / 2 * ||w||²`. Calling the objective gives it and its gradient,
    as `scipy.optimize.minimize(..., jac=True)` expects. The data is checked once, and is not copied
    if the kernels can read it in place.

    Each method takes `theta`, which holds each output's coefficients, followed by its intercept.
    A stack of shape (m, size) evaluates m models in one read of X. The arithmetic and the results
    are float32 if `theta` is float32 and X's dtype fits in float32, and otherwise float64.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The features, of any real dtype.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Labels in [0, 1] for "logistic", or targets for "squared"; the losses of several outputs
        are added. For "softmax", it holds class indices or rows of probabilities.
    loss : {"logistic", "softmax", "squared"}
        The loss of `logistic_loss_grad`, `softmax_loss_grad` or `squared_loss_grad`.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 0 or more for each sample.
    offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        A known term that is added to the scores.
    l2 : float, default=0.0
        The strength of the penalty. The intercepts are not penalised.
    fit_intercept : bool, default=True
        Whether `theta` holds intercepts.
    n_classes : int, default=None
        For "softmax". By default it is the highest index in y plus 1, or y's number of columns.
    reduction : {"mean", "sum"}, default="mean"
        How the samples' losses are combined. The mean is weighted, if there are weights.
    n_threads : int, default=None
        The most threads to use; by default, all that are allowed. Results do not depend on it.

    Examples
    --------
    >>> import fastreg, numpy as np
    >>> from scipy.optimize import minimize
    >>> f = fastreg.Objective([[0], [1], [2]], [1, 3, 5], "squared")
    >>> fit = minimize(f, np.zeros(f.size), jac=True, hessp=f.hessp, method="trust-ncg")
    >>> w, b = f.unpack(fit.x)
    >>> print(w.round(3), b.round(3))
    [2.] 1.0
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
        """Compute the value and the gradient, in one read of X.

        Parameters
        ----------
        theta : array-like of shape (size,) or (m, size)
            The parameters of one model, or a stack of m models.

        Returns
        -------
        value : float, or ndarray of shape (m,)
            The loss plus the penalty.
        gradient : ndarray of the shape of theta
            Its derivative with respect to each parameter.
        """
        return self._passes.value_and_gradient(theta)

    def hessp(self, theta: ArrayLike, v: ArrayLike) -> Array:
        """Multiply the Hessian by a vector, in one read of X.

        Parameters
        ----------
        theta : array-like of shape (size,) or (m, size)
            The parameters of one model, or a stack of m models.
        v : array-like of shape (size,) or (m, size)
            One or several vectors for one model, or one vector for each model of a stack.

        Returns
        -------
        ndarray of the shape of v
            The Hessian at `theta` times each vector.
        """
        return self._passes.hessian_product(theta, v)

    def hessian(self, theta: ArrayLike) -> Array:
        """Compute the whole Hessian.

        Parameters
        ----------
        theta : array-like of shape (size,) or (m, size)
            The parameters of one model, or a stack of m models.

        Returns
        -------
        ndarray of shape (size, size) or (m, size, size)
            The second derivatives of the value, penalty included.
        """
        return self._passes.hessian(theta)

    def residuals(self, theta: ArrayLike) -> Array:
        """Compute the derivative of each sample's weighted loss with respect to its scores.

        Parameters
        ----------
        theta : array-like of shape (size,) or (m, size)
            The parameters of one model, or a stack of m models.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs), with a first axis for a stack
            The sample's weight times `p - y`, or times `2 (score - y)` for "squared". Neither the
            reduction nor the penalty enters.
        """
        return self._passes.residuals(theta)

    def unpack(self, theta: ArrayLike) -> tuple[Array, Any]:
        """Split `theta` into the coefficients and intercepts that the kernels take.

        Parameters
        ----------
        theta : array-like of shape (size,) or (m, size)
            The parameters of one model, or a stack of m models.

        Returns
        -------
        w : ndarray of shape (n_features,) or (n_outputs, n_features), with a first axis for a stack
            The coefficients, as a view of `theta` where its strides allow.
        b : scalar, or ndarray of shape (n_outputs,), with a first axis for a stack
            The intercepts, which are 0 without `fit_intercept`.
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
