"""A run of the peer benchmark as Markdown and a plot."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from matplotlib.axes import Axes

from bench import markdown, plotting
from bench.kernels.cases import make_groups
from bench.kernels.machine import Limits
from bench.kernels.results import Result, Run
from bench.kernels.targets import verdicts
from bench.markdown import duration, percent
from bench.shapes import LAYOUT_NAMES
from bench.verdicts import verdict_table

LEGEND = (
    "Each time is the best of several turns. A peer's is the better of 1 thread and all threads, "
    "with the winning count in brackets. *Speed-up* is against the fastest peer; below 1x, in "
    "bold, fastreg loses. *Of limit* is the longer of (bytes of X / read bandwidth) and "
    "(flops / FMA rate), divided by fastreg's time; it can pass 100% when X stays in cache."
)
COLORS = {"logistic": plotting.BLUE, "softmax": plotting.ORANGE, "squared": plotting.GREEN}
MARKERS = {"C": "o", "F": "^", "csr": "s"}
TITLES = {name: group.title for name, group in make_groups(seed=0).items()}


def publish(run: Run, folder: Path) -> None:
    summary = verdict_table(verdicts(run))
    blocks = ["# Kernels against their peers", summary, *(f"- {note}" for note in run.notes)]
    if _plot(run, folder / "kernels.png"):
        blocks.append("![Speed-ups by size](kernels.png)")
    blocks += [markdown.environment_section(run.environment | run.limits.describe()), LEGEND]
    for name, results in run.groups.items():
        make_table = {"threads": _thread_table, "memory": _memory_table}.get(name, _peer_table)
        blocks += [f"## {TITLES[name]}", make_table(results, run.limits)]
    markdown.publish(folder / "kernels.md", blocks, summary, *run.notes)


def _peer_table(results: list[Result], limits: Limits) -> str:
    peers = sorted({peer for result in results for peer in result.peers}, key=str.lower)

    def row(result: Result) -> list[str]:
        seconds, fastest = result.seconds("fastreg"), [result.fastest([peer]) for peer in peers]
        return [
            result.case.name,
            duration(seconds),
            *(f"{duration(one.seconds)} ({one.n_threads})" if one else "" for one in fastest),
            markdown.speedup_cell(result.speedup()),
            percent(result.limits_then(limits).seconds(result.case) / seconds),
        ]

    return markdown.table(["case", "fastreg", *peers, "speed-up", "of limit"], map(row, results))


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
        return 100 * result.limits_then(run.limits).seconds(result.case) / result.seconds("fastreg")

    views: list[tuple[str, str, Callable[[Result], float]]] = [
        ("dense", "speed-up over the fastest peer", Result.speedup),
        ("dense", "share of the machine's limit", share),
        ("avx2", "speed-up over NumPy", Result.speedup),
        ("csr", "speed-up over SciPy", Result.speedup),
        ("activations", "speed-up over the fastest peer", Result.speedup),
        ("threads", "speed-up over one", lambda result: result.thread_speedup),
    ]
    views = [view for view in views if any(r.timings[1:] for r in run.groups.get(view[0], []))]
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
