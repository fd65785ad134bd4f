"""The benchmark harness checks answers, and its reports say what was measured."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from bench import environment, markdown, report
from bench.kernels import entrant
from bench.kernels.__main__ import main, run_group
from bench.kernels.answers import agrees, digest, expected_answer
from bench.kernels.cases import loss_case, make_groups
from bench.kernels.contenders import (
    CHUNKED_AUTOGRAD,
    DEFAULT_THREADS,
    FASTREG,
    NUMPY,
    ONE_GRADIENT,
    SCIPY,
    SKLEARN,
    Contender,
)
from bench.kernels.machine import Limits
from bench.kernels.problems import LOSSES, Case, make_data
from bench.kernels.race import Race
from bench.kernels.results import Result, Run, Timing
from bench.kernels.targets import verdicts

LIMITS = Limits(bandwidth=1e10, float32_flops=2e11, float64_flops=1e11, cache_bytes=32 << 20)
NARROW = loss_case("logistic", "float64", "C", 1000, 8)


def timed(case, **seconds):
    return Result(case, [Timing(name, 1, value) for name, value in seconds.items()])


def run_of(**groups):
    return Run({"CPU": "Abacus"}, LIMITS, groups, ["JAX is not installed."])


def verdict(run, words):
    (found,) = (one for one in verdicts(run) if words in one.subject)
    return found


def test_backend_report_gives_geometric_means_over_the_best_times(tmp_path):
    times = [
        ("small", "fastreg", 1e-6),
        ("small", "NumPy", 2e-6),
        ("small", "NumPy", 9e-6),
        ("small", "loops", 3e-4),
        ("large", "fastreg", 1e-3),
        ("large", "NumPy", 8e-3),
    ]
    benchmarks = [
        {"extra_info": {"task": "Gradient", "case": case, "backend": name}, "stats": {"min": time}}
        for case, name, time in times
    ]
    saved = {"benchmarks": benchmarks, "machine_info": {"environment": {"CPU": "Abacus"}}}

    report.publish(saved, tmp_path)

    lines = (tmp_path / "backends.md").read_text(encoding="utf-8").splitlines()
    assert "| All | 4.00x | 300x |" in lines
    assert "| large |  | 8.00 ms | 1.00 ms | 8.00x |  |" in lines
    assert "| CPU | Abacus |" in lines
    assert (tmp_path / "backends.png").read_bytes().startswith(b"\x89PNG")


def test_peer_report_survives_json_and_shows_losses_and_missing_peers(tmp_path):
    run = run_of(dense=[timed(NARROW, fastreg=2.0, NumPy=3.0, Numba=1.0)])
    run.save(tmp_path / "kernels.json")
    assert Run.load(tmp_path / "kernels.json") == run

    main(["--replay", str(tmp_path / "kernels.json"), "--out", str(tmp_path)])

    text = (tmp_path / "kernels.md").read_text(encoding="utf-8")
    assert f"| {NARROW.name} | 2.00 s | 1.00 s (1) | 3.00 s (1) | **0.500x** |" in text
    assert "JAX is not installed." in text
    assert (tmp_path / "kernels.png").read_bytes().startswith(b"\x89PNG")


def test_a_bar_in_the_command_does_not_end_its_cell():
    described = environment.describe_run("bench.kernels", ["--cases", "a|b"], [])
    lines = markdown.environment_section(described).splitlines()
    assert r"| Command | `python -m bench.kernels --cases 'a\|b'` |" in lines


@pytest.mark.parametrize("arguments", [["--cases", "("], ["--seed", "-1"], ["--rounds", "0"]])
def test_a_bad_option_is_named(arguments, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert arguments[0] in capsys.readouterr().err.splitlines()[-1]


def test_a_mean_target_forgives_a_slow_case_and_a_target_on_each_does_not():
    other = replace(NARROW, n_features=9)
    results = [timed(NARROW, fastreg=1, NumPy=20), timed(other, fastreg=1, NumPy=1.5)]
    run = run_of(dense=results, hessp=results)
    assert verdict(run, "`hessp`, against NumPy").met
    each = verdict(run, "the fastest of")
    assert (each.met, each.worst) == (False, f"1.50x: {other.name}")


@pytest.mark.parametrize(("slowest", "met"), [(1.4, True), (1.2, False)])
def test_a_floor_binds_beside_the_mean(slowest, met):
    run = run_of(head=[timed(NARROW, fastreg=1, PyTorch=time) for time in (20, slowest)])
    assert verdict(run, "PyTorch head").met is met


def test_numba_counts_as_a_peer_but_not_as_a_library():
    run = run_of(dense=[timed(NARROW, fastreg=1, NumPy=5, Numba=0.9)])
    assert verdict(run, "Numba").met is False
    assert verdict(run, "the fastest of").met


def test_a_yardstick_has_its_own_targets_and_is_no_peer():
    def beside_one_gradient(case, seconds):
        return timed(case, fastreg=seconds, NumPy=4 * seconds, **{ONE_GRADIENT.name: 1})

    models = [beside_one_gradient(replace(NARROW, n_models=32), 4)]
    run = run_of(models=models, hessp=[beside_one_gradient(NARROW, time) for time in (1.1, 1.4)])
    assert verdict(run, "separate calls").worst.startswith("8.00x")
    assert verdict(run, "batched").worst.startswith("4.00x")
    cost = verdict(run, "times of one gradient")
    assert (cost.met, cost.worst[:5], cost.target) == (False, "1.40x", "at most 1.30x on each")


def test_a_target_without_cases_or_peers_is_neither_met_nor_missed():
    run = run_of(dense=[timed(NARROW, fastreg=1)])
    assert {one.met for one in verdicts(run)} == {None}


def test_shares_of_the_limits():
    streamed = loss_case("squared", "float64", "F", 125_000, 100)  # 100 MB: 10 ms
    classes = loss_case("softmax", "float32", "C", 10_000, 500, 100)  # 2 GFLOP: 10 ms
    run = run_of(dense=[timed(streamed, fastreg=0.02), timed(classes, fastreg=0.0125)])
    assert verdict(run, "column-major X").worst.startswith("50%")
    assert verdict(run, "FMA rate").worst.startswith("80%")
    assert verdict(run, "limit: dense X").measured.startswith("geometric mean 63%")


@pytest.mark.parametrize(("bytes_per_sample", "met"), [(0, True), (1, False)])
def test_memory_that_grows_with_the_samples_misses_its_target(bytes_per_sample, met):
    results = [
        Result(case, extra_bytes=10**6 + bytes_per_sample * case.n_samples)
        for case in make_groups(0)["memory"].cases
    ]
    assert verdict(run_of(memory=results), "memory").met is met


@pytest.mark.parametrize("seed", range(4))
def test_dense_cases_are_spread_evenly(seed):
    cases = make_groups(seed)["dense"].cases
    counts = Counter((case.model, case.dtype, case.layout) for case in cases)
    assert list(counts.values()) == 12 * [6]
    assert len({(case.model, case.weighted) for case in cases}) == 6


def test_a_seed_gives_new_shapes_reproducibly():
    def shapes(seed):
        return {(case.n_samples, case.n_features) for case in make_groups(seed)["dense"].cases}

    assert shapes(1) == shapes(1)
    assert len(shapes(1) & shapes(0)) <= len(shapes(1)) // 10


@pytest.mark.parametrize("layout", ["C", "F"])
def test_data_has_the_layout_and_start_of_its_case(layout):
    X = make_data(replace(NARROW, layout=layout, start=8)).X
    assert X.flags[f"{layout}_CONTIGUOUS"]
    assert X.ctypes.data % 64 == 8


@pytest.mark.parametrize("error", [1.01, np.nan])
@pytest.mark.parametrize("part", range(3))
def test_a_wrong_loss_or_gradient_is_noticed(part, error):
    answer = [0.7, np.array([1.0, -2.0]), 0.5]
    expected = digest(tuple(answer))
    assert agrees(expected, expected, "float32")
    answer[part] = answer[part] * error
    assert not agrees(digest(tuple(answer)), expected, "float32")


def test_a_race_checks_and_times_every_contender():
    contenders = [FASTREG, NUMPY, SCIPY, SKLEARN]
    cases = [loss_case(loss, "float64", "F", 50, 12, 3) for loss in LOSSES]
    cases += [replace(case, layout="csr", row_nonzeros=3, weighted=True) for case in cases]
    with Race(contenders, n_rounds=1) as race:
        results = [race.run(case) for case in cases]
    assert race.notes == []
    assert all(0 < result.seconds(one.name) < np.inf for result in results for one in contenders)


@pytest.mark.parametrize("name", ["narrow", "models", "hessp", "head", "batch"])
def test_every_contender_of_a_group_gives_the_reference_s_answer(name):
    """In this process, on small versions of the group's kinds of case."""
    group = make_groups(0)[name]
    kinds = {(case.function, case.dtype): case for case in group.cases}.values()
    for case, contender in itertools.product(kinds, group.contenders):
        if contender.library == "numba":  # it is slow to compile, and sees only float32 gradients
            continue
        case = replace(case, n_samples=50, n_features=90, n_classes=min(case.n_classes, 7))
        case = contender.instead(case) if contender.instead else case
        answers = entrant.load(replace(contender, thread_counts=(DEFAULT_THREADS,)), case)
        assert answers or (contender, case.model) == (CHUNKED_AUTOGRAD, "logistic")
        expected = expected_answer(case, make_data(case))
        assert all(agrees(answer, expected, case.real) for answer in answers.values())


def test_a_race_refuses_to_time_a_wrong_answer(monkeypatch):
    def shifted(case, data):
        return [part + 1 for part in expected_answer(case, data)]

    monkeypatch.setattr("bench.kernels.race.expected_answer", shifted)
    case = Case("sigmoid", "float32", "C", 5, 3)
    with Race([SCIPY], n_rounds=1) as race:
        assert race.run(case).timings == []
    assert "SciPy" in race.notes[0]
    with Race([FASTREG], n_rounds=1) as race, pytest.raises(AssertionError, match="wrong"):
        race.run(case)


def test_a_missing_peer_is_skipped_with_a_note():
    missing = Contender("Abacus", "no_such_library")
    group = replace(make_groups(0)["small"], cases=[NARROW], contenders=[FASTREG, missing])
    notes = []
    (result,) = run_group("small", group, 1, notes)
    assert result.peers == set()
    assert notes == ["Abacus is not installed."]
