"""The first seeds of the random tests; `python -m tests.stress` runs them all."""

from functools import cache

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import fastreg
from tests.columns import draw_targets
from tests.probe import ROUTES

from . import fit_report, random_fits, random_kernels

SLOW_SEEDS = {13, 132}
# A decrement whose square overflows, least norms beside a total and a near copy, and a total
# that the rounding of a sparse Gram matrix hides; times as the last columns, with no intercept;
# an outlier that must come back out of its tail; a bounded ridge that nearly interpolates; a last
# step that meets a bound; a shift of all classes that nothing holds; separation by every column;
# a coefficient at 0 that shares a fill value with others; Firth's least norm beside a total; and
# conjugate gradients on the collinear levels of bounded factors.
RARE_SEEDS = [2079, 2697, 2811, 4586, 10880, 20192, 40347, 40538, 41755, 51442, 52312, 52880]
RARE_SEEDS += [101649]
FIT_SEEDS = [seed for seed in range(150) if seed not in SLOW_SEEDS] + RARE_SEEDS
# These take long under the sanitizers, which leave them out. Others take the same routes.
HEAVY_SEEDS = {33, 62, 96, 105, 110}

record_of = cache(random_fits.run)


@pytest.mark.parametrize("first", range(0, 2000, 200))
def test_random_kernel_calls(first):
    for seed in range(first, first + 200):
        random_kernels.check(seed)


@pytest.mark.parametrize(
    "seed", FIT_SEEDS, ids=lambda seed: "heavy_seed_" * (seed in HEAVY_SEEDS) + str(seed)
)
def test_random_fits(seed):
    record = record_of(seed)
    assert record["outcome"] in ("optimal", "separated, and said so"), fit_report.describe(record)


@pytest.mark.parametrize("seed", [121, 20192], ids="heavy_seed_{}".format)
def test_each_order_of_the_rows_reaches_the_optimum(seed):
    """Rounding decides the way of these fits: bounded softmax along a shift of all classes, and
    damped steps beside a shared fill value."""
    case = random_fits.draw_case(seed)
    for order in range(20):
        rows = np.random.default_rng(order).permutation(len(case.data["y"]))
        data = {name: values[rows] for name, values in case.data.items()}
        model = random_fits.fit_case(case._replace(data=data))
        assert random_fits.classify(model, data, set())[0] == "optimal"
        assert np.abs(model.coef_).max() < 100


def test_random_fits_take_every_route():
    seeds = set(FIT_SEEDS) - HEAVY_SEEDS
    assert {route for seed in seeds for route in record_of(seed)["routes"]} == set(ROUTES)


@pytest.mark.parametrize(
    ("error", "categories", "outcome"),
    [
        (0, set(), "optimal"),
        (0, {ConvergenceWarning}, "warned falsely"),
        (0, {fastreg.SeparationWarning}, "warned falsely"),
        (6e-4, set(), "silently over tol"),
        (0.1, set(), "silently over 10 x tol"),
        (0.1, {ConvergenceWarning}, "warned"),
    ],
)
def test_planted_faults_get_their_outcome(error, categories, outcome):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 3))
    data = {"X": X, "y": draw_targets(rng, X, 2)}
    model = fastreg.LogisticRegression(C=np.inf).fit(**data)
    model.intercept_ += error
    model.converged_ = not categories
    assert random_fits.classify(model, data, categories)[0] == outcome
