"""Whether the results of a run meet a target."""

import math
import operator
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
    floor: float | None = None,
    at_most: bool = False,
    show: Callable[[float], str] = ratio,
) -> Verdict:
    """Every case must reach the goal, or with `on_average` their geometric mean must, and then
    each the `floor`. With `at_most`, a lower score is better."""
    target = f"geometric mean {show(goal)}" if on_average else f"{show(goal)} on each"
    target = "at most " * at_most + target + (f", none under {show(floor)}" if floor else "")
    scored = [(score(result), result.case.name) for result in results]
    scored = [(value, name) for value, name in scored if not math.isnan(value)]
    if not scored:
        return Verdict(subject, target)
    reaches = operator.le if at_most else operator.ge
    mean = geometric_mean(value for value, _ in scored)
    worst, name = max(scored) if at_most else min(scored)
    n_reached = sum(reaches(value, goal) for value, _ in scored)
    measured = f"geometric mean {show(mean)}; {n_reached} of {len(scored)} reach it"
    met = reaches(mean if on_average else worst, goal) and worst >= (floor or 0)
    return Verdict(subject, target, measured, bool(met), f"{show(worst)}: {name}")
