"""Find the fastest way in which any peer reaches the gap, in few and short attempts.

Only the fastest counts, so likely winners go first and an attempt is stopped once it is slower
than the best so far. Each solver starts loose and is tightened until it reaches the gap.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bench.environment import THREAD_COUNTS
from bench.fits.contenders import Solver
from bench.fits.results import TIMED_OUT, Attempt, FitResult, Setup
from bench.fits.task import MAX_GAP

# A first fit touches fresh memory, so it may overrun the best time and still win when repeated.
SLACK_FACTOR, SLACK_SECONDS = 1.25, 0.05
N_FINALISTS, QUICK_SECONDS = 3, 0.2
SLOW_SECONDS = 2.0  # A fit this long averages out noise, and the start of its threads.
FIT_SHARE = 0.3  # Of a case's time, for one fit, while no peer has reached the gap.
LOOSEST, TIGHTEST = 1.0, 1e-16
NARROW_BRACKET = 4  # Tolerances closer than this factor take about the same time.
MAX_STALLS = 2  # Tighter tolerances in a row that gain nothing: the solver can do no better.


@dataclass
class Search:
    """`attempt(setup, limit)` runs one fit; all of them are recorded in `result`."""

    result: FitResult
    attempt: Callable[[Setup, float], Attempt]
    budget: float
    clock: Callable[[], float] = time.perf_counter

    def run(self, solvers: Sequence[tuple[str, Solver]]) -> None:
        self._deadline = self.clock() + self.budget
        for contender, solver in sorted(solvers, key=lambda entry: entry[1].rank):
            # One thread first: thread pools that fight each other lose more than they can gain.
            thread_counts = list(THREAD_COUNTS) if solver.is_threaded else [1]
            if solver.threads_first:
                thread_counts.reverse()
            setup = Setup(contender, solver.name, solver.tol, thread_counts[0])
            if self._is_late():
                self.result.untried.append(setup.label)
                continue
            has_stalled = self._tune(setup, thread_counts)
            if has_stalled and self.result.case.dtype == "float32":
                self._tune(replace(setup, widened=True), thread_counts)

    def _is_late(self) -> bool:
        return self.clock() >= self._deadline

    def _try(self, setup: Setup) -> Attempt:
        winner = self.result.winner
        limit = with_slack(winner.seconds) if winner else FIT_SHARE * self.budget
        attempt = self.attempt(setup, limit)
        self.result.add(attempt)
        return attempt

    def _tune(self, setup: Setup, thread_counts: list[int]) -> bool:
        """Return whether the solver ends, however tight its tolerance, short of the gap."""
        other_counts = thread_counts[1:]
        too_loose, last_gap, n_stalls = None, math.inf, 0
        while True:
            attempt = self._try(setup)
            if attempt.seconds > SLOW_SECONDS:
                other_counts = [count for count in other_counts if count > setup.n_threads]
            if attempt.failure == TIMED_OUT and other_counts and not self._is_late():
                setup = replace(setup, n_threads=other_counts.pop())
                continue
            if attempt.failure:
                return False
            if self.result.reaches(attempt):
                break
            gap = self.result.gap(attempt)
            n_stalls = n_stalls + 1 if gap >= 0.99 * last_gap else 0
            if setup.tol is None or setup.tol <= TIGHTEST or n_stalls == MAX_STALLS:
                return True
            if self._is_late():
                self.result.untried.append(f"{setup.label} (tighter)")
                return False
            too_loose, last_gap = setup.tol, gap
            setup = replace(setup, tol=setup.tol * _tightening(gap))
        setup = self._loosen(attempt, too_loose)
        for n_threads in other_counts:
            self._try(replace(setup, n_threads=n_threads))
        return False

    def _loosen(self, reached: Attempt, too_loose: float | None) -> Setup:
        """Bisect for the loosest tolerance that still reaches the gap."""
        while (tol := reached.setup.tol) and tol < LOOSEST and not self._is_late():
            if too_loose and too_loose < NARROW_BRACKET * tol:
                break
            looser = math.sqrt(tol * too_loose) if too_loose else 10 * tol
            attempt = self._try(replace(reached.setup, tol=looser))
            if self.result.reaches(attempt):
                reached = attempt
            else:
                too_loose = looser
        return reached.setup


def with_slack(seconds: float) -> float:
    return SLACK_FACTOR * seconds + SLACK_SECONDS


def finalists(result: FitResult) -> list[Attempt]:
    """The winner; if it is so quick that a cold start blurs the order, its nearest rivals too."""
    if result.peer_seconds > SLOW_SECONDS:
        return []
    fastest: dict[Setup, Attempt] = {}
    for one in sorted(filter(result.reaches, result.peer_attempts), key=lambda a: a.seconds):
        if one.seconds <= with_slack(result.peer_seconds):
            fastest.setdefault(replace(one.setup, tol=None), one)
    return list(fastest.values())[: N_FINALISTS if result.peer_seconds < QUICK_SECONDS else 1]


def _tightening(gap: float) -> float:
    """Most tolerances bound a gradient, and the gap goes as its square."""
    return min(max(math.sqrt(MAX_GAP / gap) / 2, 0.01), 0.3)
