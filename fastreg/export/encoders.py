"""scikit-learn's one-hot encoder, fitted to a model's factors.

fastreg matches levels by value, but `OneHotEncoder` tells None from NaN and a date from its text.
So where a level has several forms, NumPy casts the column to one of them first.
"""

import contextlib
import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from ..inputs.levels import Levels
from ..inputs.numeric import Array
from ..inputs.terms import Terms
from .fitted import MISSING_TEXTS, levels_error

Cast = tuple[Callable[..., Any], dict[str, str]]  # a function of NumPy's, and its arguments


def _cast(dtype: str) -> Cast:
    return np.asarray, {"dtype": dtype}


def _replace(old: str, new: str) -> Cast:
    return np.strings.replace, {"old": old, "new": new}


# A level that is neither a number nor text is kept as text, so only that text tells its kind.
AS_TEXT = _cast("U"), *(_replace(each, "NaT") for each in MISSING_TEXTS if each != "NaT")
INSTANT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{6})?(\+00:00)?)?")
INTERVAL = re.compile(r"[(\[](-?inf|[-\d][^,]*), (inf|[-\d][^,]*)[)\]]")
RESPELLED = {
    INSTANT: (*AS_TEXT, _cast("datetime64[us]"), _cast("U")),
    # Beside a missing value, pandas makes floats of the ends.
    INTERVAL: (*AS_TEXT, *(_replace(f".0{end}", end) for end in ",)]")),
}
# Periods, times of day, UUIDs and members of enumerations, which NumPy spells as fastreg does.
SPELLED = re.compile(
    r"\d{4}[-Q]\d[-/\d :]*|\d\d:\d\d:\d\d(\.\d{6})?|[\da-f]{8}-[\da-f-]{27}|[A-Z]\w+\.\w+"
)
# Durations and nanoseconds, which it does not.
DURATION = re.compile(r"(-?\d+ days?, )?\d+:\d\d:\d\d(\.\d{6})?")
NANOSECONDS = re.compile(r".* \+ \d+ ns")


class Encoding(NamedTuple):
    """After its `casts`, a column holds `categories`, of which each stands for one of `levels`."""

    categories: Array
    levels: Array  # their numbers
    casts: tuple[Cast, ...] = ()
    knows_every_form: bool = True  # if not, an unknown value may be a level, and is never ignored


def fitted_encoder(terms: Terms, names: Array | None, handle_unknown: str) -> tuple[Any, Array]:
    """The transformer, and the position of the coefficient for each column that it makes."""
    encodings = {j: _encoding(levels, terms.label(j)) for j, levels in terms.levels.items()}
    row, parts, sources = np.zeros((1, terms.n_columns), object), [], []
    for is_factor, run in itertools.groupby(range(terms.n_columns), encodings.__contains__):
        for columns in [[j] for j in run] if is_factor else [list(run)]:
            j, step = columns[0], "passthrough"
            if is_factor:
                row[0, j], step = encodings[j].categories[0], _steps(encodings[j], handle_unknown)
            parts.append((f"{'factor' if is_factor else 'numeric'}_{j}", step, columns))
            offsets = encodings[j].levels if is_factor else np.arange(len(columns))
            sources.append(terms.starts[j] + offsets)
    with config_context(transform_output="default"):
        encoder = ColumnTransformer(parts, verbose_feature_names_out=False).fit(row)
    for _, step, (j, *_) in encoder.transformers_:
        if j in encodings and not encodings[j].casts:  # the row had made them objects
            step.categories_ = [encodings[j].categories]
    if names is not None:
        _name_columns(encoder, names)
    return encoder, np.concatenate(sources)


def _steps(encoding: Encoding, handle_unknown: str) -> Any:
    encoder = OneHotEncoder(
        categories=[encoding.categories],
        handle_unknown=handle_unknown if encoding.knows_every_form else "error",
    )
    casts = [
        FunctionTransformer(function, kw_args=dict(arguments), feature_names_out="one-to-one")
        for function, arguments in encoding.casts
    ]
    return make_pipeline(*casts, encoder) if casts else encoder


def _name_columns(encoder: Any, names: Array) -> None:
    """As a fit on a frame would, for which no library may be installed."""
    encoder.feature_names_in_ = names.copy()
    for _, step, columns in encoder.transformers_:
        (step[0] if hasattr(step, "steps") else step).feature_names_in_ = names[columns]
    encoder.transformers, encoder.transformers_ = (
        [(title, step, names[columns].tolist()) for title, step, columns in parts]
        for parts in (encoder.transformers, encoder.transformers_)
    )


def _encoding(levels: Levels, label: Any) -> Encoding:
    has_missing = levels[-1] is None
    values = levels[:-1] if has_missing else levels
    kinds = set(map(type, values))
    if tuple in kinds:
        raise levels_error(label, "its levels are tuples; join each into one text")
    is_text = str in kinds or not kinds or (kinds == {bool} and has_missing)
    if not is_text:
        return _of_numbers(values + [np.nan] * has_missing, label)
    texts = [*map(str, values)]
    if len(set(texts)) < len(texts):
        raise levels_error(label, "it has a number and a text that are spelled alike")
    for pattern, casts in RESPELLED.items():
        if texts and all(map(pattern.fullmatch, texts)):
            with contextlib.suppress(ValueError):
                return _of_respelled(texts, has_missing, casts)
    return _of_texts(texts, has_missing, is_all_text=kinds <= {str})


def _of_numbers(values: Levels, label: Any) -> Encoding:
    """The encoder needs numbers in ascending order, with NaN last."""
    numbers = np.array(values)
    is_rounded = any(a != b == b for a, b in zip(numbers.tolist(), values, strict=True))
    if numbers.dtype == object or is_rounded:
        raise levels_error(label, "no NumPy dtype holds all its levels; make them text")
    order = numbers.argsort()
    return Encoding(numbers[order], order, (_cast("float64"),) * (numbers.dtype.kind == "f"))


def _of_respelled(texts: list[str], has_missing: bool, casts: tuple[Cast, ...]) -> Encoding:
    """Raises for text that only looked like its kind, such as "0000-00-00"."""
    column: Any = [each.removesuffix("+00:00") for each in texts] + [None] * has_missing
    for function, arguments in casts:
        column = function(column, **arguments)
    if len(np.unique(column)) < len(column):
        raise ValueError("Two levels have one spelling")
    return Encoding(column.astype(object), np.arange(len(column)), casts)


def _of_texts(texts: list[str], has_missing: bool, is_all_text: bool) -> Encoding:
    """The level of missing values has a category for each of their forms."""
    missing: tuple[Any, ...] = MISSING_TEXTS * has_missing
    knows_every_form = is_all_text and not _has_other_spelling(texts)
    needs_cast = has_missing or not knows_every_form or all(map(SPELLED.fullmatch, texts))
    casts = (_cast("U"),) * needs_cast
    if not set(missing).isdisjoint(texts):
        # As text, None would be the level "None". As objects, pd.NA is unknown. The cast also keeps
        # out skl2onnx, which would spell the categories.
        missing, casts, knows_every_form = (None, np.nan), (_cast("object"),), False
    categories = np.array([*texts, *missing], object)
    levels = np.arange(len(categories)).clip(max=len(texts))
    return Encoding(categories, levels, casts, knows_every_form)


def _has_other_spelling(texts: list[str]) -> bool:
    """One "1:00:00" among other text is only text."""
    is_durations = bool(texts) and all(map(DURATION.fullmatch, texts))
    return is_durations or any(map(NANOSECONDS.fullmatch, texts))
