"""The plot of a search's held-out scores, in scikit-learn's Display style."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastreg.fitting.choice import mean_and_error
from fastreg.inputs.numeric import Array

from ..pipelines import last_step
from .drawing import SEARCHES, axes, choices_of, draw_marks, legend, merged, on_log_axis

# Losses that span more are drawn on a log scale, or the worst would flatten the minimum.
WIDE_SCORE_RATIO = 10
MANY_DECADES = 1000
N_COUNTS = 12  # along the top of a plot


class CrossValidationDisplay:
    """A plot of a search's mean held-out score, and its standard error, against the penalty.

    Make one with `from_estimator`. It needs matplotlib.

    Parameters
    ----------
    penalties, mean_scores, standard_errors : ndarrays of shape (n_l1_ratios, n_penalties)
        A curve for each l1_ratio.
    l1_ratios : ndarray of shape (n_l1_ratios,)
        The curves' labels.
    chosen : float
        The penalty that the search chose.
    parameter, score_name : str
        The names of the penalty and of the score, for the axes.
    marks : dict, default=None
        Penalties to mark with a vertical line, by name. One of them must be `chosen`.
    counts : ndarray of shape (2, n_penalties), default=None
        The best l1_ratio's penalties, and the number of features in use in the median fold.
    best_l1_ratio : float, default=None
        The l1_ratio of `marks` and `counts`, which is named if there are several.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where the plot was drawn.
    count_ax_ : matplotlib axis or None
        The axis along the top, which shows `counts`.
    lines_, fill_between_ : lists of artists
        The mean score and its band, for each l1_ratio.
    mark_lines_, chosen_line_ : list of Line2D, and Line2D
        The lines of `marks`, and among them that of `chosen`.

    Examples
    --------
    >>> import fastreg
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> search = fastreg.LassoCV(alphas=20).fit(X, y)
    >>> list(fastreg.CrossValidationDisplay.from_estimator(search).marks)
    ['best', 'one standard error']
    """

    __module__ = "fastreg"

    marks: Mapping[str, float] = MappingProxyType({})  # for older pickles
    counts: Array | None = None
    best_l1_ratio: float | None = None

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
        best_l1_ratio: float | None = None,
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
        self.best_l1_ratio = best_l1_ratio

    @classmethod
    def from_estimator(cls, estimator: Any, **options: Any) -> Self:
        """Plot the scores of a fitted search. One whose name starts with "neg_" is shown as a loss.

        Parameters
        ----------
        estimator : LogisticRegressionCV, ElasticNetCV or LassoCV
            The fitted search, or a Pipeline that ends in one.
        **options
            They are passed to `plot`.

        Returns
        -------
        CrossValidationDisplay
            The display, which has been drawn.
        """
        estimator = last_step(estimator)[0]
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
        grids, ratio, marks = choices_of(estimator)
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
            best_l1_ratio=fitted["l1_ratios_"][ratio],
        ).plot(**options)

    def plot(self, ax: Any = None, **line_options: Any) -> Self:
        """Draw the scores.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, in a new figure.
        **line_options
            matplotlib's properties for the lines of the mean scores.

        Returns
        -------
        CrossValidationDisplay
            The display, which has been drawn.
        """
        ax = axes(ax)
        self.lines_, self.fill_between_ = [], []
        for curve in zip(self.penalties, self.mean_scores, self.standard_errors, strict=True):
            points = np.array(curve)[:, on_log_axis(curve[0])]
            penalties, means, errors = points[:, points[0].argsort()]
            (line,) = ax.plot(penalties, means, **merged({"marker": "."}, line_options))
            band = ax.fill_between(
                penalties, means - errors, means + errors, color=line.get_color(), alpha=0.2, lw=0
            )
            self.lines_.append(line)
            self.fill_between_.append(band)
        drawn = self.mean_scores[np.isfinite(self.mean_scores)]
        if 0 < WIDE_SCORE_RATIO * drawn.min() < drawn.max():
            _use_log_scores(ax, drawn.max() / drawn.min())
        marks = self.marks or {"chosen": self.chosen}
        self.mark_lines_, mark_labels = draw_marks(ax, marks, self.parameter)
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
        if len(labels) > 1 and self.best_l1_ratio in self.l1_ratios:
            labels[list(self.l1_ratios).index(self.best_l1_ratio)] += " (best)"
        legend(ax, self.lines_ + self.mark_lines_, labels + mark_labels)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _draw_counts(ax: Any, counts: Array) -> Any:
    """Above the grid's points that are nearest to even steps, so that labels keep apart."""
    penalties, in_use = counts[:, on_log_axis(counts[0])]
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


def _use_log_scores(ax: Any, ratio: float) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    ax.set_yscale("log")
    if ratio < MANY_DECADES:  # powers of ten alone would give one or two labels
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
