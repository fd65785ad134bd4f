"""The look that all plots share."""

from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

# Distinct for colour-blind readers too.
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
LEGEND_ENTRY_INCHES = 2.5


def panels(
    n_panels: int,
    n_columns: int,
    size: tuple[float, float] = (6.0, 4.0),
    heights: list[int] | None = None,
) -> tuple[Figure, list[Axes]]:
    """A grid of empty panels, each of `size` inches unless rows have relative `heights`."""
    n_columns = min(n_columns, n_panels)
    n_rows = -(-n_panels // n_columns)
    figure = Figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    grid = figure.add_gridspec(n_rows, n_columns, height_ratios=heights)
    axes = [figure.add_subplot(grid[index]) for index in range(n_panels)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.3)
        panel.set_axisbelow(True)
    return figure, axes


def plain_numbers(axis: Axis, suffix: str = "") -> None:
    """Label a logarithmic axis 1, 10, 100 instead of with exponents."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}{suffix}"))
    axis.set_minor_formatter(NullFormatter())


def save(figure: Figure, path: Path) -> None:
    """Write the figure, with one legend for all its panels."""
    entries: dict[str, Artist] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    if entries:
        labels = sorted(entries, key=str.lower)
        handles = [entries[label] for label in labels]
        n_columns = int(figure.get_figwidth() / LEGEND_ENTRY_INCHES)
        figure.legend(handles, labels, loc="outside lower center", ncols=n_columns, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
