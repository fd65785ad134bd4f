"""Plots of coefficient paths and of cross-validation scores, in scikit-learn's Display style."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastreg.fitting.choice import choose, mean_and_error
from fastreg.inputs.labels import label_list
from fastreg.inputs.numeric import Array
from fastreg.inputs.terms import Terms

from .elastic_net_cv import ElasticNetCV
from .logistic_cv import LogisticRegressionCV
from .path import RegularizationPath, regularization_path

MAX_LABEL_LENGTH = 40
# Losses that span more are drawn on a log scale, or the worst would flatten the minimum.
WIDE_SCORE_RATIO = 10
MANY_DECADES = 1000
N_COLOURS = 10  # in matplotlib's cycle
LINE_STYLES = ("-", "--", "-.", ":")
MARK_STYLES = {"best": "--", "one standard error": ":"}
N_COUNTS = 12  # along the top of a plot
SEARCHES = (LogisticRegressionCV, ElasticNetCV)


class CoefficientPathDisplay:
    """Each coefficient against the penalty. Make one with `from_estimator` or `from_path`.

    Attributes
    ----------
    path : RegularizationPath
    marks : dict
        The penalties that a search picked out, by name; `mark_lines_` has their lines.
    ax_, figure_ : matplotlib Axes and Figure
    lines_ : list of Line2D
        Of the named features, in the legend's order.
    other_lines_ : LineCollection
        Of the other features that are ever in use, in grey.
    """

    __module__ = "fastreg"

    marks: Mapping[str, float] = MappingProxyType({})  # for older pickles

    def __init__(self, path: RegularizationPath, marks: Mapping[str, float] | None = None) -> None:
        self.path = path
        self.marks = dict(marks or {})

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        penalties: Any = None,
        eps: float | None = None,
        **options: Any,
    ) -> Self:
        """Compute a `regularization_path`, and plot it with the options of `plot`.

        A fitted search gives the path at its chosen `l1_ratio`, with its choices marked.
        `penalties` is by default that search's grid, and otherwise 100. A Pipeline that ends in a
        fitted search transforms X first.
        """
        marks = None
        if isinstance(_last_step(estimator), SEARCHES):
            check_is_fitted(estimator)
            while isinstance(estimator, Pipeline):
                X = estimator[:-1].transform(X) if len(estimator) > 1 else X
                estimator = estimator[-1]
            grids, ratio, marks = _choices_of(estimator)
            penalties = grids[ratio] if penalties is None and eps is None else penalties
            (estimator,) = estimator._plain_models(estimator.l1_ratio_, "l1_ratio_")
        penalties = 100 if penalties is None else penalties
        path = regularization_path(
            estimator, X, y, sample_weight, offset=offset, penalties=penalties, eps=eps
        )
        return cls(path, marks).plot(**options)

    @classmethod
    def from_path(cls, path: RegularizationPath, **options: Any) -> Self:
        """Plot a path, with the options of `plot`."""
        return cls(path).plot(**options)

    def plot(
        self,
        ax: Any = None,
        *,
        feature_names: Any = None,
        max_labels: int = N_COLOURS,
        class_label: Any = None,
        raw_units: bool = False,
        **line_options: Any,
    ) -> Self:
        """Name the `max_labels` features that are first to enter or, among equals, largest.

        With more than two classes, `class_label` picks one; else all are drawn, and a feature's
        lines share a colour. `line_options` go to the named features' lines.

        A model with `standardize=True` is drawn on the standardised scale, where features can be
        compared, unless `raw_units` asks for X's.
        """
        path = self.path
        is_drawn = _on_log_axis(path.penalties)
        penalties = path.penalties[is_drawn]
        order = np.argsort(penalties)
        coefs = self._coefs_of(class_label)[np.flatnonzero(is_drawn)[order]]
        penalties, title = penalties[order], "Coefficient"
        if path.deviations is not None and not raw_units:
            coefs, title = coefs * path.deviations, "Standardised coefficient"
        names = self._names(feature_names)
        ranked = _by_importance(coefs if path.parameter == "C" else coefs[::-1])
        named, others = ranked[:max_labels], ranked[max_labels:]

        ax = _axes(ax)
        from matplotlib.collections import LineCollection

        rest = coefs[:, :, others].reshape(len(penalties), -1).T
        segments = np.stack(np.broadcast_arrays(penalties, rest[rest.any(axis=1)]), axis=-1)
        self.other_lines_ = LineCollection(list(segments), colors="0.8", linewidths=0.6, zorder=1)
        ax.add_collection(self.other_lines_)
        ax.axhline(0, color="0.3", linewidth=0.6, zorder=1)
        self.lines_ = []
        for rank, column in enumerate(named):
            dashes = LINE_STYLES[rank // N_COLOURS % len(LINE_STYLES)]
            style = _merged({"color": f"C{rank}", "linestyle": dashes}, line_options)
            self.lines_.append(ax.plot(penalties, coefs[:, :, column], **style)[0])
        ax.autoscale_view()
        of_class = "" if class_label is None else f" of class {class_label}"
        ax.set_xlabel(path.parameter)
        ax.set_ylabel(title + of_class, parse_math=False)
        handles, labels = list(self.lines_), [_shortened(names[column]) for column in named]
        if len(others):
            handles, labels = [*handles, self.other_lines_], [*labels, f"{len(others):,} more"]
        self.mark_lines_, mark_labels = _draw_marks(ax, self.marks, path.parameter)
        handles, labels = handles + self.mark_lines_, labels + mark_labels
        if handles:
            _legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _coefs_of(self, class_label: Any) -> Array:
        """(n_penalties, n_outputs, n_features)."""
        coefs = self.path.coefs.reshape(len(self.path), -1, self.path.coefs.shape[-1])
        if class_label is None:
            return coefs
        classes = [] if self.path.classes is None else label_list(self.path.classes)
        if len(classes) < 3:
            raise ValueError("class_label is for a path with more than two classes")
        if class_label not in classes:
            raise ValueError(f"class_label must be one of {classes}, got {class_label!r}")
        return coefs[:, [classes.index(class_label)]]

    def _names(self, given: Any) -> list[str]:
        """Those given are of the coefficients, or of X's columns."""
        terms: Terms = self.path._model._all_terms()
        if given is None:
            return terms.names
        names = list(map(str, given))
        if len(names) == terms.n_columns:
            return Terms(names, len(names), terms.levels).names
        if len(names) != terms.n_coefs:
            raise ValueError(f"feature_names has {len(names)} names for {terms.n_columns} features")
        return names


