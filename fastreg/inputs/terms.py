"""What each coefficient stands for: a numeric column, or one level of a factor.

Levels are plain values, so they are the same whichever library held them, and they pickle without
it. None is the level of the rows that have no value.
"""

import contextlib
import datetime
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .axes import PLAIN_TYPES, AxisLabels, plain_labels
from .labels import is_missing_label
from .messages import ColumnError, column_title, feature_titles
from .numeric import Array

Levels = list[Any]

MISSING_TITLE = "<NA>"


def plain_levels(values: list[Any]) -> Levels:
    return values if PLAIN_TYPES.issuperset(map(type, values)) else [*map(plain_level, values)]


def plain_level(value: Any) -> Any:
    """As for `plain_labels`. Also 1.0 is 1, and an instant is the same in any time zone."""
    if type(value) in PLAIN_TYPES:
        return value
    if is_missing_label(value):
        return None
    if isinstance(value, str):  # an enumeration would be spelled by its name
        return str.__str__(value)
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC)
    (value,) = plain_labels([value])
    return int(value) if type(value) is float and value.is_integer() else value


def ordered_levels(values: Iterable[Any], is_declared: bool) -> Levels:
    """Each once, and None last. Unless their order `is_declared`, they are sorted."""
    distinct = dict.fromkeys(values)
    missing = [distinct.pop(None)] if None in distinct else []
    if is_declared:
        return [*distinct, *missing]
    try:
        return sorted(distinct) + missing
    except TypeError:
        return sorted(distinct, key=_numbers_first) + missing


def _numbers_first(level: Any) -> tuple[bool, Any, str]:
    is_number = isinstance(level, int | float)
    return not is_number, level if is_number else str(level), type(level).__name__


def _joined_levels(first: Levels, second: Levels) -> Levels:
    """Of two parts of a column. The order is kept if both have it, and is otherwise sorted."""
    ours, theirs = (each[:-1] if each[-1:] == [None] else each for each in (first, second))
    return ordered_levels(first + second, ours == theirs or not (ours and theirs))


class Terms:
    """The columns of X, and by position the `levels` of those that are factors. Each level has a
    coefficient, in its factor's place. It never changes."""

    def __init__(
        self, columns: AxisLabels | None, n_columns: int, levels: dict[int, Levels]
    ) -> None:
        self.columns, self.n_columns, self.levels = columns, n_columns, levels
        widths = (len(levels[j]) if j in levels else 1 for j in range(n_columns))
        self.starts = [0, *itertools.accumulate(widths)]
        self.n_coefs, self.titles = self.starts[-1], feature_titles(columns, n_columns)
        # Made on first use, as a factor may have millions of levels.
        self._names: list[str] | None = None
        self._name_array: Array | None = None
        self._categories: dict[Any, Array] | None = None
        self._indexes: dict[int, dict[Any, int]] = {}
        self._spans: dict[Any, list[slice]] | None = None

    def state(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"columns": self.columns, "n_columns": self.n_columns, "levels": self.levels}

    def __reduce__(self) -> tuple[Any, ...]:
        return Terms, tuple(self.state().values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Terms) and self.state() == other.state()

    def span(self, position: int) -> slice:
        """That column's coefficients."""
        return slice(self.starts[position], self.starts[position + 1])

    def index(self, position: int) -> dict[Any, int]:
        """The number of each of that factor's levels."""
        if position not in self._indexes:
            self._indexes[position] = dict(zip(self.levels[position], itertools.count()))
        return self._indexes[position]

    @property
    def names(self) -> list[str]:
        """Of the coefficients."""
        if self._names is None:
            names: list[str] = []
            for j, title in enumerate(self.titles):
                shown = (MISSING_TITLE if it is None else it for it in self.levels.get(j, ()))
                names += [f"{title}[{each}]" for each in shown] if j in self.levels else [title]
            self._names = names
        return self._names

    def label(self, position: int) -> Any:
        """A frame's label, and an array's position."""
        return position if self.columns is None else self.columns[position]

    @property
    def categories(self) -> dict[Any, Array]:
        if self._categories is None:
            self._categories = {self.label(j): _as_array(it) for j, it in self.levels.items()}
        return self._categories

    @property
    def name_array(self) -> Array:
        if self._name_array is None:
            self._name_array = np.array(self.names, object)
        return self._name_array

    def expanded(self, by_column: Array) -> Array:
        """Along the last axis, with a factor's value for each of its levels."""
        return by_column.repeat(np.diff(self.starts), axis=-1)

    def indicators(self) -> Array:
        """Whether each coefficient is that of a level."""
        return self.expanded(np.isin(np.arange(self.n_columns), list(self.levels)))

    def find(self, key: Any) -> list[slice]:
        """All that a key may mean: a column's label, a level's name, or (label, level)."""
        if self._spans is None:
            spans: dict[Any, list[slice]] = {}
            for j in range(self.n_columns):
                spans.setdefault(self.label(j), []).append(self.span(j))
            self._spans = spans
        found, titles = list(self._spans.get(key, ())), self.titles
        for j in self.levels:
            numbers: list[int | None] = []
            if isinstance(key, tuple) and len(key) == 2 and key[0] == self.label(j):
                numbers = [self.index(j).get(plain_level(key[1]))]
            elif isinstance(key, str) and key.startswith(f"{titles[j]}[") and key.endswith("]"):
                numbers = [*map(self.index(j).get, spelled_as(key[len(titles[j]) + 1 : -1]))]
            starts = {self.starts[j] + k for k in numbers if k is not None}
            found += [slice(start, start + 1) for start in starts]
        return found

    def joined(self, other: "Terms") -> "Terms":
        """For the rows of both, which have the same factors."""
        levels = {j: _joined_levels(ours, other.levels[j]) for j, ours in self.levels.items()}
        return Terms(self.columns, self.n_columns, levels)

    def carried_over(self, coef: Array, earlier: "Terms") -> Array:
        """`coef` of a fit with the same columns and other levels. A new level has 0."""
        places = []
        for j, start in enumerate(earlier.starts[:-1]):
            numbers = map(earlier.index(j).get, self.levels[j]) if j in self.levels else [0]
            places += [-1 if k is None else start + k for k in numbers]
        return np.where(np.less(places, 0), 0.0, coef[..., places])

    def name_column(self, error: ColumnError) -> None:
        """For an error that has a position among the coefficients."""
        if error.argument == "X":
            position = int(np.searchsorted(self.starts, error.position, "right")) - 1
            error.retitle(column_title(position, self.columns))


def spelled_as(text: str) -> list[Any]:
    """The levels that have this for a title."""
    constants = {MISSING_TITLE: None, "True": True, "False": False}
    levels: list[Any] = [text, *([constants[text]] if text in constants else [])]
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            if str(number := kind(text)) == text:
                levels.append(number)
    return levels


def _as_array(levels: Levels) -> Array:
    """Text stays objects, since one long level would widen all the others."""
    kinds = set(map(type, levels))
    is_numeric = kinds in ({bool}, {float}, {int, float}, {int})
    if is_numeric and (numbers := np.array(levels)).tolist() == levels:
        return numbers
    return np.fromiter(levels, object, len(levels))


@contextlib.contextmanager
def _naming(terms: Terms) -> Iterator[None]:
    try:
        yield
    except ColumnError as error:
        terms.name_column(error)
        raise


def naming_terms(terms: Terms | None) -> contextlib.AbstractContextManager[None]:
    """Within it, errors name the column of X, although passes count each level as a column."""
    return _NO_NAMING if terms is None else _naming(terms)


_NO_NAMING = contextlib.nullcontext()
