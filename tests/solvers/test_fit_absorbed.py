"""Least squares with a large factor absorbed, against the singular value decomposition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastreg.data.samples import Samples
from fastreg.inputs.factored import NO_LEVEL, Factor, Factored
from fastreg.problem.losses import LOGISTIC, SQUARED
from fastreg.problem.settings import Regularisation, Settings
from fastreg.solvers.absorbed import absorbs
from fastreg.solvers.fit import fit_model

N_LEVELS = 400


def panel(has_gaps=False, n_rows=6000):
    """Firms within sectors, with a column that is constant in each firm, and a repeated one."""
    rng = np.random.default_rng(0)
    firms, years = rng.integers(N_LEVELS - 3, size=n_rows), rng.integers(6, size=n_rows)
    x = rng.normal(size=n_rows)
    numeric = np.column_stack((x, 1000 + rng.normal(size=N_LEVELS)[firms], 3 * x))
    table = np.arange(N_LEVELS, dtype=np.int32)
    table[5] = NO_LEVEL if has_gaps else 5
    factors = [Factor(years, 6), Factor(firms, N_LEVELS, table), Factor(firms % 7, 7)]
    dummies = [each.levels()[:, None] == np.arange(each.n_levels) for each in factors]
    dense = np.hstack((numeric[:, :1], *dummies, numeric[:, 1:]))
    y = x + rng.normal(size=N_LEVELS)[firms] + years + rng.normal(size=n_rows)
    return Factored(numeric, factors, [1, 2, 3]), dense, y, rng.integers(4, size=n_rows) / 2


@pytest.mark.parametrize("strength", [0.0, 0.3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_the_least_norm_and_the_rank(has_gaps, fit_intercept, strength):
    X, dense, y, weight = panel(has_gaps)
    rows, targets = Samples(X, np.column_stack((y, y**2)), weight), np.column_stack((y, y**2))
    assert absorbs(rows)
    fit = fit_model(rows, SQUARED, Settings(Regularisation(strength), fit_intercept))
    means = [np.average(each, 0, weight) * fit_intercept for each in (dense, targets)]
    roots = np.sqrt(weight)[:, None]
    left, values, right = np.linalg.svd(roots * (dense - means[0]), full_matrices=False)
    rank = np.count_nonzero(values > 1e-11 * values[0])
    shrunk = values[:rank] / (values[:rank] ** 2 + strength / 2)
    coef = (roots * (targets - means[1])).T @ left[:, :rank] * shrunk @ right[:rank]
    assert fit.converged
    assert fit.rank == (None if strength else rank)
    assert_allclose(fit.coef, coef, atol=1e-7 * abs(coef).max())
    assert_allclose(fit.intercept, means[1] - coef @ means[0], rtol=1e-6)


def test_a_logistic_fit_has_the_least_norm_too():
    X, dense, y, _ = panel(n_rows=24_000)
    y = (pd.Series(y).groupby(X.factors[1].codes).rank(pct=True) + np.sin(y * 99) > 0.5).to_numpy()
    own, exact = (
        fit_model(Samples(each, y), LOGISTIC, Settings(Regularisation(0.0), tol=1e-13))
        for each in (X, dense)
    )
    assert own.converged
    assert_allclose(own.coef, exact.coef, atol=1e-4)


def test_several_targets_take_offsets():
    X, _, y, _ = panel()
    targets, settings = np.column_stack((y, y**2)), Settings(Regularisation(0.3))
    offset = np.sin(targets)
    own, shifted = (
        fit_model(rows, SQUARED, settings)
        for rows in (Samples(X, targets, offset=offset), Samples(X, targets - offset))
    )
    assert_allclose(own.coef, shifted.coef, atol=1e-7)
