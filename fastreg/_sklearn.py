"""All that fastreg takes from scikit-learn's private names, or from only some of its versions."""

from typing import Any

from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils import metadata_routing
from sklearn.utils._param_validation import Interval, Options, StrOptions, make_constraint

__all__ = [
    "REQUESTS_KEY",
    "AutoRequestMixin",
    "Interval",
    "Options",
    "StrOptions",
    "make_constraint",
    "safe_indexing",
    "validate_parameters",
]

REQUESTS_KEY = "_metadata_request"  # the attribute that `set_fit_request` and its kin leave


class _NoAutoRequests:
    """Before 1.10, scikit-learn's estimators get `sample_weight` only if they are set to ask."""


AutoRequestMixin: Any = getattr(metadata_routing, "AutoRequestMixin", _NoAutoRequests)


def validate_parameters(model: Any) -> None:
    """Raise scikit-learn's error for a parameter that breaks `_parameter_constraints`."""
    model._validate_params()
