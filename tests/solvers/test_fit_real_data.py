"""Default fits of public data sets, raw, and NIST's certified regressions."""

import re
from functools import cache

import numpy as np
import pytest
from fit_problems import LAYOUTS, each_layout, make_model

import fastreg
from bench.datasets import CLASSIFICATION, REGRESSION
from tests.oracle import assert_optimal

pytestmark = pytest.mark.usefixtures("data_dir")

load = cache(lambda name: (CLASSIFICATION | REGRESSION)[name]())


@pytest.mark.parametrize(
    ("name", "C"),
    [
        pytest.param(name, C, marks=[pytest.mark.slow] * (name == "mnist_5k" and C > 1))
        for name in CLASSIFICATION
        for C in (0.01, 1, 100)
    ],
)
def test_logistic_fit_reaches_the_optimum(name, C):
    X, y = load(name)
    assert_optimal(fastreg.LogisticRegression(C=C).fit(X, y), X, y)


@pytest.mark.parametrize("l2", [100, 1, 0.01, 0])
@pytest.mark.parametrize("name", REGRESSION)
def test_least_squares_fit_reaches_the_optimum(name, l2):
    X, y = load(name)
    assert_optimal(make_model("squared", l2).fit(X, y), X, y)


@pytest.mark.parametrize("name", ["adult", "credit_default", "shuttle", "diamonds_price"])
@pytest.mark.parametrize("layout", ["columns", "csr"])
def test_float32_fit_reaches_the_optimum(name, layout):
    X, y = load(name)
    X = LAYOUTS[layout](X.astype(np.float32))
    model = fastreg.Ridge() if name in REGRESSION else fastreg.LogisticRegression()
    assert_optimal(model.fit(X, y), X, y)


def read_nist(path):
    """X, y, and the certified values by their number: 0 is the intercept."""
    terms = re.findall(r"^\s+B(\d+)\s+(\S+)\s+\S+\s*$", path.read_text(), re.MULTILINE)
    certified = {int(number): float(value) for number, value in terms}
    table = np.loadtxt(path, skiprows=60)
    X = table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, max(certified) + 1)
    return X, table[:, 0], certified


NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"]
NIST += [f"Wampler{number}" for number in range(1, 6)]


@each_layout
@pytest.mark.parametrize("name", NIST)
def test_nist_certified_digits(data_dir, name, layout):
    X, y, certified = read_nist(data_dir / "nist" / f"{name}.dat")
    model = fastreg.LinearRegression(fit_intercept=0 in certified).fit(layout(X), y)
    fitted = np.r_[model.intercept_, model.coef_][list(certified)]
    # Rounding Filip's powers to float64 already moves its exact solution in the eighth digit.
    digits = 7 if name == "Filip" else 13
    np.testing.assert_allclose(fitted, list(certified.values()), rtol=10.0**-digits, atol=0)
    assert model.converged_