class CrossValidationDisplay:
    """The mean held-out score, and its standard error, against the penalty. Make one with
    `from_estimator`.

    Attributes
    ----------
    penalties, mean_scores, standard_errors : arrays of shape (n_l1_ratios, n_penalties)
        A score whose name starts with "neg_" is shown as the loss that it is.
    l1_ratios, chosen, parameter, score_name
    marks : dict
        The penalties "best" and "one standard error", at the best l1_ratio; and "chosen", if that
        is neither. `mark_lines_` has their lines.
    counts : array of shape (2, n_penalties), or None
        The best l1_ratio's penalties, and the number of features in use in the median fold.
    ax_, figure_ : matplotlib Axes and Figure
    count_ax_ : the axis along the top, or None
    lines_, fill_between_ : lists with an artist for each l1_ratio
    chosen_line_ : Line2D
    """

    __module__ = "fastreg"

    marks: Mapping[str, float] = MappingProxyType({})  # for older pickles
    counts: Array | None = None

    def __init__(
        self,
        *,
        penalties: Array,
        mean_scores: Array,
        standard_errors: Array,
        l1_ratios: Array,
        chosen: float,
        parameter: str,
        score_name: str,
        marks: Mapping[str, float] | None = None,
        counts: Array | None = None,
    ) -> None:
        self.penalties = penalties
        self.mean_scores = mean_scores
        self.standard_errors = standard_errors
        self.l1_ratios = l1_ratios
        self.chosen = chosen
        self.parameter = parameter
        self.score_name = score_name
        self.marks = dict(marks or {})
        self.counts = counts

    @classmethod
    def from_estimator(cls, estimator: Any, **options: Any) -> Self:
        """Plot a fitted `LogisticRegressionCV`, `ElasticNetCV` or `LassoCV`, or a Pipeline that
        ends in one, with the options of `plot`."""
        estimator = _last_step(estimator)
        if not isinstance(estimator, SEARCHES):
            raise TypeError(
                "estimator must be a LogisticRegressionCV, an ElasticNetCV or a LassoCV, "
                f"got {estimator!r}"
            )
        check_is_fitted(estimator)
        fitted, parameter = vars(estimator), estimator._plain_class._penalty_name
        means = mean_and_error(fitted["scores_"])[0]
        scoring = estimator.scoring or estimator._own_scoring
        name = scoring if isinstance(scoring, str) else "score"
        grids, ratio, marks = _choices_of(estimator)
        counts = None
        if "n_nonzero_" in fitted:  # older pickles lack it
            median = np.quantile(fitted["n_nonzero_"][:, ratio], 0.5, axis=0, method="lower")
            counts = np.array([grids[ratio], median])
        return cls(
            penalties=grids,
            mean_scores=-means if name.startswith("neg_") else means,
            standard_errors=fitted["standard_errors_"],
            l1_ratios=fitted["l1_ratios_"],
            chosen=fitted[f"{parameter}_"],
            parameter=parameter,
            score_name=name.removeprefix("neg_").replace("_", " "),
            marks=marks,
            counts=counts,
        ).plot(**options)

    def plot(self, ax: Any = None, **line_options: Any) -> Self:
        """`line_options` go to the lines of the mean scores."""
        ax = _axes(ax)
        self.lines_, self.fill_between_ = [], []
        for curve in zip(self.penalties, self.mean_scores, self.standard_errors, strict=True):
            points = np.array(curve)[:, _on_log_axis(curve[0])]
            penalties, means, errors = points[:, points[0].argsort()]
            (line,) = ax.plot(penalties, means, **_merged({"marker": "."}, line_options))
            band = ax.fill_between(
                penalties, means - errors, means + errors, color=line.get_color(), alpha=0.2, lw=0
            )
            self.lines_.append(line)
            self.fill_between_.append(band)
        drawn = self.mean_scores[np.isfinite(self.mean_scores)]
        if 0 < WIDE_SCORE_RATIO * drawn.min() < drawn.max():
            _use_log_scores(ax, drawn.max() / drawn.min())
        marks = self.marks or {"chosen": self.chosen}
        self.mark_lines_, mark_labels = _draw_marks(ax, marks, self.parameter)
        chosen = list(marks.values()).index(self.chosen)
        self.chosen_line_ = self.mark_lines_[chosen]
        self.count_ax_ = None
        if self.counts is not None:
            in_use = dict(self.counts.T.tolist())
            for k, penalty in enumerate(marks.values()):
                mark_labels[k] += f", {in_use[penalty]:,.0f} in use" if penalty in in_use else ""
            self.count_ax_ = _draw_counts(ax, self.counts)
        mark_labels[chosen] += " (chosen)" * ("chosen" not in marks)
        ax.set_xlabel(self.parameter)
        ax.set_ylabel(f"Held-out {self.score_name} ± standard error", parse_math=False)
        labels = [f"l1_ratio = {ratio:g}" for ratio in self.l1_ratios]
        _legend(ax, self.lines_ + self.mark_lines_, labels + mark_labels)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _choices_of(search: Any) -> tuple[Array, int, dict[str, float]]:
    """A grid for each l1_ratio, the index of the chosen one, and the penalties to mark."""
    means, errors = mean_and_error(search.scores_)
    grids = np.broadcast_to(getattr(search, f"{search._plain_class._penalty_name}s_"), means.shape)
    ratio = int(np.abs(search.l1_ratios_ - search.l1_ratio_).argmin())
    grid, marks = grids[ratio], {}
    strengths = 1 / grid if search._is_classifier else grid
    for name, within in zip(MARK_STYLES, (None, errors[[ratio]]), strict=True):
        marks[name] = float(grid[choose(means[[ratio]], within, strengths[None]).point])
    chosen = getattr(search, f"{search._plain_class._penalty_name}_")
    if chosen not in marks.values():  # the folds' mean, or a tie that the losses broke
        marks["chosen"] = chosen
    return grids, ratio, marks


