"""An estimator's X as its design matrix, in which each level of a factor has a column.

A fit learns the levels. Later X is matched to them by value, whatever its own codes are.
"""

import datetime
from typing import Any, NamedTuple

import numpy as np

from ._compressed import Csr, is_sparse
from .axes import PLAIN_TYPES, AxisLabels, check_column_order
from .categories import Coded, NoLevelsError, code_column, is_categorical
from .cells import Cells, check_not_series, column_dtypes, dtype_of
from .choosing import factor_positions, is_listed
from .factored import NO_LEVEL, REFUSED, Factor, Factored
from .features import read_features
from .frames import known_frame, side_by_side
from .labels import recode
from .levels import ordered_levels, plain_level
from .libraries import frame_library
from .numeric import ENCODE, REAL_TYPES, Array, NotNumericError
from .terms import Terms

# Up to this many rows, looking up each cell is quicker than asking a library for each column.
FEW_ROWS = 8
NUMBER_TYPES = REAL_TYPES | {float, int, bool}
ROUNDED_TYPES = {datetime.datetime, datetime.timedelta}  # a row of Polars drops their nanoseconds
FITTED_COLUMNS = "the columns that the model was fitted on"
MAKE_A_FACTOR = "to fit it as a factor, make it a categorical or name it in categorical_features"
ALLOW_FACTORS = "to fit it as a factor, give categorical_features a value other than None"
NOT_A_FACTOR = "it was no factor in the fit, so pass the values that it had there"


class UnknownLevelError(ValueError):
    """A factor holds a value that it did not have in the fit."""


class Design(NamedTuple):
    """`read_features`' results, and the terms if any is a factor."""

    operand: Any
    names: list[str] | None
    columns: AxisLabels | None
    terms: Terms | None = None


def learn_design(X: Any, categorical_features: Any, model: object = None) -> Design:
    dtypes = []
    if library := frame_library(X.__class__):
        X, library = known_frame(X, library)
        dtypes = column_dtypes(X, library)
    elif is_listed(categorical_features) and is_sparse(X):
        categorical_features = factor_positions(categorical_features, None, X.shape[-1], []) or None
    try:
        if is_listed(categorical_features) or any(map(is_categorical, dtypes)):
            cells = Cells(X, model)
            positions = factor_positions(categorical_features, cells.labels, cells.shape[1], dtypes)
            if positions:
                return _learn_factors(cells, positions)
        return Design(*read_features(X, model))
    except NotNumericError as error:
        check_not_series(X)
        _advise(error, ALLOW_FACTORS if categorical_features is None else MAKE_A_FACTOR)
        raise


def _advise(error: NotNumericError, remedy: str) -> None:
    """The advice to encode a column is for the kernels."""
    error.args = (str(error).replace(ENCODE, remedy),)


def _learn_factors(cells: Cells, positions: list[int]) -> Design:
    columns, levels, factors = cells.columns(), {}, []
    numeric = cells.numbers_beside(positions)
    for j in positions:
        coded = _coded(cells, columns[j], j, False)
        levels[j] = ordered_levels(coded.values, coded.is_declared)
        numbers: Any = np.arange(len(levels[j]))
        if levels[j] != coded.values:
            index = dict(zip(levels[j], range(len(levels[j])), strict=True))
            numbers = [*map(index.__getitem__, coded.values)]
        factors.append(_compacted(_factor(coded, numbers, len(levels[j])), coded.is_view))
    operand = Factored(numeric, factors, positions)
    return Design(operand, cells.names, cells.labels, Terms(cells.labels, len(columns), levels))


def _coded(cells: Cells, column: Any, position: int, in_use_only: bool) -> Coded:
    try:
        return code_column(column, in_use_only)
    except NoLevelsError as error:
        raise NotNumericError(
            f"Column {cells.label(position)!r} of X cannot be a factor ({error}); "
            "levels must be single values, such as text, numbers or dates"
        ) from error


def _factor(coded: Coded, numbers: Any, n_levels: int) -> Factor:
    """`numbers` has the level of each of the values."""
    table = np.array(numbers, np.int32)
    if coded.places is not None:
        table = np.full(coded.places.max(initial=0) + 1, REFUSED, np.int32)
        table[coded.places] = numbers
    is_plain = len(table) == n_levels and np.array_equal(table, np.arange(n_levels))
    return Factor(coded.codes, n_levels, None if is_plain else table, coded.first_code)


def _compacted(factor: Factor, is_view: bool) -> Factor:
    """For many passes, codes that are a copy anyway become the levels, in the fewest bytes."""
    codes, n_levels, table, first_code = factor
    if is_view:
        return factor
    if first_code:  # it is -1, for missing values; without a sign, the sum cannot overflow
        codes = codes.view(f"u{codes.itemsize}") + 1
    if table is None:
        return Factor(codes.astype(np.min_scalar_type(n_levels - 1), copy=False), n_levels)
    return Factor(recode(codes, table.clip(0)), n_levels)


def read_design(X: Any, terms: Terms, ignore_unknown: bool = False) -> Any:
    """The operand for X, which must have the columns of `terms`."""
    return design_like(X, terms, ignore_unknown, few_rows=FEW_ROWS).operand


