"""A factor's levels: their values, order and titles.

Levels are plain values, so they are the same whichever library held them, and they pickle without
it. None is the level of the rows that have no value.
"""

import contextlib
import datetime
import decimal
import math
import numbers
from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from .axes import PLAIN_TYPES, plain_labels
from .labels import is_missing_label

Levels = list[Any]

MISSING_TITLE = "<NA>"
CONSTANTS = {MISSING_TITLE: None, "True": True, "False": False}
TIMES = np.datetime64 | np.timedelta64 | datetime.datetime | datetime.timedelta


def plain_levels(values: list[Any]) -> Levels:
    return values if PLAIN_TYPES.issuperset(map(type, values)) else [*map(plain_level, values)]


def plain_level(value: Any) -> Any:
    """As for `plain_labels`. Also a number of any class is its value, so 1.0 is 1."""
    if type(value) in PLAIN_TYPES:
        return value
    if is_missing_label(value):
        return None
    if type(value) is float:
        return int(value) if value.is_integer() else value
    if isinstance(value, str):  # an enumeration would be spelled by its name
        return str.__str__(value)
    if isinstance(value, TIMES):
        return time_level(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        return _number_level(value)
    if isinstance(value, bytes):
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    return plain_labels([value])[0]


def _number_level(value: Any) -> Any:
    if value not in (math.inf, -math.inf) and int(value) == value:
        return int(value)
    number = float(value)
    if isinstance(value, decimal.Decimal) and decimal.Decimal(repr(number)) != value:
        return f"{value:f}".rstrip("0")  # a float could stand for several such
    return number


def time_level(value: Any, nanoseconds: int = 0) -> str:
    """An instant is the same in any time zone. Python's own classes stop at microseconds."""
    if isinstance(value, np.generic):
        nanoseconds = int(value.view(np.int64)) % 1000 if value.dtype.name[-4:] == "[ns]" else 0
    elif isinstance(value, datetime.timedelta):
        nanoseconds = getattr(value, "nanoseconds", nanoseconds)
    else:
        if getattr(value, "nanosecond", 0):
            value, nanoseconds = value.replace(nanosecond=0), value.nanosecond
        if value.tzinfo is not None:
            value = value.astimezone(datetime.UTC)
    return f"{plain_labels([value])[0]}{f' + {nanoseconds} ns' if nanoseconds else ''}"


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


def joined_levels(first: Levels, second: Levels) -> Levels:
    """Of two parts of a column. The order is kept if both have it, and is otherwise sorted."""
    ours, theirs = (each[:-1] if each[-1:] == [None] else each for each in (first, second))
    return ordered_levels(first + second, ours == theirs or not (ours and theirs))


def level_titles(levels: Levels) -> list[str]:
    """Text is quoted where it would have the title of another level, as "7" beside 7."""
    titles = [MISSING_TITLE if level is None else str(level) for level in levels]
    taken = {title for title, level in zip(titles, levels, strict=True) if type(level) is not str}
    if not taken:
        return titles
    return [
        repr(level) if type(level) is str and level in taken else title
        for title, level in zip(titles, levels, strict=True)
    ]


def lookalike(value: Any, levels: Container[Any]) -> Any:
    """The level that an unknown value was before its column's type changed, or None."""
    forms: list[Any] = [str(value)]
    if type(value) is float:  # 0.1 is another number in each precision
        with np.errstate(over="ignore", under="ignore"):
            single = np.float32(value)
        forms.append(float(str(single)) if float(single) == value else float(single))
    elif type(value) is str and value.lstrip("-")[:1].isdigit():
        for read in (int, float, datetime.datetime.fromisoformat):
            with contextlib.suppress(ValueError, OverflowError):
                forms.append(plain_level(read(value)))
    elif type(value) is str and value in CONSTANTS:
        forms.append(CONSTANTS[value])
    return next((form for form in forms if value is not None and form in levels), None)
