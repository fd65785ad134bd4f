"""Newton's steps from a logistic or softmax fit to its maximum likelihood, and the Hessian there.

The steps end when one barely changes any score, as the Hessian then cannot change either. Under
separation they drive the separated rows' probabilities to 0 and 1, which leaves the model of the
other rows: what those rows identify is finite, and the rest is not.
"""

from typing import NamedTuple

import numpy as np

from ..data.centred import Centred
from ..data.rows import Array, Rows
from ..data.samples import Samples
from ..problem.layout import centred, curved_grams, loss_and_gradient, moved, uncentred
from ..problem.losses import loss_for
from ..problem.settings import Model, Regularisation, Settings, score_cells
from ..solvers.factor import GRAM_ERROR, pivoted
from ..solvers.fit import fit_model
from ..solvers.whitened import TOLERATED_ERROR, Whitened, is_cheap, roots_of
from .information import Information, collinear_parameters, information_from
from .optimum import Optimum
from .saturation import (
    IMPOSSIBLE,
    LOST,
    curved_factor,
    flat_parameters,
    free_hessian,
    unbounded_parameters,
    unsaturated,
)

# The largest change of a score that the last step may make: twice what standard errors can be off.
CHEAP_CHANGE, TOLERATED_CHANGE = 1e-9, 2e-5
# A step with a smaller change is sure to descend. One along an exponential tail changes about 1.
SAFE_CHANGE = 0.5
# A smaller change that has stopped shrinking is rounding error.
ROUNDED_CHANGE = 1e-3
# In rows' worth of loss: below it, a step with a large change is in a tail, where it is stretched.
TAIL_DECREMENT, TAIL_STRETCH = 1e-2, 16.0
# Below this, a step that saturated rows cut short has nothing left to gain.
JAMMED_DECREMENT = 1e-10
# A column whose spread is about this share of its mean may be a constant, rounded.
ROUNDED_SPREAD = 1e-9
# A Hessian with a smaller pivot is summed again, in whitened coordinates.
PLAIN_PIVOT = GRAM_ERROR[np.float64] / TOLERATED_ERROR
PLAIN_STEPS, MAX_STEPS, MAX_HALVINGS = 6, 200, 40


class Step(NamedTuple):
    loss: float
    information: Information
    direction: Array  # centred, with a row for each output
    decrement: float
    change: float


