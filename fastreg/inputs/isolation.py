"""Keeps Ctrl-C from leaving a temporary setting in force.

`np.errstate`, `warnings.catch_warnings` and scikit-learn's `config_context` set and restore in
Python code, so an interrupt can land between the two.
"""

import functools
import sys
import warnings
from collections.abc import Callable
from contextvars import copy_context
from typing import ParamSpec, TypeVar

import numpy as np

from .locking import locked

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def ignoring_float_errors(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """`np.errstate`, for code that no `isolated` call surrounds. NumPy keeps its settings in the
    context, so the caller's are never touched."""
    quiet = np.errstate(all="ignore")(function)

    @functools.wraps(function)
    def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return copy_context().run(quiet, *args, **kwargs)

    return run


def isolated(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a public call, within which fastreg and its libraries may use any of the three."""

    @functools.wraps(function)
    def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        sklearn = sys.modules["sklearn"]
        config = sklearn.get_config()
        filters = locked(getattr, warnings, "filters")  # not the copy of another thread's check
        try:
            return copy_context().run(function, *args, **kwargs)
        except KeyboardInterrupt:
            sklearn.set_config(**config)
            locked(setattr, warnings, "filters", filters)
            raise

    return run
