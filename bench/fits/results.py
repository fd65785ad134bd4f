"""What a run of the fit benchmark found, and its JSON file."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.contenders import is_peer
from bench.fits.cases import Case
from bench.fits.task import MAX_GAP
from bench.saved import SavedRun

TIMED_OUT = "out of time"
MAX_MEMORY_SHARE = 0.15

Objective = float | list[float]  # A path or a cross-validation has one for each of its fits.


@dataclass(frozen=True)
class Setup:
    """One way to run a contender. `widened` gives it a float64 copy of float32 X."""

    contender: str
    solver: str = ""
    tol: float | None = None
    n_threads: int = 0
    widened: bool = False

    @property
    def label(self) -> str:
        return f"{self.contender} {self.solver}".strip()


@dataclass(frozen=True)
class Attempt:
    """`failure` is empty, `TIMED_OUT` (after `seconds`), or an error message."""

    setup: Setup
    seconds: float
    objective: Objective = math.inf
    n_iter: int = 0
    failure: str = ""


@dataclass
class FitResult:
    case: Case
    best_objective: Objective = math.inf
    attempts: list[Attempt] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    is_polished: bool = True  # Whether fastreg's tightest fit ran, to give a best known objective.
    n_nonzero: int = 0  # Of that fit's coefficients, at the weakest penalty.

    def add(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        self.best_objective = np.minimum(self.best_objective, attempt.objective).tolist()

    def gap(self, attempt: Attempt) -> float:
        """That of its worst fit."""
        if np.isinf(attempt.objective).any():
            return math.inf
        return float(np.max(np.divide(attempt.objective, self.best_objective))) - 1

    def reaches(self, attempt: Attempt) -> bool:
        return self.gap(attempt) <= MAX_GAP

    @property
    def ours(self) -> Attempt:
        attempts = [one for one in self.attempts if one.setup.contender == "fastreg"]
        return min(attempts, key=lambda one: (not one.failure, one.seconds))

    @property
    def peer_attempts(self) -> list[Attempt]:
        return [one for one in self.attempts if is_peer(one.setup.contender)]

    @property
    def winner(self) -> Attempt | None:
        """The fastest fit by a peer that reaches the gap."""
        return min(filter(self.reaches, self.peer_attempts), key=lambda a: a.seconds, default=None)

    @property
    def peer_seconds(self) -> float:
        """The winner's time. Without a winner, the time that the peers were stopped at, which is a
        lower bound only if every solver had its turn."""
        if winner := self.winner:
            return winner.seconds
        if self.untried:
            return math.nan
        stopped = [one.seconds for one in self.peer_attempts if one.failure == TIMED_OUT]
        return min(stopped, default=math.nan)

    def seconds_of(self, contender: str) -> float:
        """Its fastest fit that reaches the gap, or NaN."""
        own = (one for one in self.attempts if one.setup.contender == contender)
        return min((one.seconds for one in own if self.reaches(one)), default=math.nan)

    def speedup(self, over: str = "") -> float:
        """Over one contender, or the fastest peer. NaN unless fastreg's own answer is right.

        A peer that raced and did not reach the gap is no faster than the fastest.
        """
        seconds = self.seconds_of(over)
        has_lost = any(one.setup.contender == over for one in self.peer_attempts)
        if not over or (has_lost and math.isnan(seconds)):
            seconds = self.peer_seconds
        return seconds / self.ours.seconds if self.reaches(self.ours) else math.nan


@dataclass(frozen=True)
class PredictionResult:
    case: Case
    seconds: float
    peer_seconds: float

    def speedup(self) -> float:
        return self.peer_seconds / self.seconds


@dataclass(frozen=True)
class MemoryResult:
    case: Case
    x_bytes: int
    extra_bytes: int
    allowed_share: float = MAX_MEMORY_SHARE

    @property
    def share(self) -> float:
        return self.extra_bytes / self.x_bytes


@dataclass(frozen=True)
class Run(SavedRun):
    notes: list[str] = field(default_factory=list)
    fits: list[FitResult] = field(default_factory=list)
    predictions: list[PredictionResult] = field(default_factory=list)
    memory: list[MemoryResult] = field(default_factory=list)

    @property
    def results(self) -> list[Any]:
        return [*self.fits, *self.predictions, *self.memory]

    @property
    def suite(self) -> str:
        return self.results[0].case.suite if self.results else "fits"

    def group(self, name: str) -> list[Any]:
        return [result for result in self.results if result.case.group == name]

    @staticmethod
    def load(path: Path) -> "Run":
        saved = json.loads(path.read_text())
        for result in [*saved["fits"], *saved["predictions"], *saved["memory"]]:
            result["case"] = Case(**result["case"])
        for result in saved["fits"]:
            result["attempts"] = [
                Attempt(**attempt | {"setup": Setup(**attempt["setup"])})
                for attempt in result["attempts"]
            ]
        return Run(
            saved["environment"],
            saved["notes"],
            [FitResult(**result) for result in saved["fits"]],
            [PredictionResult(**result) for result in saved["predictions"]],
            [MemoryResult(**result) for result in saved["memory"]],
        )
