"""What each coefficient stands for: a numeric column, or one level of a factor."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .axes import AxisLabels
from .levels import Levels, joined_levels, level_titles, lookalike, plain_level
from .messages import ColumnError, column_title, feature_titles
from .numeric import Array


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
        self._name_indexes: dict[int, dict[str, int]] = {}
        self._kinds: dict[int, dict[bool, Any]] = {}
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

    def of_other_type(self, position: int, value: Any) -> Any:
        """For an unknown value, a level which shows that the column's type has changed, or None."""
        if (level := lookalike(value, self.index(position))) is not None or value is None:
            return level
        if position not in self._kinds:
            levels = reversed(self.levels[position])
            self._kinds[position] = {type(it) is str: it for it in levels if it is not None}
        kinds, is_text = self._kinds[position], type(value) is str
        return None if is_text in kinds else kinds.get(not is_text)

    @property
    def names(self) -> list[str]:
        """Of the coefficients."""
        if self._names is None:
            names: list[str] = []
            for j, title in enumerate(self.titles):
                if j in self.levels:
                    names += [f"{title}[{each}]" for each in level_titles(self.levels[j])]
                else:
                    names.append(title)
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
        found = list(self._spans.get(key, ()))
        for j in self.levels:
            number = None
            if isinstance(key, tuple) and len(key) == 2 and key[0] == self.label(j):
                number = self.index(j).get(plain_level(key[1]))
            elif isinstance(key, str) and key.startswith(f"{self.titles[j]}["):
                number = self._named(j).get(key)
            if number is not None:
                found.append(slice(self.starts[j] + number, self.starts[j] + number + 1))
        return found

    def _named(self, position: int) -> dict[str, int]:
        if position not in self._name_indexes:
            names = self.names[self.span(position)]
            self._name_indexes[position] = dict(zip(names, itertools.count()))
        return self._name_indexes[position]

    def joined(self, other: "Terms") -> "Terms":
        """For the rows of both, which have the same factors."""
        levels = {j: joined_levels(ours, other.levels[j]) for j, ours in self.levels.items()}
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
