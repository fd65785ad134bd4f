"""Measures a problem, and compares that with its pin."""

import json
import warnings
from pathlib import Path

from sklearn.base import clone

import fastreg
from tests.probe import KINDS_OF_PASS, observe

FILE = Path(__file__).with_name("pins.json")
# Rounding differs among CPUs and BLAS builds, and can move the step at which a fit ends.
SLACK_SHARE = 0.05
SLACK_PASSES = {"plain": 1.0, "gram": 0.5, "blockwise": 0.5}


def read():
    return json.loads(FILE.read_text())


def write(pins):
    lines = [f"  {json.dumps(name)}: {json.dumps(pin)}" for name, pin in pins.items()]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def fit(problem, data):
    """The fitted model, or three from a path."""
    if not problem.n_penalties:
        return [clone(problem.model).fit(**data)]
    path = fastreg.regularization_path(problem.model, **data, penalties=problem.n_penalties)
    return [path.model_at(index) for index in (1, problem.n_penalties // 2, -1)]


def measure(problem, routes=()):
    """A pin, and which of the routes were taken."""
    data = problem.data()
    with observe(routes) as observed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(problem, data)
    pin = {kind: round(count, 1) for kind, count in observed.passes(data["X"]).items()}
    pin["warnings"] = sorted({each.category.__name__ for each in caught})
    return pin, observed.routes


def regressions(new, pin):
    found = [
        f"{new[kind]} {kind} passes, for {pin[kind]}"
        for kind in KINDS_OF_PASS
        if new[kind] > (1 + SLACK_SHARE) * pin[kind] + SLACK_PASSES[kind]
    ]
    if new["warnings"] != pin["warnings"]:
        found.append(f"warnings {new['warnings']}, for {pin['warnings']}")
    return found
