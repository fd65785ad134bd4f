"""The plot of a path's coefficients, in scikit-learn's Display style."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastreg.inputs.labels import label_list
from fastreg.inputs.numeric import Array
from fastreg.inputs.terms import Terms

from ..pipelines import CROSS_FITTED, cross_fits, last_step, transformed
from .drawing import SEARCHES, axes, choices_of, draw_marks, legend, merged, on_log_axis
from .path import RegularizationPath, regularization_path

MAX_LABEL_LENGTH = 40
N_COLOURS = 10  # in matplotlib's cycle
LINE_STYLES = ("-", "--", "-.", ":")


class CoefficientPathDisplay:
    """A plot of each coefficient against the penalty.

    Make one with `from_estimator` or `from_path`. It needs matplotlib.

    Parameters
    ----------
    path : RegularizationPath
        The fits to draw.
    marks : dict, default=None
        Penalties to mark with a vertical line, by name.
    feature_names : list of str, default=None
        Names in place of the path's own, such as those that a Pipeline gives to its columns.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where the plot was drawn.
    lines_ : list of Line2D
        The lines of the named features, in the legend's order.
    other_lines_ : LineCollection
        The grey lines of the other features that are ever in use.
    mark_lines_ : list of Line2D
        The lines of `marks`.

    Examples
    --------
    >>> import fastreg
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> display = fastreg.CoefficientPathDisplay.from_estimator(fastreg.Lasso(), X, y, max_labels=3)
    >>> len(display.lines_)
    3
    """

    __module__ = "fastreg"

    marks: Mapping[str, float] = MappingProxyType({})  # for older pickles
    feature_names: Any = None

    def __init__(
        self,
        path: RegularizationPath,
        marks: Mapping[str, float] | None = None,
        feature_names: Any = None,
    ) -> None:
        self.path = path
        self.marks = dict(marks or {})
        self.feature_names = feature_names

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
        """Compute an estimator's `regularization_path`, and plot it.

        Parameters
        ----------
        estimator : estimator
            A model that `regularization_path` takes. Or a fitted `LogisticRegressionCV`,
            `ElasticNetCV` or `LassoCV`, or a Pipeline that ends in one, which gives the path at the
            chosen `l1_ratio`, with the search's choices marked.
        X, y, sample_weight, offset
            The data, as for the estimator's `fit`.
        penalties : int or array-like, default=None
            As in `regularization_path`. The default is a search's own grid, and otherwise 100.
        eps : float, default=None
            As in `regularization_path`.
        **options
            They are passed to `plot`.

        Returns
        -------
        CoefficientPathDisplay
            The display, which has been drawn.
        """
        search, chain, names = last_step(estimator)
        marks = None
        if isinstance(search, SEARCHES):
            check_is_fitted(search)
            if cross_fits(estimator):
                raise ValueError(
                    f"{CROSS_FITTED}. Pass that step, and pipeline[:-1].fit_transform(X, y) as X"
                )
            estimator, X = search, transformed(chain, X)
            grids, ratio, marks = choices_of(estimator)
            penalties = grids[ratio] if penalties is None and eps is None else penalties
            (estimator,) = estimator._plain_models(estimator.l1_ratio_, "l1_ratio_")
        penalties = 100 if penalties is None else penalties
        path = regularization_path(
            estimator, X, y, sample_weight, offset=offset, penalties=penalties, eps=eps
        )
        return cls(path, marks, names).plot(**options)

    @classmethod
    def from_path(cls, path: RegularizationPath, **options: Any) -> Self:
        """Plot a path that has been computed.

        Parameters
        ----------
        path : RegularizationPath
            The result of `regularization_path`.
        **options
            They are passed to `plot`.

        Returns
        -------
        CoefficientPathDisplay
            The display, which has been drawn.
        """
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
        """Draw the path.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, in a new figure.
        feature_names : list of str, default=None
            Names for X's columns or for the coefficients, in place of the path's own.
        max_labels : int, default=10
            How many features to colour and name: the first to enter or, among equals, the largest.
        class_label : class label, default=None
            With more than two classes, the one to draw. By default all are drawn, and a feature's
            lines share a colour.
        raw_units : bool, default=False
            A model with `standardize=True` is drawn on the standardised scale, where features can
            be compared. True draws it in X's units.
        **line_options
            matplotlib's properties for the named features' lines.

        Returns
        -------
        CoefficientPathDisplay
            The display, which has been drawn.
        """
        path = self.path
        is_drawn = on_log_axis(path.penalties)
        penalties = path.penalties[is_drawn]
        order = np.argsort(penalties)
        coefs = self._coefs_of(class_label)[np.flatnonzero(is_drawn)[order]]
        penalties, title = penalties[order], "Coefficient"
        if path.deviations is not None and not raw_units:
            coefs, title = coefs * path.deviations, "Standardised coefficient"
        names = self._names(self.feature_names if feature_names is None else feature_names)
        ranked = _by_importance(coefs if path.parameter == "C" else coefs[::-1])
        named, others = ranked[:max_labels], ranked[max_labels:]

        ax = axes(ax)
        from matplotlib.collections import LineCollection

        rest = coefs[:, :, others].reshape(len(penalties), -1).T
        segments = np.stack(np.broadcast_arrays(penalties, rest[rest.any(axis=1)]), axis=-1)
        self.other_lines_ = LineCollection(list(segments), colors="0.8", linewidths=0.6, zorder=1)
        ax.add_collection(self.other_lines_)
        ax.axhline(0, color="0.3", linewidth=0.6, zorder=1)
        self.lines_ = []
        for rank, column in enumerate(named):
            dashes = LINE_STYLES[rank // N_COLOURS % len(LINE_STYLES)]
            style = merged({"color": f"C{rank}", "linestyle": dashes}, line_options)
            self.lines_.append(ax.plot(penalties, coefs[:, :, column], **style)[0])
        ax.autoscale_view()
        of_class = "" if class_label is None else f" of class {class_label}"
        ax.set_xlabel(path.parameter)
        ax.set_ylabel(title + of_class, parse_math=False)
        handles, labels = list(self.lines_), [_shortened(names[column]) for column in named]
        if len(others):
            handles, labels = [*handles, self.other_lines_], [*labels, f"{len(others):,} more"]
        self.mark_lines_, mark_labels = draw_marks(ax, self.marks, path.parameter)
        handles, labels = handles + self.mark_lines_, labels + mark_labels
        if handles:
            legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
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


def _by_importance(coefs: Array) -> Array:
    """The features ever in use, from coefficients that start at the strongest penalty."""
    sizes = np.abs(coefs).max(axis=1)
    ranked = np.lexsort((-sizes.max(axis=0), (sizes > 0).argmax(axis=0)))
    return np.asarray(ranked[sizes.any(axis=0)[ranked]])


def _shortened(name: str) -> str:
    half = MAX_LABEL_LENGTH // 2  # one-hot names differ at their ends
    return name if len(name) <= MAX_LABEL_LENGTH else f"{name[:half]}…{name[1 - half :]}"
