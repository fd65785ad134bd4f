"""The result of `summary`: the measures that follow from its few stored ones, and what it says."""

import math
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ..data.caching import cached_property
from ..data.rows import Array
from ..inputs.isolation import ignoring_float_errors
from ..models.pickling import FORMAT_KEY
from . import format_1
from .display import (
    PRINTED_LEVEL,
    Page,
    Section,
    as_html,
    as_text,
    format_count,
    format_label,
    format_number,
    format_p_value,
    labels_of,
    printable,
)
from .profile_cache import ProfileCache

# Raise this when a stored value changes its meaning, and convert older states in `__setstate__`.
FORMAT_VERSION = 2

COLLINEAR, SEPARATED, FITTED_EXACTLY = "not identified", "separated", "fitted exactly"
EXPLANATIONS = {
    COLLINEAR: "the column is a combination of others, so their effects cannot be told apart.",
    SEPARATED: "the likelihood keeps rising as the coefficient, or others with it, go to infinity.",
    FITTED_EXACTLY: "the coefficient rests on rows or clusters that are fitted exactly, so no "
    "residual shows its variance.",
}


class NullTest(NamedTuple):
    """Of the hypothesis that the columns add nothing to a constant, or without one to 0."""

    name: str
    statistic: float
    df: int
    df_resid: float | None  # for an F test
    p_value: float


