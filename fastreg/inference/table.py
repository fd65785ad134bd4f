"""The result of `summary`, and the measures that follow from its few stored ones."""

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
from .display import COLLINEAR, SEPARATED, as_html, as_text, labels_of
from .profile_cache import ProfileCache

# Raise this when a stored value changes its meaning, and convert older states in `__setstate__`.
FORMAT_VERSION = 2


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

    def _shown(self) -> tuple["Summary", bool]:
        """What to print, and whether Wald's tests stand in for profiles that are not at hand."""
        if self._profile and not self._profile.is_printable():
            return replace(self, _profile=None), True
        return self, False

    def __repr__(self) -> str:
        return as_text(*self._shown())

    def _repr_html_(self) -> str:
        return as_html(*self._shown())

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
