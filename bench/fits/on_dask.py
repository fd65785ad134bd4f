"""Time a fit on a local Dask cluster against dask-glm and a fit in memory; write dask.*.

It needs Linux, `pip install ".[dask,fit-peers]"` and, at the default size, 8 GB of memory.
"""

import argparse
import signal
import sys
import time
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from bench import cli
from bench.environment import describe_run, n_cores
from bench.fits.cases import Case, make_data, make_task
from bench.fits.contenders import Fitter, Outcome, with_fastreg
from bench.fits.race import DEFAULTS, FASTREG_LIMIT_SECONDS, POLISHED, judged
from bench.fits.report import publish
from bench.fits.results import TIMED_OUT, Attempt, FitResult, Run, Setup
from bench.fits.search import Search, finalists, with_slack
from bench.fits.task import objective
from bench.fits.traffic import measure_traffic

N_WORKERS = 2
N_FEATURES = 50
N_REPEATS = 3
IDLE_PROBE_SECONDS = 0.05
IN_MEMORY = Setup("in-memory fastreg", n_threads=n_cores())


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    parser = cli.new_parser("bench.fits.on_dask", __doc__)
    cli.add_seed(parser)
    add = parser.add_argument
    add("--rows", type=int, default=4_000_000, help="default: 4000000")
    add("--partitions", type=int, default=12, help="default: 12, near Dask's usual 128 MiB each")
    add("--minutes", type=float, default=3, help="for the search among dask-glm's solvers")
    options = parser.parse_args(argv)
    if not (options.minutes > 0 and options.rows >= options.partitions > 0):
        parser.error("--minutes, --partitions and rows per partition must be positive")
    return options


def persisted(client: Client, array: Any, n_partitions: int) -> Any:
    """Partitions go to the workers in turn, so those of X and y end up together."""
    workers = sorted(client.nthreads())
    parts = []
    for index, part in enumerate(np.array_split(array, n_partitions)):
        future = client.scatter(part, workers=workers[index % len(workers)], hash=False)
        parts.append(da.from_delayed(future, part.shape, part.dtype))
    whole = da.concatenate(parts).persist()
    wait(whole)
    return whole


def timed(fitter: Fitter, setup: Setup, limit: float) -> Outcome:
    """In this process, since a client does not survive a fork."""

    def stop(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, limit)
    start = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):
            model = fitter(setup.solver, setup.tol, setup.n_threads)
        return Outcome(time.perf_counter() - start, model)
    except TimeoutError:
        return Outcome(limit, failure=TIMED_OUT)
    except Exception as error:  # A contender that breaks is reported, and the run goes on.
        return Outcome(limit, failure=repr(error)[:200])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def wait_for_workers(client: Client) -> None:
    """A stopped fit leaves tasks running, which must not slow the next."""
    while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
        time.sleep(IDLE_PROBE_SECONDS)


def measure(options: argparse.Namespace, argv: list[str]) -> Run:
    from bench.fits.contenders import with_dask_glm  # The rest of this file needs only Dask.

    run = Run(
        describe_run("bench.fits.on_dask", argv, ["dask", "dask-glm", "distributed", "scipy"])
    )
    run.environment["Cluster"] = f"{N_WORKERS} workers on loopback, {options.partitions} partitions"
    case = Case("dask", "logistic", "table", options.rows, N_FEATURES, 2, seed=options.seed)
    X, y = make_data(case)
    task = make_task(case, X, y)
    judge = partial(judged, task, X, y)

    # Before the cluster starts: it sets this process's thread variables to 1 as well.
    local = with_fastreg.prepare(task, X, y)
    result = FitResult(case, objective(task, X, y, local("", POLISHED.tol, 0)))
    in_memory = [
        judge(IN_MEMORY, timed(local, IN_MEMORY, FASTREG_LIMIT_SECONDS)) for _ in range(N_REPEATS)
    ]

    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(
            n_workers=N_WORKERS, threads_per_worker=1, memory_limit=0, **loopback
        ) as cluster,
        Client(cluster) as client,
    ):
        data = [persisted(client, array, options.partitions) for array in (X, y)]
        ours, theirs = (one.prepare(task, *data) for one in (with_fastreg, with_dask_glm))

        def attempt(setup: Setup, limit: float) -> Attempt:
            wait_for_workers(client)
            return judge(setup, timed(ours if setup == DEFAULTS else theirs, setup, limit))

        for _ in range(N_REPEATS):
            result.add(attempt(DEFAULTS, FASTREG_LIMIT_SECONDS))
        if not result.ours.failure:
            n_rounds, sent, received = measure_traffic(client, partial(ours, "", None, 0))
            run.notes.append(
                f"One fit by fastreg takes {n_rounds} rounds. The workers receive {received:,} "
                f"bytes and send {sent:,}, counted at their sockets: that includes Dask's own "
                f"messages, and what one worker passes to another. X has {X.nbytes:,} bytes."
            )
        overhead = replace(
            result, case=replace(case, group="dask overhead"), attempts=[result.ours, *in_memory]
        )
        solvers = [("dask-glm", solver) for solver in with_dask_glm.solvers(task)]
        Search(result, attempt, 60 * options.minutes).run(solvers)
        for finalist in finalists(result):
            result.add(attempt(finalist.setup, with_slack(finalist.seconds)))
    run.fits.extend([result, overhead])
    return run


def main(argv: list[str]) -> None:
    options = parse_arguments(argv)
    run = measure(options, argv)
    run.save(options.out / "dask.json")
    publish(run, options.out)


if __name__ == "__main__":
    main(sys.argv[1:])
