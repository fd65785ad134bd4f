"""What the plots of paths and of scores share: axes, legends, and a search's choices."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastreg.fitting.choice import choose, mean_and_error
from fastreg.inputs.numeric import Array

from .elastic_net_cv import ElasticNetCV
from .logistic_cv import LogisticRegressionCV

MARK_STYLES = {"best": "--", "one standard error": ":"}
SEARCHES = (LogisticRegressionCV, ElasticNetCV)


def choices_of(search: Any) -> tuple[Array, int, dict[str, float]]:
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


def draw_marks(ax: Any, marks: Mapping[str, float], parameter: str) -> tuple[list[Any], list[str]]:
    """The lines, and their labels."""
    lines, labels = [], []
    for name, penalty in marks.items():
        place = penalty if 0 < penalty < np.inf else np.nan
        lines.append(ax.axvline(place, color="0.3", ls=MARK_STYLES.get(name, "-"), lw=1))
        labels.append(f"{name}: {parameter} = {penalty:.3g}")
    return lines, labels


def axes(ax: Any) -> Any:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need matplotlib: pip install matplotlib") from error
        ax = pyplot.subplots(figsize=(8, 4.8), layout="constrained")[1]
    ax.set_xscale("log")
    return ax


def on_log_axis(penalties: Array) -> Array:
    """No penalty at all, alpha = 0 or C = inf, has no place there."""
    is_drawn = (penalties > 0) & (penalties < np.inf)
    if not is_drawn.any():
        raise ValueError("There is no finite penalty above 0 to plot")
    return is_drawn


def merged(style: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """matplotlib refuses a property that is given under two of its names."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    return style | normalize_kwargs(options, Line2D)


def legend(ax: Any, handles: list[Any], labels: list[str], **options: Any) -> None:
    """Labels stay text: matplotlib would drop one that starts with _, and typeset $...$."""
    drawn = ax.legend(handles, [" "] * len(labels), fontsize="small", **options)
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, usetex=False)
