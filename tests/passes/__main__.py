"""Shows each problem's pin beside what it takes now, and can rewrite the pins."""

import argparse
import sys
from statistics import geometric_mean

from tests.probe import KINDS_OF_PASS, ROUTES

from . import pins
from .problems import PROBLEMS

parser = argparse.ArgumentParser(prog="python -m tests.passes", description=__doc__)
parser.add_argument("words", nargs="*", help="only the problems whose names hold one of these")
parser.add_argument("--write", action="store_true", help="make the new figures the pins")
parser.add_argument("--routes", action="store_true", help="also name the routes that are taken")
options = parser.parse_args()

old, new, n_worse = pins.read(), {}, 0
print(f"{'pinned > now':34}", *(f"{kind:^15}" for kind in KINDS_OF_PASS), f"{'true gap':^17}")
for name, problem in PROBLEMS.items():
    if options.words and not any(word in name for word in options.words):
        continue
    measured = pins.measure(problem, ROUTES if options.routes else ())
    new[name] = now = measured.pin
    pin = old.setdefault(name, now)
    cells = [f"{pin[kind]:6.1f} > {now[kind]:<6.1f}" for kind in KINDS_OF_PASS]
    cells.append(f"{pin['gap']:.1e} > {now['gap']:.1e}")
    worse = pins.regressions(measured, pin)
    n_worse += bool(worse)
    notes = [*now["warnings"], *sorted(measured.routes), *(f"WORSE: {each}" for each in worse)]
    print(f"{name:34}", *cells, "; ".join(notes), flush=True)

for kind in KINDS_OF_PASS:
    ratio = geometric_mean((new[name][kind] + 1) / (old[name][kind] + 1) for name in new)
    print(f"{kind} passes + 1, now over pinned, geometric mean: {ratio:.3f}")
print(f"{n_worse} of {len(new)} problems are worse than their pins")
if options.write:
    pins.write({name: (old | new)[name] for name in PROBLEMS if name in old})
sys.exit(n_worse > 0 and not options.write)