def _draw_marks(ax: Any, marks: Mapping[str, float], parameter: str) -> tuple[list[Any], list[str]]:
    """The lines, and their labels."""
    lines, labels = [], []
    for name, penalty in marks.items():
        place = penalty if 0 < penalty < np.inf else np.nan
        lines.append(ax.axvline(place, color="0.3", ls=MARK_STYLES.get(name, "-"), lw=1))
        labels.append(f"{name}: {parameter} = {penalty:.3g}")
    return lines, labels


def _draw_counts(ax: Any, counts: Array) -> Any:
    """Above the grid's points that are nearest to even steps, so that labels keep apart."""
    penalties, in_use = counts[:, _on_log_axis(counts[0])]
    places = np.log(penalties)
    steps, width = np.linspace(places.min(), places.max(), N_COUNTS, retstep=True)
    nearest = np.abs(places[:, None] - steps).argmin(axis=0)
    shown = np.unique(nearest)
    shown = shown[places[shown].argsort()]
    shown = shown[np.diff(places[shown], prepend=-np.inf) > width / 2]
    top = ax.secondary_xaxis("top", functions=(np.asarray, np.asarray))  # the default cannot pickle
    top.set_ticks(penalties[shown], [f"{count:,.0f}" for count in in_use[shown]])
    top.tick_params(which="minor", top=False, labeltop=False)
    top.set_xlabel("Features in use, in the median fold")
    return top


