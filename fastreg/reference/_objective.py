"""What the two backends' `Objective` share: flat vectors, stacks of them, and the penalty."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg.inputs.arrays import as_array
from fastreg.inputs.objective import (
    check_pairing,
    check_settings,
    output_axis,
    read_parameters,
    unpacked,
)
from fastreg.reference._arguments import (
    Array,
    LossName,
    Problem,
    Reduction,
    finite,
    parse,
    public,
    read_weights,
    read_X,
    refuse_non_finite,
)
from fastreg.result import LossGrad


class FlatObjective(ABC):
    """Arguments and results are those of `fastreg.Objective`. A stack is taken model by model."""

    @abstractmethod
    def _loss_grad(self, problem: Problem) -> LossGrad:
        """Without the penalty."""

    @abstractmethod
    def _curved(self, problem: Problem, direction: Problem) -> LossGrad:
        """The gradient's derivative along the direction's w and b, without the penalty."""

    @abstractmethod
    def _residuals(self, problem: Problem) -> ArrayLike:
        """Weighted, with the samples first."""

    @public
    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        loss: LossName,
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        l2: float = 0.0,
        fit_intercept: bool = True,
        n_classes: int | None = None,
        reduction: Reduction = "mean",
        n_threads: int | None = None,
    ) -> None:
        check_settings(loss, l2, fit_intercept, n_classes)
        n_samples, n_features = read_X(X).shape
        outputs = output_axis(loss, as_array(y, "y"), n_samples, n_classes)
        self._loss, self._l2, self._has_intercept = loss, float(l2), bool(fit_intercept)
        zeros = np.zeros((*outputs, n_features), np.float32)
        self.size = int(np.prod(outputs)) * (n_features + self._has_intercept)
        self._problem = problem = parse(
            loss, X, y, zeros, None, sample_weight, offset, reduction, None
        )
        refuse_non_finite(X=problem.X, y=problem.y, offset=problem.offset)
        self._weights = None  # as given, for the residuals: a mean rescales the problem's
        if sample_weight is not None:  # in float64, which any theta may ask for
            self._weights, _ = read_weights(sample_weight, n_samples, "sum", np.dtype(float))
            weights, divisor = read_weights(self._weights, n_samples, reduction, np.dtype(float))
            self._problem = problem._replace(weights=weights, divisor=divisor)

    @public
    def __call__(self, theta: ArrayLike) -> tuple[Any, Array]:
        """The value at `theta`, and the gradient.

        Parameters
        ----------
        theta
            As in `fastreg.Objective`.
        """
        (models,) = self._read(theta=theta)
        values, gradients = np.empty(models.shape[:-1]), np.empty_like(models)
        for at in np.ndindex(values.shape):
            problem = self._at(models[at])
            loss, dw, db = self._loss_grad(problem)
            values[at] = loss + np.square(np.sqrt(self._l2 / 2) * problem.w).sum(dtype=float)
            gradients[at] = self._packed(problem, dw + self._l2 * problem.w, db)
        if not np.isfinite(values).all():
            raise ValueError("the penalty overflows float64: rescale the inputs")
        return values if values.ndim else float(values), gradients.reshape(np.shape(theta))

    @public
    def hessp(self, theta: ArrayLike, v: ArrayLike) -> Array:
        """The Hessian at `theta` times `v`.

        Parameters
        ----------
        theta, v
            As in `fastreg.Objective`.
        """
        models, vectors = self._read(theta=theta, v=v)
        check_pairing(models, vectors)
        models, products = np.broadcast_to(models, vectors.shape), np.empty_like(vectors)
        y, weights = self._problem.y, self._problem.weights
        if self._loss == "softmax" and y.ndim == 2:  # curvature grows with the sum of a row
            weights = y.sum(axis=1, dtype=float) * (1 if weights is None else weights)
        for at in np.ndindex(vectors.shape[:-1]):
            direction = self._at(vectors[at])._replace(offset=None)
            _, dw, db = self._curved(self._at(models[at])._replace(weights=weights), direction)
            products[at] = self._packed(direction, dw + self._l2 * direction.w, db)
        return products.reshape(np.shape(v))

    def hessian(self, theta: ArrayLike) -> Array:
        """The Hessian at `theta`, whose rows are its products with the unit vectors.

        Parameters
        ----------
        theta
            As in `fastreg.Objective`.
        """
        (models,) = self._read(theta=theta)
        matrices = np.empty((*models.shape, self.size), models.dtype)
        for at in np.ndindex(models.shape[:-1]):
            matrices[at] = self.hessp(models[at], np.eye(self.size, dtype=models.dtype))
        return matrices

    @public
    def residuals(self, theta: ArrayLike) -> Array:
        """The derivative of each sample's loss by its scores at `theta`, times its weight.

        Parameters
        ----------
        theta
            As in `fastreg.Objective`.
        """
        (models,) = self._read(theta=theta)
        shape = self._problem.X.shape[0], *self._problem.b.shape
        residuals = np.empty((*models.shape[:-1], *shape), models.dtype)
        for at in np.ndindex(models.shape[:-1]):
            problem = self._at(models[at])._replace(weights=self._weights)
            residuals[at] = finite(problem, self._residuals(problem)).reshape(shape)
        return residuals

    def unpack(self, theta: ArrayLike) -> tuple[Array, Any]:
        """The w and b of `theta`.

        Parameters
        ----------
        theta
            As in `fastreg.Objective`.
        """
        models = read_parameters(theta, "theta", self.size)
        return unpacked(models, self._problem.w.shape, self._has_intercept)

    def _read(self, **given: ArrayLike) -> list[Array]:
        """In the dtype of the arithmetic."""
        arrays = {name: read_parameters(each, name, self.size) for name, each in given.items()}
        refuse_non_finite(**arrays)
        is_float32 = all(each.dtype.type is np.float32 for each in arrays.values())
        dtype = self._problem.w.dtype if is_float32 else np.float64
        return [each.astype(dtype, order="C") for each in arrays.values()]

    def _at(self, theta: Array) -> Problem:
        w, b = self.unpack(theta)
        return self._problem._replace(w=w, b=np.asarray(b))

    def _packed(self, problem: Problem, dw: Array, db: Any) -> Array:
        lines = np.concatenate((dw, np.asarray(db)[..., None]), -1) if self._has_intercept else dw
        return finite(problem, lines).ravel()
