"""A run of the peer benchmark as Markdown and a plot."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from matplotlib.axes import Axes

from bench import markdown, plotting
from bench.contenders import is_peer
from bench.harness import Page, write_page
from bench.kernels.cases import make_groups
from bench.kernels.machine import Limits
from bench.kernels.results import Result, Run
from bench.kernels.targets import verdicts
from bench.markdown import duration, percent
from bench.shapes import LAYOUT_NAMES

LEGEND = (
    "Each time is the best of several turns. A peer's is the better of 1 thread and all threads, "
    "with the winning count in brackets. *Speed-up* is against the fastest peer; below 1x, in "
    "bold, fastreg loses. *Of limit* is the longer of (bytes of X / read bandwidth) and "
    "(flops / FMA rate), divided by fastreg's time; it can pass 100% when X stays in cache. "
    "A further column of fastreg's is a yardstick, and no peer. Peers get narrow dtypes as "
    "float32, converted beforehand. scikit-learn's Hessian product reuses a curvature that is not "
    "timed."
)
COLORS = {"logistic": plotting.BLUE, "softmax": plotting.ORANGE, "squared": plotting.GREEN}
MARKERS = {"C": "o", "F": "^", "csr": "s"}
TITLES = {name: group.title for name, group in make_groups(seed=0).items()}


def publish(run: Run, folder: Path) -> None:
    tables = {"threads": _thread_table, "memory": _memory_table}
    sections = {
        TITLES[name]: tables.get(name, _peer_table)(results, run.limits)
        for name, results in run.groups.items()
    }
    heading, described = "Kernels against their peers", run.environment | run.limits.describe()
    page = Page(heading, verdicts(run), run.notes, partial(_plot, run), described, LEGEND, sections)
    write_page(page, folder, run.suite)


def _peer_table(results: list[Result], limits: Limits) -> str:
    names = {timing.contender for result in results for timing in result.timings}
    ours = sorted(name for name in names if not is_peer(name))
    peers = sorted(filter(is_peer, names), key=str.lower)

    def row(result: Result) -> list[str]:
        fastest = [result.fastest([peer]) for peer in peers]
        return [
            result.case.name,
            *(duration(result.seconds(name)) for name in ours),
            *(f"{duration(one.seconds)} ({one.n_threads})" if one else "" for one in fastest),
            markdown.speedup_cell(result.speedup()),
            percent(result.share_of_limit(limits)),
        ]

    speedups = [result.speedup() for result in results if result.peers]
    means = [
        markdown.speedup_cell(geometric_mean(speedups or [math.nan])),
        percent(geometric_mean(result.share_of_limit(limits) for result in results)),
    ]
    rows = [*map(row, results), ["geometric mean", *[""] * len(names), *means]]
    return markdown.table(["case", *ours, *peers, "speed-up", "of limit"], rows)


def _thread_table(results: list[Result], _: Limits) -> str:
    return markdown.table(
        ["case", "1 thread", "2 threads", "speed-up"],
        (
            [
                result.case.name,
                *(duration(result.seconds_on(n_threads)) for n_threads in (1, 2)),
                markdown.speedup_cell(result.thread_speedup),
            ]
            for result in results
        ),
    )


def _memory_table(results: list[Result], _: Limits) -> str:
    return markdown.table(
        ["case", "X", "rise in peak resident memory"],
        (
            [r.case.name, f"{r.case.n_bytes >> 20} MiB", f"{r.extra_bytes >> 10} KiB"]
            for r in results
        ),
    )


def _plot(run: Run, path: Path) -> bool:
    """Return whether there was anything to draw."""

    def share(result: Result) -> float:
        return 100 * result.share_of_limit(run.limits)

    views: list[tuple[str, str, Callable[[Result], float]]] = [
        ("dense", "speed-up over the fastest peer", Result.speedup),
        ("dense", "share of the machine's limit", share),
        ("classes", "share of the machine's limit", share),
        ("columns", "share of the machine's limit", share),
        ("models", "speed-up over the fastest peer", Result.speedup),
        ("hessp", "speed-up over the fastest peer", Result.speedup),
        ("head", "speed-up over PyTorch", Result.speedup),
        ("avx2", "speed-up over NumPy", Result.speedup),
        ("csr", "speed-up over SciPy", Result.speedup),
        ("activations", "speed-up over the fastest peer", Result.speedup),
        ("threads", "speed-up over one", lambda result: result.thread_speedup),
    ]
    views = [
        (name, quantity, value)
        for name, quantity, value in views
        if any(math.isfinite(value(result)) for result in run.groups.get(name, []))
    ]
    if not views:
        return False
    figure, panels = plotting.panels(len(views), n_columns=2)
    for panel, (name, quantity, value) in zip(panels, views, strict=True):
        _scatter(panel, run.groups[name], value)
        panel.set(title=f"{TITLES[name]}: {quantity}", xscale="log", xlabel="size of X in MB")
        plotting.plain_numbers(panel.xaxis)
        if value is share:
            panel.axhline(100, color="black", linewidth=1)
            panel.set_ylim(bottom=0)
        else:
            panel.axhline(1, color="black", linewidth=1)
            panel.set_yscale("log", base=2)
            panel.set_ylim(min(0.9, panel.get_ylim()[0]), max(2.2, panel.get_ylim()[1]))
        plotting.plain_numbers(panel.yaxis, "%" if value is share else "x")
    plotting.save(figure, path)
    return True


def _scatter(panel: Axes, results: list[Result], value: Callable[[Result], float]) -> None:
    points = defaultdict(list)
    for result in results:
        model = result.case.model.removeprefix("log_").replace("sigmoid", "logistic")
        points[model, result.case.layout].append((result.case.n_bytes / 1e6, value(result)))
    for (model, layout), series in sorted(points.items()):
        panel.scatter(
            *zip(*series, strict=True),
            color=COLORS[model],
            marker=MARKERS[layout],
            alpha=0.8,
            label=f"{model}, {LAYOUT_NAMES[layout]}",
        )
