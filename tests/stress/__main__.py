"""Runs stress tests in full, or on the given seeds, and prints each failure."""

import argparse
import faulthandler
import sys
import traceback
import warnings

import pytest
from tqdm import tqdm

from . import leaks, random_fits, random_kernels

TESTS = {  # name: (check of one seed, number of seeds)
    "kernels": (random_kernels.check, 100_000),
    "fits": (random_fits.check, 2000),
    "leaks": (leaks.check, len(leaks.CALLS + leaks.FITS)),
}
HANG_SECONDS = 300


def count_failures(name, chosen):
    check, n_seeds = TESTS[name]
    seeds, n_failures = chosen or range(n_seeds), 0
    for seed in tqdm(seeds, name):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            with warnings.catch_warnings(action="error"):
                check(seed)
        except (Exception, pytest.fail.Exception):
            n_failures += 1
            tqdm.write(f"== {name} {seed}\n{traceback.format_exc(limit=-2)}")
    print(f"{name}: {n_failures} failures in {len(seeds)} seeds", flush=True)
    return n_failures


parser = argparse.ArgumentParser(prog="python -m tests.stress", description=__doc__)
parser.add_argument("name", nargs="?", choices=TESTS, help="by default, all")
parser.add_argument("first", nargs="?", type=int, help="the only seed, or the first")
parser.add_argument("end", nargs="?", type=int, help="the seed to stop before")
name, first, end = vars(parser.parse_args()).values()
faulthandler.enable()
chosen = None if first is None else range(first, end or first + 1)
sys.exit(sum(count_failures(each, chosen) for each in ([name] if name else TESTS)) > 0)
