"""Words errors and warnings in the user's terms: their columns' labels, and their line of code.

The passes and solvers know a column only by its position. They raise a `ColumnError`, and the
function that was handed the frame fills in the label.
"""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from .axes import AxisLabels, column_labels

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def column_title(position: int, labels: AxisLabels | None = None) -> str:
    return f"column {labels[position] if labels else int(position)!r}"


def feature_titles(labels: AxisLabels | None, n_features: int) -> list[str]:
    """For tables and plots. pandas numbers the columns that have no labels."""
    if labels is None or labels == list(range(n_features)):
        return [f"x{j}" for j in range(n_features)]
    return list(map(str, labels))


class ColumnError(ValueError):
    """Its message holds `column_title(position)`, for a column of the argument so named."""

    def __init__(self, message: str, argument: str = "", position: int = 0) -> None:
        super().__init__(message)
        self.argument, self.position = argument, position

    def name_column(self, /, **arguments: Any) -> None:
        """Use the column's label, if its argument is among these and is a frame."""
        labels = column_labels(arguments.get(self.argument))
        if labels and self.position < len(labels):
            self.retitle(column_title(self.position, labels))

    def retitle(self, title: str) -> None:
        self.args = (str(self).replace(column_title(self.position), title, 1),)
        self.argument = ""  # so that no caller further out names it again


def naming_columns(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Name the column in any `ColumnError` about one of the function's arguments."""

    @functools.wraps(function)
    def named(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except ColumnError as error:
            error.name_column(**inspect.signature(function).bind(*args, **kwargs).arguments)
            raise

    return named


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into fastreg."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastreg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