def design_like(X: Any, terms: Terms, ignore_unknown: bool = False, few_rows: int = 0) -> Design:
    if not terms.levels:
        design = Design(*read_numeric(X))
        check_columns(X, design.operand.shape[1], design.names, terms)
        return design
    cells = Cells(X)
    check_columns(X, cells.shape[1], cells.names, terms)
    operand = match_terms(cells, terms, ignore_unknown, few_rows=few_rows)
    return Design(operand, cells.names, cells.labels, terms)


def check_columns(X: Any, n_columns: int, names: list[str] | None, terms: Terms) -> None:
    if n_columns != terms.n_columns:
        raise ValueError(f"X has {n_columns} columns, but the model has {terms.n_columns}")
    if names and terms.columns and isinstance(terms.columns[0], str):
        for given, fitted in zip(names, terms.columns, strict=True):
            if given != fitted:
                raise ValueError(f"X has the column {given!r} where the model has {fitted!r}")
    check_column_order(X, terms.columns, "X", FITTED_COLUMNS)


def match_terms(cells: Cells, terms: Terms, ignore_unknown: bool, few_rows: int = FEW_ROWS) -> Any:
    """The operand, for as many columns as `terms` has, of which some are factors."""
    if cells.shape[0] <= few_rows and (operand := _cell_by_cell(cells, terms, ignore_unknown)):
        return operand
    numeric, factors = [], []
    for j, column in enumerate(cells.columns()):
        if j in terms.levels:
            factors.append(_matched(_coded(cells, column, j, True), terms, j, ignore_unknown))
        else:
            numeric.append(_numeric_column(cells, column, j))
    return Factored(side_by_side(numeric, cells.shape[0]), factors, list(terms.levels))


def _cell_by_cell(cells: Cells, terms: Terms, ignore_unknown: bool) -> Csr | None:
    """None for anything unusual, which is left to the columns' readers."""
    values, columns, levels = [], [], terms.levels
    try:
        for row in cells.rows():
            places = terms.starts[:-1]
            for j, value in enumerate(row):
                if j not in levels:
                    if type(value) not in NUMBER_TYPES:
                        return None
                    values.append(value)
                    continue
                if (kind := type(value)) in ROUNDED_TYPES:
                    return None
                level = value if kind in PLAIN_TYPES else plain_level(value)
                if (number := terms.index(j).get(level)) is not None:
                    places[j] += number
                elif not (
                    ignore_unknown
                    and (kind in PLAIN_TYPES or kind in NUMBER_TYPES)
                    and terms.of_other_type(j, level) is None
                ):
                    return None
                values.append(number is not None)
            columns += places
        stored = np.array(values, np.float64), np.array(columns, np.int32)
    except (TypeError, ValueError, OverflowError):
        return None
    indptr = np.arange(0, len(values) + 1, terms.n_columns, dtype=np.int32)
    return Csr(*stored, indptr, (cells.shape[0], terms.n_coefs))


def _matched(coded: Coded, terms: Terms, position: int, ignore_unknown: bool) -> Factor:
    index = terms.index(position)
    numbers = [index.get(value, REFUSED) for value in coded.values]
    if REFUSED not in numbers:
        return _factor(coded, numbers, len(index))
    if ignore_unknown:
        numbers = [
            NO_LEVEL
            if number == REFUSED and terms.of_other_type(position, value) is None
            else number
            for number, value in zip(numbers, coded.values, strict=True)
        ]
    factor = _factor(coded, numbers, len(index))
    if REFUSED in numbers and (rows := np.flatnonzero(factor.levels() == REFUSED)).size:
        place = int(coded.codes[rows[0]]) - coded.first_code
        value = coded.values[place if coded.places is None else coded.places.tolist().index(place)]
        raise _unknown(
            value, terms.label(position), int(rows[0]), terms.of_other_type(position, value)
        )
    return factor


def _unknown(value: Any, label: Any, row: int, of_other_type: Any) -> ValueError:
    found = f"X has {'a missing value' if value is None else repr(value)} at row {row}"
    remedy = (
        f"but it had {of_other_type!r}; give the column the type that it had then"
        if of_other_type is not None
        else 'so it has no coefficient. With handle_unknown="ignore" it adds nothing to the score'
    )
    return UnknownLevelError(
        f"{found} of column {label!r}. That was no level of the factor in the fit, {remedy}"
    )


def read_numeric(
    X: Any, model: object = None, reads_digits: bool = False
) -> tuple[Any, list[str] | None, AxisLabels | None]:
    """`read_features` for a fitted model without factors. `reads_digits` takes text for numbers."""
    try:
        return read_features(X, model)
    except NotNumericError:
        if not frame_library(X.__class__):
            raise
    cells = Cells(X, model)
    columns = [
        _numeric_column(cells, each, j, reads_digits) for j, each in enumerate(cells.columns())
    ]
    return side_by_side(columns, cells.shape[0]), cells.names, cells.labels


def _numeric_column(cells: Cells, column: Any, position: int, reads_digits: bool = False) -> Array:
    """A column that has a slope. A categorical of numbers has values too."""
    try:
        return cells.numbers(column, position)
    except NotNumericError as error:
        _advise(error, NOT_A_FACTOR)
        if not (reads_digits or is_categorical(dtype_of(column))):
            raise
        try:
            coded = code_column(column, True)
            if not reads_digits and any(isinstance(value, str) for value in coded.values):
                raise error
            numbers = np.array([np.nan if it is None else float(it) for it in coded.values])
        except (TypeError, ValueError, OverflowError):
            raise error from None
    return numbers[_factor(coded, np.arange(len(numbers)), len(numbers)).levels()]
