"""Fused CPU kernels and scikit-learn estimators for logistic, softmax and linear regression."""

import importlib
from typing import TYPE_CHECKING, Any

from ._version import __version__ as __version__
from .descent import gradient_descent
from .kernels._activations import log_sigmoid, log_softmax, sigmoid, softmax
from .kernels._info import info
from .kernels._losses import (
    logistic_loss_grad,
    logistic_proba,
    softmax_loss_grad,
    softmax_proba,
    squared_loss_grad,
)
from .objective import Objective
from .result import LossGrad

if TYPE_CHECKING:
    from . import reference
    from .inference.prediction import Prediction
    from .inference.summarise import summary
    from .inference.table import Summary
    from .inference.wald import NullTest
    from .models.elastic_net import ElasticNet, Lasso
    from .models.least_squares import LinearRegression, Ridge
    from .models.logistic import LogisticRegression
    from .models.reporting import SeparationWarning
    from .models.selection.elastic_net_cv import ElasticNetCV
    from .models.selection.lasso_cv import LassoCV
    from .models.selection.logistic_cv import LogisticRegressionCV
    from .models.selection.path import RegularizationPath, regularization_path
    from .models.selection.path_display import CoefficientPathDisplay
    from .models.selection.ridge_cv import RidgeCV
    from .models.selection.score_display import CrossValidationDisplay

__all__ = [
    "CoefficientPathDisplay",
    "CrossValidationDisplay",
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "LossGrad",
    "NullTest",
    "Objective",
    "Prediction",
    "RegularizationPath",
    "Ridge",
    "RidgeCV",
    "SeparationWarning",
    "Summary",
    "gradient_descent",
    "info",
    "log_sigmoid",
    "log_softmax",
    "logistic_loss_grad",
    "logistic_proba",
    "reference",
    "regularization_path",
    "sigmoid",
    "softmax",
    "softmax_loss_grad",
    "softmax_proba",
    "squared_loss_grad",
    "summary",
]

# These need scikit-learn, which takes about a second to import.
_LAZY_MODULE_OF = {
    "CoefficientPathDisplay": ".models.selection.path_display",
    "CrossValidationDisplay": ".models.selection.score_display",
    "ElasticNet": ".models.elastic_net",
    "ElasticNetCV": ".models.selection.elastic_net_cv",
    "Lasso": ".models.elastic_net",
    "LassoCV": ".models.selection.lasso_cv",
    "LinearRegression": ".models.least_squares",
    "LogisticRegression": ".models.logistic",
    "LogisticRegressionCV": ".models.selection.logistic_cv",
    "NullTest": ".inference.wald",
    "Prediction": ".inference.prediction",
    "RegularizationPath": ".models.selection.path",
    "Ridge": ".models.least_squares",
    "RidgeCV": ".models.selection.ridge_cv",
    "SeparationWarning": ".models.reporting",
    "Summary": ".inference.table",
    "regularization_path": ".models.selection.path",
    "summary": ".inference.summarise",
}


def __getattr__(name: str) -> Any:
    if name in ("reference", "torch"):
        return importlib.import_module(f".{name}", __name__)
    if name in _LAZY_MODULE_OF:
        globals()[name] = getattr(importlib.import_module(_LAZY_MODULE_OF[name], __name__), name)
        return globals()[name]
    raise AttributeError(f"module 'fastreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
