"""Time the kernels against their peers and the machine's limits; write kernels.{json,md,png}.

The peers come from `pip install ".[peers]"`; those that are missing are skipped.
To work on one target, run its group with no more peers than it needs: --groups hessp --peers numpy
"""

import argparse
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import fastreg
from bench import cli, environment
from bench.contenders import missing_notes, versions
from bench.harness import conduct
from bench.kernels import entrant
from bench.kernels.cases import Group, make_groups
from bench.kernels.contenders import TORCH, is_avx512
from bench.kernels.machine import measure_limits
from bench.kernels.race import Race
from bench.kernels.report import publish
from bench.kernels.results import Result, Run
from bench.markdown import duration
from bench.memory import PEAK_MEMORY_RESET
from bench.worker import Worker


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    groups = make_groups(seed=0)
    peers = {one.library for group in groups.values() for one in group.contenders} - {"fastreg"}
    parser = cli.new_parser("bench.kernels", __doc__)
    cli.add_filter(parser, "--cases", "only the cases whose name matches")
    cli.add_seed(parser)
    cli.add_list_and_replay(parser)
    add = parser.add_argument
    add("--groups", nargs="+", choices=groups, default=list(groups))
    add("--max-mb", type=float, default=math.inf, help="only the cases with a smaller X")
    add("--peers", nargs="*", choices=sorted(peers), default=peers, help="none: fastreg alone")
    add("--rounds", type=int, default=4, help="turns for each contender (default: 4)")
    options = parser.parse_args(argv)
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return options


def select_groups(options: argparse.Namespace) -> dict[str, Group]:
    groups = {}
    for name, group in make_groups(options.seed).items():
        cases = [
            case
            for case in group.cases
            if options.cases.search(case.name) and case.n_bytes <= options.max_mb * 1e6
        ]
        contenders = [one for one in group.contenders if one.library in {"fastreg", *options.peers}]
        if name in options.groups and cases:
            groups[name] = replace(group, cases=cases, contenders=contenders)
    return groups


def reason_to_skip(name: str) -> str | None:
    if name == "avx2" and "avx2" not in fastreg.info()["available_isas"]:
        return "this CPU has no AVX2"
    if name == "threads" and environment.n_cores() < 2:
        return "it needs two cores"
    if name == "head" and not TORCH.is_installed:
        return "it needs PyTorch"
    if name == "memory" and not PEAK_MEMORY_RESET.exists():
        return "it needs Linux"
    return None


def confirm_avx2(worker: Worker) -> str:
    """The variables that force AVX2 are ignored by some builds, so ask what was chosen."""
    chosen = worker.call(environment.instruction_sets)
    description = ", ".join(f"{item} {value}" for item, value in chosen.items())
    ours, numpy, blas = chosen.values()
    if ours != "avx2" or is_avx512(numpy) or blas != "Haswell":
        raise SystemExit(f"AVX2 could not be forced ({description}); leave out the group avx2")
    return f"The AVX2 group ran with: {description}."


def run_group(name: str, group: Group, n_rounds: int, notes: list[str]) -> Iterator[Result]:
    if name == "memory":
        for case in group.cases:
            with Worker() as fresh:
                yield Result(case, extra_bytes=fresh.call(entrant.extra_memory, case))
        return
    notes += missing_notes(group.contenders)
    with Race([one for one in group.contenders if one.is_installed], n_rounds) as race:
        if name == "avx2":
            notes += [confirm_avx2(worker) for _, worker in race.lanes]
        # By size, so that a case reuses the last one's pages: fresh ones are slow in a VM.
        yield from map(race.run, sorted(group.cases, key=lambda case: case.n_bytes))
        notes += race.notes


def progress_line(result: Result) -> str:
    names = dict.fromkeys(timing.contender for timing in result.timings)
    times = ", ".join(f"{name} {duration(result.seconds(name))}" for name in names)
    return f"{result.case.name}: {times or f'{result.extra_bytes >> 10} KiB'}"


def measure(groups: dict[str, Group], n_rounds: int, argv: list[str]) -> Run:
    described = environment.describe_run("bench.kernels", argv, [])
    described["Peers"] = versions(one for group in groups.values() for one in group.contenders)
    limits = measure_limits()
    results: dict[str, list[Result]] = {}
    notes: list[str] = []
    for name, group in groups.items():
        if reason := reason_to_skip(name):
            notes.append(f"The group {name} is skipped: {reason}.")
            continue
        by_case = {}
        for result in run_group(name, group, n_rounds, notes):
            by_case[result.case] = result
            print(f"[{name}] {progress_line(result)}", flush=True)
        results[name] = [by_case[case] for case in group.cases]
    # A noisy moment at the start would lower the limits, and flatter every share of them.
    return Run(described, limits.best_with(measure_limits()), results, list(dict.fromkeys(notes)))


def main(argv: list[str]) -> None:
    options = parse_arguments(argv)
    groups = select_groups(options)
    labels = [f"[{name}] {case.name}" for name, group in groups.items() for case in group.cases]
    conduct(options, labels, partial(measure, groups, options.rounds, argv), Run.load, publish)


if __name__ == "__main__":
    main(sys.argv[1:])
