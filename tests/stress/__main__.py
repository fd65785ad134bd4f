"""Runs stress tests in full, or on the given seeds, and prints each failure."""

import argparse
import faulthandler
import sys
import traceback
import warnings
from pathlib import Path

import pytest
from tqdm import tqdm

from . import fit_report, leaks, random_kernels
from .random_fits import OUTCOMES

N_SEEDS = {"kernels": 100_000, "fits": 3000, "leaks": len(leaks.CALLS + leaks.FITS)}
CHECKS = {"kernels": random_kernels.check, "leaks": leaks.check}
HANG_SECONDS = 300
# A few slow fits would otherwise take most of a run.
FIT_SECONDS = 3


def watched(name, seeds):
    for seed in tqdm(seeds, name, disable=None):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        yield seed


def count_failed_fits(seeds, log, seconds):
    seconds = FIT_SECONDS * (len(seeds) > 1) if seconds is None else seconds
    records = list(fit_report.run_seeds(watched("fits", seeds), log, seconds))
    if len(records) > 1:
        print(fit_report.report(records))
    elif not OUTCOMES[records[0]["outcome"]]:  # a fault has been shown
        print(fit_report.describe(records[0]))
    return sum(OUTCOMES[record["outcome"]] for record in records)


def count_failed_checks(name, seeds):
    n_failures = 0
    for seed in watched(name, seeds):
        try:
            with warnings.catch_warnings(action="error"):
                CHECKS[name](seed)
        except (Exception, pytest.fail.Exception):
            n_failures += 1
            tqdm.write(f"== {name} {seed}\n{traceback.format_exc(limit=-2)}")
    return n_failures


def count_failures(name, chosen, **for_fits):
    seeds = chosen or range(N_SEEDS[name])
    if name == "fits":
        count = count_failed_fits(seeds, **for_fits)
    else:
        count = count_failed_checks(name, seeds)
    print(f"{name}: {count} failures in {len(seeds)} seeds", flush=True)
    return count


parser = argparse.ArgumentParser(prog="python -m tests.stress", description=__doc__)
parser.add_argument("name", nargs="?", choices=N_SEEDS, help="by default, all")
parser.add_argument("first", nargs="?", type=int, help="the only seed, or the first")
parser.add_argument("end", nargs="?", type=int, help="the seed to stop before")
parser.add_argument("--log", type=Path, help="a file that keeps the fits' records, to resume from")
parser.add_argument("--seconds", type=float, help="CPU time for each fit or verdict; 0 for any")
name, first, end, log, seconds = vars(parser.parse_args()).values()
faulthandler.enable()
chosen = None if first is None else range(first, end or first + 1)
names = [name] if name else N_SEEDS
sys.exit(sum(count_failures(each, chosen, log=log, seconds=seconds) for each in names) > 0)
