"""What the weights stand for, and so what counts as one observation."""

from typing import Any, NamedTuple

import numpy as np

from ..data.rows import Rows, add_each
from ..data.samples import Samples
from .null_model import without_features

MEANINGS = {
    "frequency": "a weight of 3 stands for 3 identical observations",
    "precision": "a row is a mean of that many values, or has a variance of 1 / weight (R's lm)",
    "sampling": "a row was drawn with a probability of 1 / weight, as in a survey (R's svyglm)",
}
CHOICES = "".join(f'\n  weight_type="{name}": {meaning}' for name, meaning in MEANINGS.items())


class Weighting(NamedTuple):
    n_samples: float
    weighs_rows: bool = False  # an observation is a row, and not a unit of weight
    is_sampling: bool = False
    log_weights: float = 0.0  # summed over the observations


def check_weight_type(weight_type: Any) -> None:
    if not (weight_type is None or (isinstance(weight_type, str) and weight_type in MEANINGS)):
        raise ValueError(f"weight_type must be one of these, got {weight_type!r}:{CHOICES}")


def weighting_of(rows: Rows, weight_type: str | None, has_weights: bool) -> Weighting:
    total, is_sampling = rows.given_weight, weight_type == "sampling"
    if weight_type == "frequency" or not has_weights:
        return Weighting(total, is_sampling=is_sampling)
    n_rows, n_ones, log_weights = without_features(rows).reduce(_tally, add_each, 2)
    if weight_type is None and n_ones < n_rows:
        raise ValueError(
            "Standard errors depend on what sample_weight stands for, so summary needs one of:"
            + CHOICES
        )
    return Weighting(float(n_rows), True, is_sampling, log_weights)


def _tally(block: Samples) -> tuple[int, int, float]:
    weight = np.asarray(block.weight, np.float64) * block.weight_unit
    return block.n_samples, int(np.count_nonzero(weight == 1)), float(np.log(weight).sum())
