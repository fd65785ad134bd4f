"""The fit benchmark poses one problem to all, finds the fastest peer, and reports it truly."""

import math
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import fastreg
from bench.environment import n_cores
from bench.fits import entrant, generators
from bench.fits.__main__ import main
from bench.fits.cases import GENERATORS, Case, make_cases, make_data
from bench.fits.contenders import PEERS, Rank, Solver
from bench.fits.race import Race
from bench.fits.report import cells
from bench.fits.results import (
    TIMED_OUT,
    Attempt,
    FitResult,
    MemoryResult,
    PredictionResult,
    Run,
    Setup,
)
from bench.fits.search import Search, finalists, with_slack
from bench.fits.targets import verdicts
from bench.fits.task import MAX_GAP, Model, Task, objective
from bench.worker import Worker
from fastreg.reference import vectorized

SMALL = Case("logistic", "logistic", "table", 300, 8, 2)


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def raced(ours, peer, case=SMALL, gap=0.0):
    attempts = [Attempt(Setup("fastreg"), ours, 1 + gap), Attempt(Setup("peer", "cg"), peer, 1.0)]
    return FitResult(case, 1.0, attempts)


def verdict(run, words):
    (found,) = (one for one in verdicts(run) if words in one.subject)
    return found


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("generate", GENERATORS.values())
def test_generators_depend_on_the_seed_alone_and_use_every_class(generate, n_classes):
    (X, y), (same, _), (other, _) = (generate(400, 40, n_classes, seed) for seed in (1, 1, 2))
    assert X.shape == (400, 40)
    assert np.isfinite(dense(X)).all()
    assert np.array_equal(dense(X), dense(same))
    assert not np.array_equal(dense(X), dense(other))
    assert len(np.unique(y)) == (n_classes or 400)


def test_raw_table_has_correlated_skewed_and_rare_columns():
    X, _ = generators.raw_table(20_000, 24, 2)
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    assert np.abs(np.corrcoef(X.T) - np.eye(24)).max() > 0.6
    assert (standardised[:, 1] ** 3).mean() > 2
    assert set(X[:, -1]) == {0, 1}
    assert X[:, -1].mean() < 0.002


def test_a_seed_moves_generated_shapes_but_not_the_tiny_ones():
    for usual, moved in zip(make_cases(0), make_cases(3), strict=True):
        assert (moved.seed == 0) == usual.is_real
        assert moved.n_samples == pytest.approx(usual.n_samples, rel=0.21)
        assert usual.group != "tiny" or moved.name == usual.name
    assert {case.name for case in make_cases(0)} != {case.name for case in make_cases(3)}


@pytest.mark.parametrize(
    ("model", "n_classes", "loss", "factor"),
    [("logistic", 2, "logistic", 1), ("logistic", 3, "softmax", 1), ("ridge", 0, "squared", 0.5)],
)
def test_objective_is_the_reference_loss_plus_the_penalty(model, n_classes, loss, factor):
    X, y = generators.table(50, 4, n_classes)
    coef = np.random.default_rng(0).standard_normal((3, 4) if n_classes == 3 else 4)
    intercept = coef.sum(axis=-1)
    summed = getattr(vectorized, f"{loss}_loss_grad")(X, y, coef, intercept, reduction="sum").loss
    actual = objective(Task.of(model, X, y), X, y, Model(coef, intercept))
    assert actual == pytest.approx(factor * summed + np.sum(coef**2) / 2, rel=1e-12)


def search(behaviours, budget=100.0, case=SMALL):
    """Search among made-up solvers, each a function from a setup to (seconds, gap)."""
    result = FitResult(case, 1.0)

    def attempt(setup, limit):
        seconds, gap = behaviours[setup.solver](setup)
        if seconds > limit:
            return Attempt(setup, limit, failure=TIMED_OUT)
        return Attempt(setup, seconds, 1 + gap)

    solvers = [("peer", Solver(name, 1e-2, Rank.LIKELY)) for name in behaviours]
    Search(result, attempt, budget, lambda: sum(a.seconds for a in result.attempts)).run(solvers)
    return result


def steady(seconds_per_digit, gap_factor=1e4):
    return lambda setup: (-seconds_per_digit * math.log10(setup.tol), gap_factor * setup.tol**2)


@pytest.mark.parametrize(("gap_factor", "loosest"), [(1e4, 1e-5), (1e-4, 1e-1), (1e14, 1e-10)])
def test_search_finds_the_fastest_solver_near_its_loosest_tolerance(gap_factor, loosest):
    speeds = {"fair": 0.2, "fast": 0.1, "slow": 100}
    result = search({name: steady(speed, gap_factor) for name, speed in speeds.items()})
    assert result.winner.setup.solver == "fast"
    assert loosest / 4.1 < result.winner.setup.tol <= loosest * 1.01
    slow = [one for one in result.attempts if one.setup.solver == "slow"]
    assert all(one.seconds <= with_slack(result.winner.seconds) for one in slow)