class Likelihood:
    def __init__(self, rows: Rows, fit_intercept: bool, free: Array) -> None:
        """`free` lists the outputs whose parameters move: all but softmax's reference class."""
        self.rows, self.fit_intercept, self.free = rows, fit_intercept, free
        self.n_classes = len(free) + 1
        self.loss = loss_for(self.n_classes).name
        self.row_weight = rows.total_weight / rows.n_samples
        self.last_change = CHEAP_CHANGE if is_cheap(rows, len(free) ** 2) else TOLERATED_CHANGE
        self.data = Centred(rows, fit_intercept, rows_saturate=True).in_float64()

    def maximise(self, model: Model) -> Optimum:
        first_loss, gradient = self._gradient(self.data, model)
        loss, may_refit = first_loss, True
        for _ in range(PLAIN_STEPS):
            step = self._plain_step(model, loss, gradient)
            if step and step.change <= self.last_change:
                none = np.zeros((len(self.free), gradient.shape[1]), bool)
                return self._optimum(model, step, first_loss, none.size, none, none)
            if step and step.change < SAFE_CHANGE:
                model = moved(model, step.direction, self.data.centre)
            elif may_refit and not (step and self._is_in_tail(step)):
                # The solver's steps are cheaper and start from anywhere, but it gives up in a tail.
                settings = Settings(Regularisation(0.0), self.fit_intercept)
                fit = fit_model(self.rows, loss_for(self.n_classes), settings, model)
                model, may_refit = (fit.coef, fit.intercept), False
            else:
                break
            loss, gradient = self._gradient(self.data, model)
        return self._maximise_with_care(model, loss, first_loss)

    def _gradient(self, data: Centred, model: Model) -> tuple[float, Array]:
        return loss_and_gradient(data, self.loss, centred(model, data))

    def _plain_step(self, model: Model, loss: float, gradient: Array) -> Step | None:
        """From one pass for the Hessian; None unless that is well conditioned."""
        if loss == np.inf:
            return None
        data = self.data
        hessian = free_hessian(curved_grams(data, self.loss, centred(model, data)), self.free)
        squares = hessian.diagonal().reshape(len(self.free), -1).copy()
        if self.fit_intercept:
            squares[:, :-1] += squares[:, -1:] * (ROUNDED_SPREAD * data.centre) ** 2
        if not squares.min() > 1e-290:
            return None
        factor = pivoted(hessian, PLAIN_PIVOT, np.sqrt(squares).ravel())
        if factor.rank < len(hessian):
            return None
        coordinates, root = roots_of(factor)
        return self._step(Information(data, root, coordinates, factor.error, False), loss, gradient)

    def _step(self, information: Information, loss: float, gradient: Array) -> Step:
        slope = gradient[self.free].ravel() @ information.root
        direction = np.zeros(gradient.shape)
        direction[self.free] = -(information.root @ slope).reshape(len(self.free), -1)
        model = uncentred(direction, information.data.centre)

        def largest_change(block: Samples) -> float:
            return float(np.abs(block.predict(*model, "scores", with_offset=False)).max())

        change = information.data.samples.reduce(largest_change, max, score_cells(model))
        return Step(loss, information, direction, float(slope @ slope) / 2, change)

    def _is_in_tail(self, step: Step) -> bool:
        return step.change > SAFE_CHANGE and step.decrement < TAIL_DECREMENT * self.row_weight

    def _optimum(
        self,
        model: Model,
        step: Step,
        first_loss: float,
        rank: int,
        is_collinear: Array,
        is_separated: Array,
    ) -> Optimum:
        model = moved(model, step.direction, step.information.data.centre)
        loss = max(step.loss - step.decrement, 0.0)
        if is_separated.any() and loss < IMPOSSIBLE * self.row_weight:  # every row is separated
            loss = 0.0
        return Optimum(
            model, loss, first_loss - loss, step.information, rank, is_collinear, is_separated
        )

    def _maximise_with_care(self, model: Model, loss: float, first_loss: float) -> Optimum:
        """For collinear, ill-conditioned or separated data: in whitened coordinates, on the rows
        that still have a say."""
        start, whole, n_free, last_change = model, Whitened(self.data), len(self.free), np.inf
        for _ in range(MAX_STEPS):
            whitened = unsaturated(whole, model, LOST) or whole
            data = whitened.data
            parameters = centred(model, data)
            factor = curved_factor(whitened, data.samples, self.loss, parameters, self.free)
            information = information_from(whitened, factor, n_free)
            step = self._step(information, loss, self._gradient(data, model)[1])
            if step.change <= self.last_change or last_change / 2 < step.change < ROUNDED_CHANGE:
                break
            model, loss, length = self._search(model, step)
            if length < 1 and step.decrement < JAMMED_DECREMENT * self.row_weight:
                step = step._replace(loss=loss, direction=0 * step.direction, decrement=0)
                break
            last_change = step.change
        else:
            raise RuntimeError(
                f"The likelihood's maximum was not reached in {MAX_STEPS} Newton steps; "
                "look for extreme values in X or the offset"
            )
        is_separated, n_bounded = unbounded_parameters(whole, model, self.free)
        if factor.rank < n_bounded:  # so nearly separated that the Hessian cannot tell
            is_separated |= flat_parameters(whitened, factor, n_free)
        flags = np.tile(collinear_parameters(whole), (n_free, 1)), is_separated
        optimum = self._optimum(model, step, first_loss, n_free * whole.factor.rank, *flags)
        # The steps leave collinear columns alone, which would not keep the least norm.
        change = centred(optimum.model, self.data) - centred(start, self.data)
        change = whole.factor.with_least_norm(change, self.rows.n_features)
        return optimum._replace(model=moved(start, change, self.data.centre))

    def _search(self, model: Model, step: Step) -> tuple[Model, float, float]:
        """Halve the step until the loss of all rows does not rise; also return its length."""
        length = TAIL_STRETCH if self._is_in_tail(step) else 1.0
        for _ in range(MAX_HALVINGS):
            trial = moved(model, length * step.direction, step.information.data.centre)
            loss = self._gradient(self.data, trial)[0]
            rounding = step.information.error if length * step.change < SAFE_CHANGE else 1e-14
            if loss <= step.loss * (1 + rounding):
                return trial, loss, length
            length /= 2
        return model, step.loss, 0.0
