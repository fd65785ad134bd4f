"""No fixed problem takes more passes than it did, or ends much further from its optimum."""

import gc
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import fastreg
from fastreg.data.rows import Rows
from tests.probe import ROUTES, observe

from . import pins
from .problems import PROBLEMS

PINS = pins.read()

measured = cache(lambda name: pins.measure(PROBLEMS[name], ROUTES))


@pytest.mark.parametrize("name", PROBLEMS)
def test_problem_is_no_worse_than_its_pin(name):
    found = pins.regressions(measured(name), PINS[name])
    assert not found, "if this is intended, run `python -m tests.passes --write`"


def test_every_pin_has_its_problem():
    assert list(PINS) == list(PROBLEMS)


def test_the_problems_take_every_route():
    assert {route for name in PROBLEMS for route in measured(name).routes} == set(ROUTES)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_pass_counts_by_its_share_of_the_values(layout):
    X = layout(np.random.default_rng(0).normal(size=(20_000, 4)))
    model = fastreg.Ridge().fit(X, np.arange(20_000))
    with observe() as observed:
        model.predict(X)
        model.predict(X[:5000])
    assert observed.passes(X) == {"plain": 1.25, "gram": 0, "blockwise": 0}


@pytest.mark.parametrize(("tol", "complaint"), [(1e-14, "plain passes"), (1e-4, "the gap is")])
def test_a_worse_fit_is_noticed(tol, complaint):
    problem = PROBLEMS["binary, words"]
    changed = problem._replace(model=clone(problem.model).set_params(tol=tol))
    (found,) = pins.regressions(pins.measure(changed), PINS["binary, words"])
    assert complaint in found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_fit_leaves_no_cycle_that_holds_its_rows(name):
    """Or X, and on a cluster its futures, would outlive the call."""
    data = PROBLEMS[name].data()
    gc.collect(0)
    gc.disable()
    try:
        pins.fit(PROBLEMS[name], data)
        assert not [each for each in gc.get_objects(0) if isinstance(each, Rows)]
    finally:
        gc.enable()
