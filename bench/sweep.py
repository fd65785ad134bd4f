"""Plot fastreg's share of the machine's limit over many shapes, to spot cliffs.

Writes sweep.{md,png}. The limit counts only reading X and the two products, so the share falls
smoothly where exp and log dominate; a cliff is a dip between neighbours.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bench import cli, environment, markdown, plotting
from bench.kernels.cases import loss_case
from bench.kernels.contenders import with_fastreg
from bench.kernels.machine import Limits, measure_limits
from bench.kernels.problems import Case, make_data
from bench.shapes import DENSE_FORMATS, LAYOUT_NAMES, Order
from bench.timing import best_seconds

FEATURES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 50, 64, 65, 100, 128, 200, 256]
FEATURES += [333, 512, 777, 1024, 1500, 2048, 3001, 4096, 8192, 12_001, 20_000]
CLASSES = (2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 25, 32, 33, 50, 64, 100, 129, 256, 501, 1000)
SAMPLES = tuple(size for power in range(6, 20) for size in (2**power, 3 * 2 ** (power - 1) + 1))
# X is far beyond the cache unless that would take too long.
MAX_BYTES, MAX_SAMPLES, MAX_PRODUCTS, MAX_SCORES = 160e6, 4_000_001, 4e8, 1e7
POINT_SECONDS = 0.025
COLORS = (plotting.BLUE, plotting.ORANGE, plotting.GREEN, plotting.PINK)

Format = tuple[str, Order]


@dataclass(frozen=True)
class Sweep:
    """For each dense format, a case at each point of the horizontal axis."""

    title: str
    axis: str
    cases: dict[Format, dict[Any, Case]]


def large_case(loss: str, form: Format, n_features: int, n_classes: int) -> Case:
    n_classes = n_classes if loss == "softmax" else 1
    n_samples = min(
        MAX_BYTES / (n_features * np.dtype(form[0]).itemsize),
        MAX_PRODUCTS / (n_features * n_classes),
        MAX_SCORES / n_classes,
        MAX_SAMPLES,
    )
    return loss_case(loss, *form, int(n_samples) | 1, n_features, n_classes)


def variations(case: Case) -> dict[str, Case]:
    return {
        "plain": case,
        "aligned": replace(case, start=0),
        "unaligned": replace(case, start=np.dtype(case.dtype).itemsize),
        "2^k rows": replace(case, n_samples=2 ** round(np.log2(case.n_samples))),
        "weights": replace(case, weighted=True),
        "soft y": replace(case, soft_labels=True),
        "saturated": replace(case, saturated=True),
    }


def make_sweeps() -> list[Sweep]:
    def label(loss: str, n_features: int | None = None) -> str:
        features = f", {n_features} features" if n_features else ""
        return loss + features + (", 10 classes" if loss == "softmax" else "")

    def by_features(loss: str) -> Sweep:
        cases = {f: {d: large_case(loss, f, d, 10) for d in FEATURES} for f in DENSE_FORMATS}
        return Sweep(label(loss), "features", cases)

    def by_classes(d: int) -> Sweep:
        cases = {f: {k: large_case("softmax", f, d, k) for k in CLASSES} for f in DENSE_FORMATS}
        return Sweep(f"softmax, {d} features", "classes", cases)

    def by_samples(loss: str, d: int) -> Sweep:
        cases = {f: {n: loss_case(loss, *f, n, d, 10) for n in SAMPLES} for f in DENSE_FORMATS}
        return Sweep(label(loss, d), "samples", cases)

    def by_variation(loss: str, d: int) -> Sweep:
        cases = {f: variations(large_case(loss, f, d, 10)) for f in DENSE_FORMATS}
        return Sweep(label(loss, d), "inputs", cases)

    return [
        *map(by_features, ("logistic", "squared", "softmax")),
        *map(by_classes, (20, 256)),
        by_samples("logistic", 48),
        by_samples("softmax", 48),
        by_variation("logistic", 8),
        by_variation("logistic", 256),
        by_variation("softmax", 64),
    ]


def percent_of_limit(case: Case, limits: Limits) -> float:
    call = with_fastreg.prepare(case, make_data(case))
    call()
    return 100 * limits.seconds(case) / best_seconds(call, POINT_SECONDS)


def measure_and_draw(sweep: Sweep, limits: Limits, panel: Axes) -> str:
    """Draw the sweep's lines, and return their values as a table."""
    points, columns = list(sweep.cases[DENSE_FORMATS[0]]), {}
    for ((dtype, layout), cases), color in zip(sweep.cases.items(), COLORS, strict=True):
        label = f"{dtype} {LAYOUT_NAMES[layout]}"
        columns[label] = [percent_of_limit(case, limits) for case in cases.values()]
        panel.plot(points, columns[label], ".-", color=color, linewidth=1, label=label)
    panel.axhline(100, color="black", linewidth=1)
    panel.set(title=sweep.title, xlabel=sweep.axis, ylabel="% of the limit", ylim=(0, None))
    if isinstance(points[0], int):
        panel.set_xscale("log")
        plotting.plain_numbers(panel.xaxis)
    rows = zip(points, *columns.values(), strict=True)
    return markdown.table(
        [sweep.axis, *columns],
        ([str(point), *(f"{share:.0f}%" for share in shares)] for point, *shares in rows),
    )


def main() -> None:
    parser = cli.new_parser("bench.sweep", __doc__)
    cli.add_filter(parser, "--only", 'such as "softmax.*by classes"')
    options = parser.parse_args()
    sweeps = {f"{sweep.title}, by {sweep.axis}": sweep for sweep in make_sweeps()}
    chosen = [name for name in sweeps if options.only.search(name)]
    if not chosen:
        parser.error("--only matches none of: " + "; ".join(sweeps))

    limits = measure_limits()
    figure, panels = plotting.panels(len(chosen), n_columns=2, size=(7.0, 3.2))
    blocks = [
        "# Share of the machine's limit",
        "![Share of the limit over shapes](sweep.png)",
        markdown.environment_section(environment.describe() | limits.describe()),
    ]
    for name, panel in zip(chosen, panels, strict=True):
        print(name, flush=True)
        blocks += [f"## {name}", measure_and_draw(sweeps[name], limits, panel)]
    plotting.save(figure, options.out / "sweep.png")
    markdown.publish(options.out / "sweep.md", blocks)


if __name__ == "__main__":
    main()
