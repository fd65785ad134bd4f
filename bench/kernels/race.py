"""Time the contenders of a case close together, each in its own process."""

import math
from collections.abc import Sequence

from bench.contenders import Lanes, is_peer
from bench.environment import last_level_cache_bytes
from bench.kernels import entrant
from bench.kernels.answers import agrees, expected_answer
from bench.kernels.contenders import Contender
from bench.kernels.machine import read_bandwidth
from bench.kernels.problems import Case, make_data
from bench.kernels.results import Result, Timing
from bench.worker import Worker

TURN_SECONDS = 0.015
SLOW_CALL_SECONDS = 0.1  # A call this long averages out interruptions by itself.
CONTENTION = 1.5  # Further behind than this, more turns will not change who counts.


class Race(Lanes[Contender]):
    """Contenders take short turns in rounds, so that a noisy moment does not hit one alone."""

    def __init__(self, contenders: Sequence[Contender], n_rounds: int) -> None:
        super().__init__(contenders)
        self.n_rounds = n_rounds
        self.notes: list[str] = []

    def run(self, case: Case) -> Result:
        entries = self._load_and_check(case)
        timings = [Timing(one.name, n_threads, math.inf) for one, _, n_threads in entries]
        for round_index in range(self.n_rounds):
            for index, (contender, worker, n_threads) in enumerate(entries):
                if _deserves_turn(timings[index], timings, round_index):
                    timing = _take_turn(case, contender, worker, n_threads)
                    timings[index] = min(timings[index], timing, key=lambda one: one.seconds)
        return Result(case, timings)

    def _load_and_check(self, case: Case) -> list[tuple[Contender, Worker, int]]:
        cases = [one.instead(case) if one.instead else case for one, _ in self.lanes]
        for (contender, worker), own in zip(self.lanes, cases, strict=True):
            worker.submit(entrant.load, contender, own)
        expected = {own: expected_answer(own, make_data(own)) for own in set(cases)}
        entries = []
        for (contender, worker), own in zip(self.lanes, cases, strict=True):
            for n_threads, answer in worker.result().items():
                if agrees(answer, expected[own], own.real):
                    entries.append((contender, worker, n_threads))
                elif contender.library == "fastreg":
                    raise AssertionError(f"fastreg's answer is wrong on {own.name}")
                else:
                    self.notes.append(
                        f"{contender.name} ({n_threads} threads) is left out of {case.name}: "
                        "its answer is inaccurate."
                    )
        return entries


def _take_turn(case: Case, contender: Contender, worker: Worker, n_threads: int) -> Timing:
    is_streamed = contender.name == "fastreg" and case.n_bytes > last_level_cache_bytes()
    before = read_bandwidth() if is_streamed else 0.0
    seconds = worker.call(entrant.measure, contender, n_threads, TURN_SECONDS)
    after = read_bandwidth() if is_streamed else 0.0
    return Timing(contender.name, n_threads, seconds, max(before, after))


def _deserves_turn(timing: Timing, timings: list[Timing], round_index: int) -> bool:
    """Later rounds go to those that a target can depend on: fastreg and the two fastest peers."""
    if round_index == 0 or not is_peer(timing.contender):
        return True
    if round_index == 1 and timing.seconds < SLOW_CALL_SECONDS:
        return True
    peers = {other.contender for other in timings if is_peer(other.contender)}
    best = {peer: min(t.seconds for t in timings if t.contender == peer) for peer in peers}
    runner_up = sorted(best.values())[:2][-1]
    return timing.seconds <= CONTENTION * min(runner_up, best[timing.contender])
