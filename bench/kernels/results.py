"""What a run of the peer benchmark found, and its JSON file."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.contenders import is_peer
from bench.kernels.machine import Limits
from bench.kernels.problems import Case
from bench.saved import SavedRun


@dataclass(frozen=True)
class Timing:
    contender: str
    n_threads: int
    seconds: float
    bandwidth: float = 0.0  # of the machine, just before or after; only for X beyond the cache


@dataclass(frozen=True)
class Result:
    case: Case
    timings: list[Timing] = field(default_factory=list)
    extra_bytes: int = 0

    def fastest(self, contenders: Collection[str]) -> Timing | None:
        timings = [timing for timing in self.timings if timing.contender in contenders]
        return min(timings, key=lambda timing: timing.seconds, default=None)

    def seconds(self, *contenders: str) -> float:
        """The best time among these contenders, or NaN if none of them ran."""
        timing = self.fastest(contenders)
        return timing.seconds if timing else math.nan

    def seconds_on(self, n_threads: int) -> float:
        return next(timing.seconds for timing in self.timings if timing.n_threads == n_threads)

    def limits_then(self, limits: Limits) -> Limits:
        """The run's limits, with the bandwidth measured beside fastreg's turn if there is one."""
        timing = self.fastest(["fastreg"])
        return (
            replace(limits, bandwidth=timing.bandwidth) if timing and timing.bandwidth else limits
        )

    def share_of_limit(self, limits: Limits) -> float:
        return self.limits_then(limits).seconds(self.case) / self.seconds("fastreg")

    def share_of_bandwidth(self, limits: Limits) -> float:
        return self.limits_then(limits).read_seconds(self.case) / self.seconds("fastreg")

    @property
    def peers(self) -> set[str]:
        return {timing.contender for timing in self.timings if is_peer(timing.contender)}

    def speedup(self, *peers: str) -> float:
        """How many times faster fastreg is than the fastest of `peers`, by default of all."""
        return self.seconds(*(peers or self.peers)) / self.seconds("fastreg")

    @property
    def thread_speedup(self) -> float:
        return self.seconds_on(1) / self.seconds_on(2)


@dataclass(frozen=True)
class Run(SavedRun):
    limits: Limits
    groups: dict[str, list[Result]]
    notes: list[str]

    @property
    def suite(self) -> str:
        return "kernels"

    @staticmethod
    def load(path: Path) -> "Run":
        saved = json.loads(path.read_text())
        groups = {
            name: [
                Result(
                    Case(**result["case"]),
                    [Timing(**timing) for timing in result["timings"]],
                    result["extra_bytes"],
                )
                for result in results
            ]
            for name, results in saved["groups"].items()
        }
        return Run(saved["environment"], Limits(**saved["limits"]), groups, saved["notes"])
