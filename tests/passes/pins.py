"""Measures a problem, and compares that with its pin."""

import json
import warnings
from pathlib import Path
from typing import NamedTuple

from sklearn.base import clone

import fastreg
from tests.oracle import Verdict, default_tol, firth_gap, is_separated, judge
from tests.probe import KINDS_OF_PASS, observe

FILE = Path(__file__).with_name("pins.json")
# Rounding differs among CPUs and BLAS builds, and can move the step at which a fit ends.
SLACK_SHARE = 0.05
SLACK_PASSES = {"plain": 1.0, "gram": 0.5, "blockwise": 0.5}
SLACK_GAP_FACTOR, SLACK_GAP = 100, 1e-13


class Measured(NamedTuple):
    pin: dict
    gap: Verdict
    tol: float
    routes: set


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


def _gap(models, data):
    """The largest. A separated problem has no optimum to be near."""
    if getattr(models[0], "firth", False):
        return Verdict(*[float(firth_gap(models[0], **data))] * 2)
    if hasattr(models[0], "classes_") and is_separated(models[0], **data):
        return Verdict(0.0, 0.0)
    verdicts = [judge(model, **data) for model in models]
    return Verdict(max(each.lower for each in verdicts), max(each.upper for each in verdicts))


def measure(problem, routes=()):
    data = problem.data()
    with observe(routes) as observed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        models = fit(problem, data)
    pin = {kind: round(count, 1) for kind, count in observed.passes(data["X"]).items()}
    gap, categories = _gap(models, data), {each.category.__name__ for each in caught}
    pin |= {"gap": float(f"{gap.upper:.1e}"), "warnings": sorted(categories)}
    return Measured(pin, gap, default_tol(data["X"]), observed.routes)


def regressions(measured, pin):
    new, gap = measured.pin, measured.gap
    found = [
        f"{new[kind]} {kind} passes, for {pin[kind]}"
        for kind in KINDS_OF_PASS
        if new[kind] > (1 + SLACK_SHARE) * pin[kind] + SLACK_PASSES[kind]
    ]
    if gap.upper > measured.tol or gap.lower > SLACK_GAP_FACTOR * pin["gap"] + SLACK_GAP:
        found.append(f"{gap}, for {pin['gap']}")
    if new["warnings"] != pin["warnings"]:
        found.append(f"warnings {new['warnings']}, for {pin['warnings']}")
    return found
