"""What a fit keeps of its training data, so that `summary` can tell other data from it.

A fit at its optimum needs little, since on other data it would not be at one. Any other fit that
`summary` would take pays for a pass: sums over the rows, which hold no row and depend on no order.
"""

from collections.abc import Callable
from typing import Any

from ..data.rows import Array, Rows
from ..data.training import Training
from ..problem.losses import loss_for
from ..problem.settings import Fit, Model, Regularisation, Settings


def is_penalised(penalty: Regularisation) -> bool:
    return bool(penalty.strength and (penalty.factors is None or penalty.factors.any()))


def mean_sums(rows: Rows, n_classes: int, model: Model) -> tuple[float, Array]:
    """The mean loss, and its gradient in coef."""
    sums = rows.sum("gradient", loss_for(n_classes).name, *model)
    return sums.loss / sums.weight, sums.for_coef / sums.weight


def record_of(fit: Fit, training: Training, settings: Settings) -> dict[str, Any]:
    rows = training.rows
    record: dict[str, Any] = {"total_weight": rows.given_weight}
    is_at_optimum = fit.converged and settings.tol is None
    if not (is_at_optimum or is_penalised(settings.penalty) or training.n_targets > 1):
        record["sums"] = mean_sums(rows, training.n_present, (fit.coef, fit.intercept))
    return record


def path_records(
    fit_at: Callable[[int], Fit], training: Training, settings: Settings, strengths: Array
) -> list[dict[str, Any]]:
    """`settings` are those at any strength above 0. Only unpenalised fits get a record."""
    unpenalised = settings._replace(penalty=Regularisation(0.0))
    return [
        {} if each else record_of(fit_at(k), training, unpenalised)
        for k, each in enumerate((strengths * is_penalised(settings.penalty)).tolist())
    ]