@pytest.mark.parametrize("other_seconds", [2, 1000])
@pytest.mark.parametrize("best_count", [1, n_cores()])
def test_search_finds_the_better_thread_count(best_count, other_seconds):
    def behave(setup):
        return 1 if setup.n_threads == best_count else other_seconds, 0

    assert search({"cg": behave}).winner.setup.n_threads == best_count


@pytest.mark.parametrize(("seconds", "expected"), [(0.01, ["a", "b"]), (1, ["a"])])
def test_only_quick_near_ties_are_timed_again_beside_the_winner(seconds, expected):
    times = [("b", 1e-3, 1.1), ("a", 1e-3, 1), ("a", 1e-4, 1.05), ("c", 1e-3, 50)]
    attempts = [Attempt(Setup("peer", name, tol), seconds * t, 1.0) for name, tol, t in times]
    assert [one.setup.solver for one in finalists(FitResult(SMALL, 1.0, attempts))] == expected


def test_a_solver_that_stalls_in_float32_gets_float64():
    stalling = {"cg": lambda setup: (1, 0 if setup.widened else 1e-4)}
    assert search(stalling, case=replace(SMALL, dtype="float32")).winner.setup.widened
    assert search(stalling).winner is None


def test_without_a_winner_the_speedup_is_a_lower_bound_and_untried_solvers_are_named():
    result = search({f"slow{index}": steady(100) for index in range(6)}, budget=10)
    result.add(Attempt(Setup("fastreg"), 0.1, 1.0))
    assert "peer slow5" in result.untried
    assert cells(result)[-3:] == ["none reaches the gap", "> 3.00 s", "> 30.0x"]


def test_verdicts_judge_the_mean_and_each_case():
    greedy = MemoryResult(replace(SMALL, group="memory"), 100, 20)
    run = Run({}, fits=[raced(1, 50), raced(1, 3)], memory=[greedy])
    assert verdict(run, "softmax with L2").met
    assert verdict(run, "case by case").met is False
    assert verdict(run, "memory").met is False
    assert verdict(run, "gap").met
    assert verdict(run, "tiny").met is None


def test_a_fast_wrong_answer_meets_no_target():
    run = Run({}, fits=[raced(1, 50), raced(1, 50, gap=1e-3)])
    assert verdict(run, "softmax with L2").met is False
    assert verdict(run, "gap").met is False


def test_replay_reports_losing_cases(tmp_path):
    row = PredictionResult(replace(SMALL, group="row", method="predict"), 1e-6, 8e-6)
    run = Run({"CPU": "Abacus"}, ["glum is not installed."], [raced(2, 1)], [row])
    run.save(tmp_path / "saved.json")
    assert Run.load(tmp_path / "saved.json") == run
    main(["--replay", str(tmp_path / "saved.json"), "--out", str(tmp_path)])
    report = (tmp_path / "fits.md").read_text()
    assert all(words in report for words in ("**0.500x**", "8.00x", "Abacus", "glum is not"))
    assert (tmp_path / "fits.png").stat().st_size > 0


needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="the fits run in forked processes")


@needs_fork
def test_a_fit_is_stopped_at_its_limit_and_the_worker_lives_on(tmp_path):
    X, y = generators.raw_table(5000, 20, 2)
    data = tmp_path / "data"
    data.write_bytes(pickle.dumps((X, y)))
    arguments = (entrant.fit, "sklearn", Task.of("logistic", X, y), data)
    with Worker() as worker:
        assert worker.call(*arguments, Setup("", "sag", 1e-16, 1), 0.01, 0).failure == TIMED_OUT
        assert "solver" in worker.call(*arguments, Setup("", "abacus", 0.1, 1), 60, 0).failure
        assert worker.call(*arguments, Setup("", "lbfgs", 0.1, 1), 60, 0).model.coef.size == 20


@needs_fork
@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.library)
def test_each_peer_solves_the_same_problems_as_fastreg(peer, tmp_path):
    if not peer.version():
        pytest.skip(f"{peer.name} is not installed")
    cases = [SMALL, replace(SMALL, n_classes=3), Case("squares", "ridge", "text", 300, 50)]
    gaps = []
    with Worker(peer.variables) as worker:
        for case in cases:
            X, y = make_data(case)
            task, data = Task.of(case.model, X, y), tmp_path / case.name
            data.write_bytes(pickle.dumps((X, y)))
            ours = (fastreg.LogisticRegression if task.is_logistic else fastreg.Ridge)().fit(X, y)
            best = objective(task, X, y, Model(ours.coef_, ours.intercept_))
            for solver in worker.call(entrant.solvers, peer.library, task)[:1]:
                setup = Setup(peer.name, solver.name, solver.tol * 1e-5, 1)
                model = worker.call(entrant.fit, peer.library, task, data, setup, 60, 0).model
                gaps.append(objective(task, X, y, model) / best - 1)
    assert gaps
    assert np.abs(gaps).max() < MAX_GAP


@needs_fork
def test_fastreg_alone_reports_its_gap():
    with Race([]) as race:
        result = race.run(SMALL, budget=1)
    assert result.is_polished
    assert result.reaches(result.ours)
    assert result.winner is None