NullTest.__module__ = "fastreg"  # pickles name the public path
format_1.fill_old_names()  # a pickle names `Summary` before any of them


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """Coefficients with their standard errors and tests, and measures of the whole fit.

    Arrays by term have the intercept first. For softmax they have one row for each class but the
    reference. Where `notes` gives a reason, there is no standard error, test or interval: NaN.
    """

    __module__ = "fastreg"

    terms: list[str]
    classes: Array | None
    reference: Any
    coef: Array
    notes: Array
    covariance: Array  # of coef.ravel()
    cov_type: str
    weight_type: str | None = None
    n_samples: float  # the rows that have a weight, or the sum of frequency weights
    n_clusters: int | None
    rank: int
    df_model: int
    df_resid: float
    deviance: float  # for least squares, the sum of squared residuals
    null_deviance: float
    null_test: NullTest
    penalized_log_likelihood: float | None
    _log_weights: float = 0.0  # their sum, which a Gaussian likelihood has for precision weights
    _df_t: float | None  # None for z statistics
    _profile: ProfileCache | None

    @cached_property
    def std_err(self) -> Array:
        return np.sqrt(np.maximum(self.covariance.diagonal(), 0)).reshape(self.coef.shape)

    @cached_property
    @ignoring_float_errors
    def statistic(self) -> Array:
        """t or z; for Firth the signed root of the penalised likelihood ratio."""
        if self._profile:
            return self._profile.signed_roots()
        is_exactly_zero = (self.coef == 0) & (self.std_err == 0)
        return np.where(is_exactly_zero, 0.0, self.coef / self.std_err)

    @cached_property
    def p_value(self) -> Array:
        """Two-sided."""
        below = -np.abs(self.statistic)
        return np.asarray(2 * (ndtr(below) if self._df_t is None else stdtr(self._df_t, below)))

    def conf_int(self, level: float = 0.95) -> Array:
        """The lower and upper ends, along a last axis."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}")
        if self._profile:
            return self._profile.conf_int(float(level))
        tail = (1 - level) / 2
        quantile = -float(ndtri(tail) if self._df_t is None else stdtrit(self._df_t, tail))
        half_width = quantile * self.std_err
        return np.stack((self.coef - half_width, self.coef + half_width), -1)

    @property
    def _meaningful_coef(self) -> Array:
        """NaN for a coefficient of arbitrary size."""
        return np.where(np.isin(self.notes, [COLLINEAR, SEPARATED]), np.nan, self.coef)

    @property
    @ignoring_float_errors
    def odds_ratio(self) -> Array:
        """exp(coef), and NaN for a coefficient of arbitrary size."""
        if self.classes is None:
            raise AttributeError("A least-squares summary has no odds_ratio")
        return np.asarray(np.exp(self._meaningful_coef))

    @property
    def _is_sampled(self) -> bool:
        """Then there is no likelihood, nor a model of the residuals' variance."""
        return self.weight_type == "sampling"

    def _log_likelihood(self, deviance: float) -> float | None:
        if self._is_sampled:
            return None
        if self.classes is not None:
            return 0 - deviance / 2  # never -0
        if not deviance:
            return math.inf
        log_variance = math.log(2 * math.pi * deviance / self.n_samples)
        return (self._log_weights - self.n_samples * (log_variance + 1)) / 2

    def _criterion(self, cost_of_parameter: float) -> float | None:
        fit = self.log_likelihood
        return None if fit is None else cost_of_parameter * self.rank - 2 * fit

    @property
    def log_likelihood(self) -> float | None:
        return self._log_likelihood(self.deviance)

    @property
    def null_log_likelihood(self) -> float | None:
        return self._log_likelihood(self.null_deviance)

    @property
    def aic(self) -> float | None:
        return self._criterion(2)

    @property
    def bic(self) -> float | None:
        return self._criterion(math.log(self.n_samples))

    @property
    def r_squared(self) -> float:
        """1 - deviance / null_deviance, which for classes is McFadden's pseudo R²."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan

    @property
    def adj_r_squared(self) -> float | None:
        """For least squares."""
        if self.classes is not None or self._is_sampled:
            return None
        ratio = (self.df_resid + self.df_model) / self.df_resid if self.df_resid > 0 else math.nan
        return 1 - (1 - self.r_squared) * ratio

    @property
    def residual_sd(self) -> float | None:
        """For least squares."""
        if self.classes is not None or self._is_sampled:
            return None
        return math.sqrt(self.deviance / self.df_resid) if self.df_resid > 0 else math.nan

    @property
    def compared_classes(self) -> list[Any]:
        """The class of each row of the arrays, or the one whose log odds are modelled."""
        return [label for label in labels_of(self.classes) if label != self.reference]

    def to_frame(self, level: float = 0.95) -> Any:
        """A pandas DataFrame, indexed by term, or for softmax by class and term."""
        import pandas  # type: ignore[import-untyped, unused-ignore]

        columns = {"coef": self._meaningful_coef}
        columns |= {name: getattr(self, name) for name in ("std_err", "statistic", "p_value")}
        columns["ci_low"], columns["ci_high"] = np.moveaxis(self.conf_int(level), -1, 0)
        if self.classes is not None:
            columns["odds_ratio"] = self.odds_ratio
        if (self.notes != "").any():
            columns["note"] = self.notes
        index: Any = pandas.Index(self.terms, name="term")
        if self.coef.ndim == 2:
            levels = [self.compared_classes, self.terms]
            index = pandas.MultiIndex.from_product(levels, names=["class", "term"])
        return pandas.DataFrame({name: each.ravel() for name, each in columns.items()}, index)

    def _page(self) -> Page:
        """Wald's tests stand in for profiles that are not at hand."""
        is_waiting = bool(self._profile and not self._profile.is_printable())
        table = replace(self, _profile=None) if is_waiting else self
        return Page(_title(table), *_sections(table), _measures(table), _remarks(table, is_waiting))

    def __repr__(self) -> str:
        return as_text(self._page())

    def _repr_html_(self) -> str:
        return as_html(self._page())

    def _fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    # A copy keeps the rows for its profiles, which a pickle does not.
    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: Any) -> Self:
        return replace(self, **deepcopy(self._fields(), memo))

    def __getstate__(self) -> dict[str, Any]:
        return self._fields() | {
            FORMAT_KEY: FORMAT_VERSION,
            "null_test": tuple(self.null_test),
            "_profile": self._profile and self._profile.as_plain(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get(FORMAT_KEY, 1)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This Summary was pickled in format {version}, but this fastreg reads formats up "
                f"to {FORMAT_VERSION}; upgrade fastreg or call summary again"
            )
        if version == 1:
            state = format_1.upgraded(state)
        elif state["_profile"]:
            state = state | {"_profile": ProfileCache(**state["_profile"])}
        vars(self).update(state, null_test=NullTest(*state["null_test"]))
        vars(self).pop(FORMAT_KEY, None)


def _title(table: Summary) -> str:
    if table.classes is None:
        return "Linear regression"
    compared, reference = format_label(table.compared_classes[0]), format_label(table.reference)
    if len(table.classes) > 2:
        return f"Softmax regression: log odds of each class against {reference}"
    kind = "Logistic" if table.penalized_log_likelihood is None else "Firth's logistic"
    return f"{kind} regression: log odds of {compared} against {reference}"


def _sections(table: Summary) -> tuple[list[str], list[Section]]:
    """The header, and for each class a heading and its rows of cells."""
    letter, has_odds = "z" if table._df_t is None else "t", table.classes is not None
    header = ["", "coef", "std err", letter, "p", "2.5%", "97.5%"] + ["odds ratio"] * has_odds
    columns = [table._meaningful_coef, table.std_err, table.statistic, table.p_value]
    columns += [*np.moveaxis(table.conf_int(PRINTED_LEVEL), -1, 0)]
    columns += [table.odds_ratio] if has_odds else []
    headings = [f"class {format_label(label)}" for label in table.compared_classes]
    values = np.stack(columns, axis=-1).reshape(-1, len(table.terms), len(columns))
    names, sections = [*map(printable, table.terms)], []
    for k, (block, notes) in enumerate(zip(values, np.atleast_2d(table.notes), strict=True)):
        rows = [
            [
                name,
                *map(format_number, row[:3]),
                format_p_value(row[3]),
                *map(format_number, row[4:]),
                str(note),
            ]
            for name, row, note in zip(names, block, notes, strict=True)
        ]
        sections.append((headings[k] if len(values) > 1 else None, rows))
    return [*header, ""], sections


def _measures(table: Summary) -> list[tuple[str, str]]:
    is_linear, test = table.classes is None, table.null_test
    r_squared = "R²" if table.rank > table.df_model else "Uncentred R²"
    clusters = f", {table.n_clusters:,} clusters" if table.n_clusters else ""
    degrees = " and ".join(format_count(df) for df in (test.df, test.df_resid) if df is not None)
    p_value = format_p_value(test.p_value)
    outcome = f"{format_number(test.statistic)} on {degrees} df, p "
    outcome += p_value.replace("<", "< ") if "<" in p_value else f"= {p_value}"
    deviance, null_deviance = (
        "" if table._is_sampled else format_number(each, 6)
        for each in (table.deviance, table.null_deviance)
    )
    measures = {
        "Observations": format_count(table.n_samples),
        "Parameters": format_count(table.rank),
        "Weights": table.weight_type or "",
        "Covariance": table.cov_type + clusters,
        "Log-likelihood": format_number(table.log_likelihood, 6),
        "Penalised log-likelihood": format_number(table.penalized_log_likelihood, 6),
        "Residual sum of squares" if is_linear else "Deviance": deviance,
        "Null deviance": "" if is_linear else null_deviance,
        "Residual std deviation": format_number(table.residual_sd),
        "AIC": format_number(table.aic, 6),
        "BIC": format_number(table.bic, 6),
        r_squared if is_linear else "McFadden's R²": format_number(table.r_squared),
        "Adjusted R²": format_number(table.adj_r_squared),
        f"{test.name} test": outcome if p_value else "not available",
    }
    return [(name, value) for name, value in measures.items() if value]


def _remarks(table: Summary, has_profiles_waiting: bool) -> list[str]:
    remarks = [
        f"{note}: {why}" for note, why in EXPLANATIONS.items() if (table.notes == note).any()
    ]
    if table.coef.ndim == 1 and (table.notes == SEPARATED).any():
        remarks.append("firth=True, without bounds, gives finite estimates.")
    elif (table.notes == SEPARATED).all():
        remarks.append("Against another reference class, some may be finite.")
    if table.penalized_log_likelihood is not None:
        source = "profile the penalised likelihood" if table._profile else "are Wald's"
        remarks.append(
            f"Standard errors are from the inverse of X'WX. z, p and intervals {source}."
        )
    if has_profiles_waiting:
        remarks.append(
            "The profile ones, which p_value and conf_int() give, have not been computed. Call "
            "to_frame() while the data is at hand, and they are printed from then on."
        )
    if table.n_samples <= table.rank and (table.classes is None or table.cov_type != "nonrobust"):
        remarks.append(
            "There are no more observations (rows, or the sum of frequency weights) than "
            "parameters, so no standard errors."
        )
    elif table._is_sampled and table.df_resid <= 0:
        remarks.append("There are no more clusters than parameters, so no tests or intervals.")
    elif table.classes is None and not table.deviance:
        remarks.append("The fit is exact, to rounding.")
    return remarks
