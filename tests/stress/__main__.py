"""Runs stress tests in full, or on the given seeds, and prints each failure."""

import argparse
import faulthandler
import importlib
import sys
import traceback
import warnings

import pytest
from tqdm import tqdm

FULL_SEEDS = {"kernels": 100_000, "fits": 2000, "leaks": 54}
MODULES = {"kernels": ".random_kernels", "fits": ".random_fits", "leaks": ".leaks"}
HANG_SECONDS = 300


def count_failures(name, seeds):
    check = importlib.import_module(MODULES[name], __package__).check
    n_failures = 0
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
parser.add_argument("name", nargs="?", choices=FULL_SEEDS, help="by default, all")
parser.add_argument("first", nargs="?", type=int, help="the only seed, or the first")
parser.add_argument("end", nargs="?", type=int, help="the seed to stop before")
name, first, end = vars(parser.parse_args()).values()
faulthandler.enable()
chosen = None if first is None else range(first, end or first + 1)
names = [name] if name else FULL_SEEDS
sys.exit(sum(count_failures(name, chosen or range(FULL_SEEDS[name])) for name in names) > 0)
