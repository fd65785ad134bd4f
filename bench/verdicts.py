"""Whether the results of a run meet a target."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from bench.markdown import ratio, table


@dataclass(frozen=True)
class Verdict:
    """`met` is None when the run holds no case for the target."""

    subject: str
    target: str
    measured: str = ""
    met: bool | None = None
    worst: str = ""


def verdict_table(verdicts: Iterable[Verdict]) -> str:
    status = {True: "yes", False: "**no**", None: "not run"}
    return table(
        ["case", "target", "measured", "met", "worst case"],
        ([v.subject, v.target, v.measured, status[v.met], v.worst] for v in verdicts),
    )


def judge(
    subject: str,
    results: Iterable[Any],
    score: Callable[[Any], float],
    goal: float,
    *,
    on_average: bool = False,
    show: Callable[[float], str] = ratio,
) -> Verdict:
    """Every case must reach the goal, or with `on_average` their geometric mean must."""
    target = f"geometric mean {show(goal)}" if on_average else f"{show(goal)} on each"
    scored = [(score(result), result.case.name) for result in results]
    scored = [(value, name) for value, name in scored if not math.isnan(value)]
    if not scored:
        return Verdict(subject, target)
    mean = geometric_mean(value for value, _ in scored)
    lowest, name = min(scored)
    n_reached = sum(value >= goal for value, _ in scored)
    measured = f"geometric mean {show(mean)}; {n_reached} of {len(scored)} reach it"
    met = (mean if on_average else lowest) >= goal
    return Verdict(subject, target, measured, met, f"{show(lowest)}: {name}")
