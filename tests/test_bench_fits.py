"""The fit benchmark poses one problem to all, finds the fastest peer, and reports it truly."""

import math
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet, LogisticRegression

from bench.environment import n_cores
from bench.fits import entrant, frames, generators
from bench.fits.__main__ import main
from bench.fits.cases import GENERATORS, Case, make_data, make_task
from bench.fits.catalogue import make_cases
from bench.fits.contenders import EARLIER, PEERS, Rank, Solver, with_fastreg
from bench.fits.race import Race
from bench.fits.report import cells, publish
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
from bench.fits.task import MAX_GAP, N_FOLDS, Model, Task, objective, table_error
from bench.worker import Worker
from fastreg.reference import vectorized
from tests.clusters import cluster_client

SMALL = Case("logistic", "logistic", "table", 300, 8, 2)
L1 = replace(SMALL, group="l1", l1_ratio=1.0, share=0.05)
NET = replace(L1, model="squares", source="text", n_classes=0, l1_ratio=0.5)
PATH = replace(L1, group="path", method="path", share=0.0, source="survey")
CV = replace(L1, group="l1 cv", method="cv")
LASSO_CV = replace(CV, model="squares", n_samples=303, n_classes=0, share=0.0)
TAGS = replace(SMALL, group="tags", source="embeddings", n_outputs=4)
TARGETS = Case("targets", "ridge", "table", 300, 8, n_outputs=3)
LOO = replace(TARGETS, group="loo", method="loo")
SUMMARY = Case("summary", "logistic", "survey", 2000, 3, 2, method="summary")
FRAME = Case("frame", "logistic", "frame", 600, 4, 2)
FIXED = replace(FRAME, group="fixed effects", model="linear", n_classes=0)
JOBS = [FRAME, FIXED, replace(FRAME, group="frame summary", method="summary")]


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
        assert "tiny" not in usual.group or moved.name == usual.name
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
    (actual,) = objective(Task.of(model, X, y), X, y, Model(coef, intercept))
    assert actual == pytest.approx(factor * summed + np.sum(coef**2) / 2, rel=1e-12)


@pytest.mark.parametrize("case", [L1, replace(L1, n_classes=3), NET], ids=lambda case: case.name)
def test_the_largest_strength_is_the_least_that_zeroes_all_coefficients(case):
    X, y = make_data(case)
    task = make_task(case, X, y)
    assert task.strength == pytest.approx(case.share * task.largest_strength)
    for factor in (0.98, 1.02):
        strength = factor * task.largest_strength
        model = ElasticNet(strength / len(y))
        if task.is_logistic:
            model = LogisticRegression(C=1 / strength, solver="saga", max_iter=10_000)
        model.set_params(l1_ratio=case.l1_ratio, tol=1e-9, random_state=0)
        assert model.fit(X, y).coef_.any() == (factor < 1)


def test_each_fold_is_judged_on_its_training_rows():
    X, y = make_data(CV)
    task = make_task(CV, X, y)
    shape = (N_FOLDS, len(task.strengths))
    values = objective(task, X, y, Model(np.zeros((*shape, 8)), np.zeros(shape)))
    assert values == pytest.approx([0.8 * len(y) * math.log(2)] * math.prod(shape))


def test_the_gap_of_a_path_is_that_of_its_worst_point():
    result = FitResult(PATH)
    result.add(Attempt(Setup("fastreg"), 1, [1000.0, 1.01]))
    result.add(Attempt(Setup("peer"), 9, [1001.0, 1.0]))
    assert [result.gap(one) for one in result.attempts] == pytest.approx([1e-2, 1e-3])
    assert math.isnan(result.speedup())


def test_a_table_is_judged_by_its_coefficients_and_its_standard_errors():
    # In a 2 x 2 table they are the log odds and the roots of summed reciprocal counts.
    counts = [30, 10, 20, 40]
    X, y = np.repeat([0.0, 0, 1, 1], counts)[:, None], np.repeat([0, 1, 0, 1], counts)
    task = Task.of("logistic", X, y, "summary")
    std_err = np.sqrt([1 / 30 + 1 / 10, np.reciprocal(counts, dtype=float).sum()])
    exact = Model(np.log([6.0]), np.log(1 / 3), std_err=std_err)
    assert table_error(task, X, y, exact) < 1e-12
    for wrong in [{"std_err": 1.01 * std_err}, {"coef": exact.coef + 0.01 * std_err[1]}]:
        assert table_error(task, X, y, exact._replace(**wrong)) == pytest.approx(0.01, rel=0.01)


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


def test_without_a_winner_the_speedup_is_a_lower_bound_only_if_every_solver_was_tried():
    few, many = (search({f"slow{k}": steady(100) for k in range(n)}, budget=10) for n in (2, 6))
    for result in (few, many):
        result.add(Attempt(Setup("fastreg"), 0.1, 1.0))
    assert cells(few)[-3:] == ["none reaches the gap", "> 3.00 s", "> 30.0x"]
    assert "peer slow5" in many.untried
    assert cells(many)[-3:] == ["unknown: some were not tried", "", ""]
    assert verdicts(Run({}, fits=[few, many]))[0].measured.endswith("1 of 1 reach it")


def test_verdicts_judge_the_mean_and_each_case():
    greedy = MemoryResult(replace(SMALL, group="memory"), 100, 20)
    run = Run({}, fits=[raced(1, 200), raced(1, 3)], memory=[greedy])
    assert verdict(run, "softmax with L2").met
    assert verdicts(run)[1].met is False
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


