"""The saturated model, which gives each row its own shares. Deviances are measured from it."""

from functools import partial
from typing import NamedTuple

from scipy.special import entr, gammaln

from ..data.rows import Rows, add_each
from ..data.samples import Samples
from ..inputs.shares import class_shares
from .null_model import without_features

# A loss within this share of the least one differs from it by rounding alone.
ROUNDING = 1e-14


class Saturated(NamedTuple):
    loss: float  # the labels' entropy, in the unit of the rows' weights
    log_orders: float  # the summed logarithms of the multinomial coefficients

    def excess(self, loss: float) -> float:
        return 0.0 if loss - self.loss < ROUNDING * self.loss else loss - self.loss


HARD = Saturated(0.0, 0.0)


def saturated_model(rows: Rows, n_classes: int, weight_type: str | None) -> Saturated:
    """For soft labels. Precision weights are trials, whose outcomes could come in any order."""
    of_block = partial(_sums, n_classes, weight_type == "precision")
    return Saturated(*without_features(rows).reduce(of_block, add_each, 3 * n_classes))


def _sums(n_classes: int, has_trials: bool, block: Samples) -> tuple[float, float]:
    shares, log_orders = class_shares(block.y, n_classes), 0.0
    weight = block.full_weights()
    if has_trials:
        trials = weight * block.weight_unit
        log_orders = (gammaln(trials + 1) - gammaln(trials[:, None] * shares + 1).sum(axis=1)).sum()
    return float(weight @ entr(shares).sum(axis=1)), float(log_orders)
