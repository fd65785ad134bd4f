"""From rows and settings to a fit, by the solver that the penalty calls for."""

import numpy as np

from fastreg.data.rows import Rows

from .blas import serial_blas
from .least_squares import fit_least_squares
from .logistic import fit_logistic
from .penalty import unit_terms
from .settings import Fit, Model, Settings


def fit_model(rows: Rows, n_classes: int, settings: Settings, start: Model | None = None) -> Fit:
    """Least squares if there are no classes."""
    n_outputs = n_classes if n_classes > 2 else 1
    with serial_blas(rows, n_outputs), np.errstate(over="ignore", invalid="ignore"):
        terms = unit_terms(rows, settings.penalty).times(float(settings.penalty.strength))
        assert terms.is_smooth
        if not n_classes:
            return fit_least_squares(rows, terms.l2, settings)
        fit = fit_logistic(rows, n_outputs, terms.l2, settings, start)
    if n_outputs > 1:
        fit.intercept[:] -= fit.intercept.mean()
    return fit
