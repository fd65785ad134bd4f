"""Turn the JSON of `pytest bench --benchmark-json=FILE` into backends.{md,png}."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench import cli, markdown, plotting

COLORS = {"loops": plotting.ORANGE, "NumPy": plotting.GREEN, "fastreg": plotting.BLUE}
BASELINES = ("NumPy", "loops")
LEGEND = (
    "`loops` is `fastreg.reference.loops`, timed on the small cases only. `NumPy` is "
    "`fastreg.reference.vectorized`, or for the head `fastreg.reference.head` in float64, at the "
    "better of 1 BLAS thread and all threads. "
    "Each time is the fastest round. Both are written to be read: `python -m bench.kernels` has "
    "peers that are written for speed."
)

Seconds = dict[str, float]  # By backend.
Tasks = dict[str, dict[str, Seconds]]  # By task, then by case.


def collect(benchmarks: list[dict[str, Any]]) -> Tasks:
    tasks: Tasks = {}
    for benchmark in benchmarks:
        task, case, backend = (benchmark["extra_info"][key] for key in ("task", "case", "backend"))
        seconds = tasks.setdefault(task, {}).setdefault(case, {})
        seconds[backend] = min(seconds.get(backend, math.inf), benchmark["stats"]["min"])
    return tasks


def speedups(cases: Iterable[Seconds]) -> list[str]:
    """For each baseline, the geometric mean over the cases where both it and fastreg ran."""
    timed = [seconds for seconds in cases if "fastreg" in seconds]
    ratios = ([s[name] / s["fastreg"] for s in timed if name in s] for name in BASELINES)
    return [markdown.ratio(geometric_mean(values)) if values else "" for values in ratios]


def case_row(case: str, seconds: Seconds) -> list[str]:
    times = (markdown.duration(seconds[name]) if name in seconds else "" for name in COLORS)
    return [case, *times, *speedups([seconds])]


def plot(tasks: Tasks, path: Path) -> None:
    heights = [len(cases) + 1 for cases in tasks.values()]
    size = (10.0, 0.8 + 0.23 * sum(heights) / len(tasks))
    figure, panels = plotting.panels(len(tasks), n_columns=1, size=size, heights=heights)
    for panel, (task, cases) in zip(panels, tasks.items(), strict=True):
        for backend, color in COLORS.items():
            times = [1e3 * seconds.get(backend, math.nan) for seconds in cases.values()]
            panel.plot(times, list(cases), "o", color=color, label=backend)
        panel.set(title=task, xscale="log", xlabel="milliseconds (less is better)")
        panel.set_ylim(len(cases) - 0.5, -0.5)
        plotting.plain_numbers(panel.xaxis)
    plotting.save(figure, path)


def publish(saved: dict[str, Any], folder: Path) -> None:
    tasks = collect(saved["benchmarks"])
    if not tasks:
        raise SystemExit("the file holds no benchmarks")
    against = [f"fastreg against {name}" for name in BASELINES]
    means = [[task, *speedups(cases.values())] for task, cases in tasks.items()]
    means.append(["All", *speedups(s for cases in tasks.values() for s in cases.values())])
    blocks = [
        "# Python loops, NumPy and the kernels",
        markdown.table(["geometric mean", *against], means),
        LEGEND,
        "![Time of each backend on each case](backends.png)",
    ]
    for task, cases in tasks.items():
        rows = (case_row(case, seconds) for case, seconds in cases.items())
        blocks += [f"## {task}", markdown.table(["case", *COLORS, *against], rows)]
    blocks.append(markdown.environment_section(saved["machine_info"]["environment"]))
    plot(tasks, folder / "backends.png")
    markdown.publish(folder / "backends.md", blocks)


def main() -> None:
    parser = cli.new_parser("bench.report", __doc__)
    parser.add_argument("json", type=Path)
    options = parser.parse_args()
    publish(json.loads(options.json.read_text()), options.out)


if __name__ == "__main__":
    main()
