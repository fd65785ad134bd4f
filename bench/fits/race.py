"""Race fastreg against the peers on one fit, each contender in its own process."""

import pickle
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.contenders import Lanes, is_peer
from bench.fits import entrant, frames
from bench.fits.cases import Case, make_data, make_task
from bench.fits.contenders import EARLIER, FASTREG, Contender, Outcome, Solver
from bench.fits.results import Attempt, FitResult, Setup
from bench.fits.search import Search, finalists, with_slack
from bench.fits.task import Task, objective, weakest_coef

DEFAULTS = Setup("fastreg")
POLISHED = Setup("fastreg", tol=1e-12, widened=True)  # The first best known objective.
FASTREG_LIMIT_SECONDS = 90.0
SEARCH_TURN_SECONDS = 0.02
FINAL_TURN_SECONDS = 0.3


def judged(task: Task, X: Any, y: Any, setup: Setup, outcome: Outcome) -> Attempt:
    seconds, model, failure = outcome
    if model is None:
        return Attempt(setup, seconds, failure=failure)
    return Attempt(setup, seconds, objective(task, X, y, model), model.n_iter)


class Race(Lanes[Contender]):
    def __init__(self, others: Sequence[Contender]) -> None:
        super().__init__([FASTREG, *others])
        self._others = others
        self._lanes = {lane[0].name: lane for lane in self.lanes}

    def run(self, case: Case, budget: float) -> FitResult:
        """The search among the peers starts no new solver after `budget` seconds."""
        X, y = make_data(case)
        task = make_task(case, X, y)
        with tempfile.NamedTemporaryFile(prefix="fastreg-bench-") as file:
            pickle.dump((X, y), file, protocol=4)  # NumPy 1 cannot read 5 from NumPy 2.
            file.flush()
            X = frames.one_hot(X).astype(float, copy=False)

            def fit(setup: Setup, limit: float, turn: float) -> Outcome:
                contender, worker = self._lanes[setup.contender]
                return worker.call(
                    entrant.fit, contender.library, task, Path(file.name), setup, limit, turn
                )

            def attempt(setup: Setup, limit: float, turn: float = SEARCH_TURN_SECONDS) -> Attempt:
                return judged(task, X, y, setup, fit(setup, limit, turn))

            polished = fit(POLISHED, FASTREG_LIMIT_SECONDS, 0).model
            result = FitResult(case, is_polished=polished is not None)
            if polished is not None:
                result.best_objective = objective(task, X, y, polished)
            if polished is not None and task.l1_ratio:
                result.n_nonzero = int(np.count_nonzero(weakest_coef(task, polished)))
            result.add(attempt(DEFAULTS, FASTREG_LIMIT_SECONDS, FINAL_TURN_SECONDS))
            if EARLIER in self._others and task.job in EARLIER.jobs:
                result.add(attempt(Setup(EARLIER.name), FASTREG_LIMIT_SECONDS, FINAL_TURN_SECONDS))
            if result.ours.failure or not (solvers := self._solvers(task)):
                return result
            Search(result, attempt, budget).run(solvers)
            # Again and close together, so that a noisy moment does not decide the ratio.
            for finalist in finalists(result):
                limit = with_slack(finalist.seconds) + FINAL_TURN_SECONDS
                result.add(attempt(finalist.setup, limit, FINAL_TURN_SECONDS))
            result.add(attempt(DEFAULTS, FASTREG_LIMIT_SECONDS, FINAL_TURN_SECONDS))
        return result

    def _solvers(self, task: Task) -> list[tuple[str, Solver]]:
        lanes = [
            (one, own) for one, own in self.lanes if is_peer(one.name) and task.job in one.jobs
        ]
        for peer, worker in lanes:
            worker.submit(entrant.solvers, peer.library, task)
        return [(peer.name, solver) for peer, worker in lanes for solver in worker.result()]