def test_each_suite_has_its_own_report_and_targets(tmp_path):
    allowed = MemoryResult(replace(L1, group="selection memory"), 100, 110, 1.2)
    run = Run({}, fits=[raced(1, 6, L1), raced(1, 6, PATH)], memory=[allowed])
    met = [verdict(run, words).met for words in ("L1", "path", "summary", "memory")]
    assert met == [False, True, None, True]
    run.save(tmp_path / "saved.json")
    main(["--replay", str(tmp_path / "saved.json"), "--out", str(tmp_path)])
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"saved.json", "selection.md", "selection.png"}


def test_an_earlier_fastreg_is_no_peer_and_has_its_own_page(tmp_path):
    result = raced(1, 40, replace(CV, group="cv"))
    result.add(Attempt(Setup(EARLIER.name), 4, 1.0))
    run = Run({}, fits=[result])
    assert (result.speedup(), verdict(run, "tall X").met) == (40, True)
    publish(run, tmp_path)
    assert "earlier" not in (tmp_path / "many.md").read_text()
    assert "| **no** | 4.00x" in (tmp_path / "many-earlier.md").read_text()


def test_a_named_peer_that_was_stopped_counts_as_no_faster_than_the_fastest():
    result = raced(1, 2, CV)
    assert math.isnan(result.speedup("glmnet"))
    result.add(Attempt(Setup("glmnet"), 2.5, failure=TIMED_OUT))
    assert result.speedup("glmnet") == 2
    result.add(Attempt(Setup("glmnet"), 5, 1.0))
    assert verdict(Run({}, fits=[result]), "glmnet").met


def test_each_tag_is_judged_by_itself_and_some_are_rare():
    X, Y = make_data(replace(TAGS, n_outputs=30))
    assert (Y.sum(axis=0).max(), Y.sum(axis=0).min()) == (90, 2)
    coef = np.random.default_rng(0).standard_normal((30, 8))
    each = [
        objective(Task.of("logistic", X, y), X, y, Model(row, row[0]))[0]
        for y, row in zip(Y.T, coef, strict=True)
    ]
    together = objective(make_task(TAGS, X, Y), X, Y, Model(coef, coef[:, 0]))
    assert together == pytest.approx(each, rel=1e-12)


@pytest.mark.parametrize(
    ("arguments", "groups"),
    [
        (["--cases", "golub"], {"[logistic]"}),
        (["--cases", "golub", "--suite", "selection"], {"[l1]", "[path]"}),
        (["--cases", r"\[(path|summary)\]"], {"[path]", "[summary]"}),
    ],
)
def test_a_run_keeps_to_one_suite(arguments, groups, capsys):
    main([*arguments, "--list"])
    assert {line.split()[0] for line in capsys.readouterr().out.splitlines()} == groups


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
@pytest.mark.filterwarnings("ignore:.*edge of the grid")
@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.library)
def test_each_peer_solves_the_same_problems_as_fastreg(peer, tmp_path):
    if not peer.version():
        pytest.skip(f"{peer.name} is not installed")
    cases = [SMALL, replace(SMALL, n_classes=3), Case("squares", "ridge", "text", 300, 50)]
    cases += [L1, NET, PATH, replace(PATH, n_classes=3), CV, replace(CV, l1_ratio=0, n_classes=3)]
    cases += [SUMMARY, replace(SUMMARY, n_classes=3), *JOBS, LASSO_CV, TAGS, TARGETS, LOO]
    cases += [replace(PATH, model="squares", n_classes=0), replace(FRAME, method="cv")]
    gaps = []
    with Worker(peer.variables, peer.python) as worker:
        for case in (case for case in cases if case.job in peer.jobs):
            X, y = make_data(case)
            task, data = make_task(case, X, y), tmp_path / case.name
            data.write_bytes(pickle.dumps((X, y), protocol=4))
            X, ours = frames.one_hot(X), with_fastreg.prepare(task, X, y)("", None, 0)
            best = objective(task, X, y, ours.recover() if ours.recover else ours)
            for solver in worker.call(entrant.solvers, peer.library, task)[:1]:
                setup = Setup(peer.name, solver.name, solver.tol and solver.tol * 1e-5, 1)
                outcome = worker.call(entrant.fit, peer.library, task, data, setup, 60, 0)
                assert not outcome.failure, case.name
                model = outcome.model
                gaps.extend(np.divide(objective(task, X, y, model), best) - 1)
    assert gaps
    assert np.abs(gaps).max() < MAX_GAP


@needs_fork
def test_fastreg_alone_reports_its_gap():
    with Race([]) as race:
        results = [
            race.run(case, budget=1)
            for case in (SMALL, L1, PATH, CV, replace(SUMMARY, n_classes=3), *JOBS)
        ]
    for result in results:
        assert result.is_polished
        assert result.reaches(result.ours)
        assert result.winner is None
    assert 0 < results[1].n_nonzero < L1.n_features


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's socket counters")
def test_traffic_counts_rounds_and_the_bytes_each_way():
    pytest.importorskip("distributed")
    from bench.fits.on_dask import persisted
    from bench.fits.traffic import measure_traffic

    def call():
        client.submit(bytes, 3_000_000).result()
        client.submit(len, client.scatter(np.random.default_rng(0).bytes(1_000_000))).result()

    with cluster_client(n_workers=1) as client, client.as_current():
        n_rounds, sent, received = measure_traffic(client, call)
        # Heartbeats count too, and there are more of them on a busy machine.
        assert (n_rounds, round(sent / 1e6), round(received / 1e6)) == (0, 3, 1)
        X, y = make_data(SMALL)
        fit = with_fastreg.prepare(
            make_task(SMALL, X, y), *(persisted(client, array, 2) for array in (X, y))
        )
        assert measure_traffic(client, lambda: fit("", None, 0)).n_rounds > 1
