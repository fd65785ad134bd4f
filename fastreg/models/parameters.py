"""Checks an estimator's parameters, by scikit-learn's rules but in a few microseconds."""

import functools
import inspect
from numbers import Integral, Real
from typing import Any

from .._sklearn import Interval, StrOptions, make_constraint, validate_parameters
from ..kernels._runtime import get_num_threads

MAX_ITER = 10_000

# Each applies to the estimators that have the parameter.
SHARED_CONSTRAINTS: dict[str, list[Any]] = {
    "fit_intercept": ["boolean"],
    "tol": [Interval(Real, 0, None, closed="left"), None],
    "n_jobs": [
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
        None,
    ],
    "verbose": ["verbose"],
    "l1_ratio": [Interval(Real, 0, 1, closed="both")],
    "standardize": ["boolean"],
    "positive": ["boolean"],
    "warm_start": ["boolean"],
    "random_state": ["random_state"],
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "handle_unknown": [StrOptions({"error", "ignore"})],
}


@functools.cache
def defaults_of(model_class: type) -> dict[str, Any]:
    parameters = inspect.signature(model_class).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


@functools.cache
def _rules_of(model_class: Any) -> list[tuple[str, Any, list[Any]]]:
    defaults = defaults_of(model_class)
    return [
        (name, defaults[name], [make_constraint(each) for each in constraints])
        for name, constraints in model_class._parameter_constraints.items()
        if name in defaults
    ]


def check_parameters(model: Any) -> None:
    """scikit-learn's own check takes as long as a small fit, so it only words the error."""
    for name, default, constraints in _rules_of(model.__class__):
        value = getattr(model, name)
        if value is not default and not any(each.is_satisfied_by(value) for each in constraints):
            validate_parameters(model)


def thread_count(n_jobs: int | None) -> int | None:
    """The kernels' `n_threads`. As in joblib, -1 is every core allowed and -2 all but one."""
    if n_jobs is None or n_jobs >= 0:
        return n_jobs
    return max(1, get_num_threads() + 1 + int(n_jobs))