def _axes(ax: Any) -> Any:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need matplotlib: pip install matplotlib") from error
        ax = pyplot.subplots(figsize=(8, 4.8), layout="constrained")[1]
    ax.set_xscale("log")
    return ax


def _use_log_scores(ax: Any, ratio: float) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    ax.set_yscale("log")
    if ratio < MANY_DECADES:  # powers of ten alone would give one or two labels
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())


def _on_log_axis(penalties: Array) -> Array:
    """No penalty at all, alpha = 0 or C = inf, has no place there."""
    is_drawn = (penalties > 0) & (penalties < np.inf)
    if not is_drawn.any():
        raise ValueError("There is no finite penalty above 0 to plot")
    return is_drawn


def _by_importance(coefs: Array) -> Array:
    """The features ever in use, from coefficients that start at the strongest penalty."""
    sizes = np.abs(coefs).max(axis=1)
    ranked = np.lexsort((-sizes.max(axis=0), (sizes > 0).argmax(axis=0)))
    return np.asarray(ranked[sizes.any(axis=0)[ranked]])


def _merged(style: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """matplotlib refuses a property that is given under two of its names."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    return style | normalize_kwargs(options, Line2D)


def _legend(ax: Any, handles: list[Any], labels: list[str], **options: Any) -> None:
    """Labels stay text: matplotlib would drop one that starts with _, and typeset $...$."""
    legend = ax.legend(handles, [" "] * len(labels), fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, usetex=False)


def _shortened(name: str) -> str:
    half = MAX_LABEL_LENGTH // 2  # one-hot names differ at their ends
    return name if len(name) <= MAX_LABEL_LENGTH else f"{name[:half]}…{name[1 - half :]}"
