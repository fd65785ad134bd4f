"""The result of `summary`: the measures that follow from its few stored ones, and what it says."""

import math
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ..data.caching import cached_property
from ..data.rows import Array
from ..inputs.isolation import ignoring_float_errors, isolated
from ..models.pickling import FORMAT_KEY
from . import format_1
from .design import TableDesign, term_places
from .display import Page, as_html, as_text, labels_of
from .estimates import Estimates, from_table
from .page import NOT_IDENTIFIED, SEPARATED, page_of
from .prediction import Intervals, Prediction
from .profile_cache import ProfileCache
from .wald import NullTest, wald_test

# Raise this when a stored value changes its meaning, and convert older states in `__setstate__`.
FORMAT_VERSION = 3

format_1.fill_old_names()  # a pickle names `Summary` before any of them


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """A table of coefficients, standard errors and tests, as `summary` returns it.

    Arrays "by term" follow `terms`. For softmax they have a row for each of `compared_classes`.

    Attributes
    ----------
    terms : list of str
        "intercept" first, then the columns' names. A factor's level is named `factor[level]`.
    coef, std_err, statistic, p_value, odds_ratio : ndarrays by term
        The statistic is t for least squares and for sampling weights, and otherwise z.
    notes : ndarray by term
        Empty, or the reason why a term's standard error, test and interval are NaN.
    covariance, cov_type, weight_type
        The covariance matrix of `coef.ravel()`, and the options that it was computed with.
    classes, reference, compared_classes, reference_levels
        The classes, the one that the others are compared with, those others, and for each factor
        the level that its others are compared with.
    n_samples, n_clusters
        The rows and the clusters that have weight. Frequency weights count as that many rows.
    rank, df_model, df_resid
        The number of independent parameters, and the model's and residual degrees of freedom.
    deviance, null_deviance : float
        For least squares, these are sums of squared residuals.
    log_likelihood, null_log_likelihood, aic, bic : float
        They are None with sampling weights.
    r_squared, adj_r_squared, residual_sd : float
        The last two are None except for least squares without sampling weights.
    null_test : NullTest
        The test that all slopes are 0.
    penalized_log_likelihood : float or None
        The value that Firth's correction maximises.
    """

    __module__ = "fastreg"

    terms: list[str]
    classes: Array | None
    reference: Any
    coef: Array
    notes: Array
    covariance: Array
    cov_type: str
    weight_type: str | None = None
    n_samples: float
    n_clusters: int | None
    rank: int
    df_model: int
    df_resid: float
    deviance: float
    null_deviance: float
    null_test: NullTest
    penalized_log_likelihood: float | None
    _log_weights: float = 0.0  # their sum, which a Gaussian likelihood has for precision weights
    _saturated_log_likelihood: float = 0.0  # below 0 only for soft labels
    _df_t: float | None  # None for z statistics
    _profile: ProfileCache | None
    _estimates: Estimates | None = None  # pickles before format 3 lack these two
    _design: TableDesign | None = None

    @property
    def reference_levels(self) -> dict[Any, Any]:
        """By the name of each factor, the level that its others are compared with."""
        return self._design.contrasts.reference_levels if self._design else {}

    @cached_property
    def std_err(self) -> Array:
        """The coefficients' standard errors."""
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
        """The two-sided p-value of each coefficient."""
        below = -np.abs(self.statistic)
        return np.asarray(2 * (ndtr(below) if self._df_t is None else stdtr(self._df_t, below)))

    def _quantile(self, level: float) -> float:
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}")
        tail = (1 - level) / 2
        return -float(ndtri(tail) if self._df_t is None else stdtrit(self._df_t, tail))

    def conf_int(self, level: float = 0.95) -> Array:
        """Compute the coefficients' confidence intervals.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        ndarray
            It has the shape of `coef`, and a last axis for the lower and the upper end.
        """
        quantile = self._quantile(level)
        if self._profile:
            return self._profile.conf_int(float(level))
        half_width = quantile * self.std_err
        return np.stack((self.coef - half_width, self.coef + half_width), -1)

    @property
    def _meaningful_coef(self) -> Array:
        """NaN for a coefficient of arbitrary size."""
        return np.where(np.isin(self.notes, [NOT_IDENTIFIED, SEPARATED]), np.nan, self.coef)

    @property
    @ignoring_float_errors
    def odds_ratio(self) -> Array:
        """exp(coef), and NaN for a coefficient of arbitrary size."""
        if self.classes is None:
            raise AttributeError("A least-squares summary has no odds_ratio")
        return np.asarray(np.exp(self._meaningful_coef))

    @ignoring_float_errors
    def odds_ratio_conf_int(self, level: float = 0.95) -> Array:
        """Compute the odds ratios' confidence intervals.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        ndarray
            `exp(conf_int(level))`.
        """
        if self.classes is None:
            raise ValueError("A least-squares summary has no odds ratios")
        return np.exp(self.conf_int(level))

    @ignoring_float_errors
    def wald_test(self, terms: Any, *, classes: Any = None) -> NullTest:
        """Test that some terms are all 0, under the table's covariance.

        Parameters
        ----------
        terms : str or list of str
            The names of factors or of terms.
        classes : list, default=None
            For softmax, the classes whose coefficients are tested; by default `compared_classes`.

        Returns
        -------
        NullTest
            An F test where the table has t, and otherwise a chi-squared test. What the data does
            not identify is left out, and `df` counts the rest.
        """
        is_tested = np.zeros(np.atleast_2d(self.coef).shape, bool)
        places = term_places(terms, self.terms, self._design.places if self._design else None)
        is_tested[np.ix_(self._outputs(classes), places)] = True
        estimates = self._estimates or from_table(self.coef, self.covariance, self.notes != "")
        if self._design and self._design.fit_intercept:
            is_tested = np.roll(is_tested, -1, axis=1)
        else:
            is_tested = np.pad(is_tested, ((0, 0), (0, 1)))
        return wald_test(estimates, is_tested, self._df_t)

    def _outputs(self, classes: Any) -> list[int]:
        compared = self.compared_classes
        if classes is None:
            return [*range(max(len(compared), 1))]
        chosen = list(classes) if np.ndim(classes) else [classes]
        if not chosen or any(each not in compared for each in chosen):
            raise ValueError(f"classes must be some of {compared}, got {classes!r}")
        return [*map(compared.index, chosen)]

    @isolated
    def predict(
        self, X: Any, level: float = 0.95, *, offset: Any = None, kind: str = "mean"
    ) -> Prediction:
        """Predict with standard errors and intervals, under the table's covariance.

        Parameters
        ----------
        X, offset
            As for the model's `predict`. For X on Dask, the results are lazy.
        level : float, default=0.95
            The confidence level.
        kind : {"mean", "score", "observation"}, default="mean"
            "mean" is the expected y, the second class's probability, or for softmax each class's.
            "score" is the log odds of `compared_classes`. "observation", for least squares, is a
            new y of weight 1, whose standard error includes `residual_sd`.

        Returns
        -------
        Prediction
            The named tuple `(value, std_err, ci_low, ci_high)`. A row is NaN if the data does not
            determine its prediction, as for a separated level.
        """
        if not (self._design and self._estimates):
            raise ValueError(
                "This Summary was pickled by an earlier fastreg, which kept too little to predict "
                "with; call summary again"
            )
        kinds = ["mean", "score"] + ["observation"] * (self.residual_sd is not None)
        if not (isinstance(kind, str) and kind in kinds):
            raise ValueError(f"kind must be one of {kinds} for this summary, got {kind!r}")
        labels, n_free = labels_of(self.classes), len(self._estimates.parameters)
        is_probability = bool(labels) and kind == "mean"
        intervals = Intervals(
            self._estimates,
            self._quantile(level),
            is_probability,
            labels.index(self.reference) if labels else 0,
            (self.residual_sd or 0.0) ** 2 if kind == "observation" else 0.0,
        )
        width = n_free + (is_probability and n_free > 1)
        results = self._design.predict(intervals, X, offset, width)
        columns = (k if width == 1 else slice(k * width, (k + 1) * width) for k in range(4))
        return Prediction(*(results[:, each] for each in columns))

    @property
    def _is_sampled(self) -> bool:
        """Then there is no likelihood, nor a model of the residuals' variance."""
        return self.weight_type == "sampling"

    def _log_likelihood(self, deviance: float) -> float | None:
        if self._is_sampled:
            return None
        if self.classes is not None:
            return self._saturated_log_likelihood - deviance / 2
        if not deviance:
            return math.inf
        log_variance = math.log(2 * math.pi * deviance / self.n_samples)
        return (self._log_weights - self.n_samples * (log_variance + 1)) / 2

    def _criterion(self, cost_of_parameter: float) -> float | None:
        fit = self.log_likelihood
        return None if fit is None else cost_of_parameter * self.rank - 2 * fit

    @property
    def log_likelihood(self) -> float | None:
        """The model's log-likelihood, which for least squares is Gaussian."""
        return self._log_likelihood(self.deviance)

    @property
    def null_log_likelihood(self) -> float | None:
        """The log-likelihood of the model without slopes."""
        return self._log_likelihood(self.null_deviance)

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion, for `rank` parameters."""
        return self._criterion(2)

    @property
    def bic(self) -> float | None:
        """The Bayesian information criterion, for `rank` parameters."""
        return self._criterion(math.log(self.n_samples))

    @property
    def r_squared(self) -> float:
        """1 - deviance / null_deviance, which for hard labels is McFadden's pseudo R²."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan

    @property
    def adj_r_squared(self) -> float | None:
        """R² adjusted for the degrees of freedom, for least squares."""
        if self.classes is not None or self._is_sampled:
            return None
        ratio = (self.df_resid + self.df_model) / self.df_resid if self.df_resid > 0 else math.nan
        return 1 - (1 - self.r_squared) * ratio

    @property
    def residual_sd(self) -> float | None:
        """The residual standard error, for least squares."""
        if self.classes is not None or self._is_sampled:
            return None
        return math.sqrt(self.deviance / self.df_resid) if self.df_resid > 0 else math.nan

    @property
    def compared_classes(self) -> list[Any]:
        """The class of each row of the arrays, or the one whose log odds are modelled."""
        return [label for label in labels_of(self.classes) if label != self.reference]

    def to_frame(self, level: float = 0.95) -> Any:
        """Return the coefficients, tests and intervals as a data frame.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            It is indexed by term, or for softmax by class and term.
        """
        import pandas  # type: ignore[import-untyped, unused-ignore]

        columns = {"coef": self._meaningful_coef}
        columns |= {name: getattr(self, name) for name in ("std_err", "statistic", "p_value")}
        columns["ci_low"], columns["ci_high"] = np.moveaxis(self.conf_int(level), -1, 0)
        if self.classes is not None:
            columns["odds_ratio"] = self.odds_ratio
            ends = np.moveaxis(self.odds_ratio_conf_int(level), -1, 0)
            columns["odds_ratio_low"], columns["odds_ratio_high"] = ends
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
        return page_of(replace(self, _profile=None) if is_waiting else self, is_waiting)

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
            "_estimates": self._estimates and tuple(self._estimates),
            "_design": self._design and self._design.as_plain(),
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
        if state.get("_design"):
            design = TableDesign.from_plain(state["_design"])
            state = state | {"_estimates": Estimates(*state["_estimates"]), "_design": design}
        vars(self).update(state, null_test=NullTest(*state["null_test"]))
        vars(self).pop(FORMAT_KEY, None)
