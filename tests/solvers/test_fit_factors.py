"""Every route gives factors the fit of their one-hot matrix."""

import tracemalloc

import numpy as np
import pytest
from factor_problems import make_frame
from numpy.testing import assert_allclose
from scipy import special

from fastreg.data.samples import Samples
from fastreg.inputs.factored import Factor, Factored
from fastreg.problem.losses import loss_for
from fastreg.problem.settings import Regularisation, Settings
from fastreg.solvers.fit import fit_model, fit_path


def targets(csr, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    scores = csr @ rng.normal(size=(csr.shape[1], n_classes or 1)) / 2
    if n_classes:
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return scores[:, 0] + rng.normal(size=len(scores))


def fit(X, y, n_classes, penalty, weight=None, **options):
    return fit_model(Samples(X, y, weight), loss_for(n_classes), Settings(penalty, **options))


def objective(csr, y, n_classes, penalty, found, weight=1):
    scores = csr @ found.coef.T + found.intercept
    if n_classes:
        scores = np.pad(scores, [(0, 0), (n_classes - scores.shape[1], 0)])
        losses = -special.log_softmax(scores, axis=1)[np.arange(len(y)), y]
    else:
        losses = (scores[:, 0] - y) ** 2
    terms = penalty.l1_ratio * abs(found.coef) + (1 - penalty.l1_ratio) / 2 * found.coef**2
    return (weight * losses).sum() + penalty.strength * terms.sum()


PENALTIES = {
    "L2": Regularisation(1.0),
    "none": Regularisation(0.0),
    "L1": Regularisation(8.0, 1.0),
    "elastic net": Regularisation(2.0, 0.5),
}
FRAMES = {
    "narrow": (4000, 3, [4, 12, 1]),
    "wide": (12_000, 2, [700, 30, 5]),
    "factors alone": (3000, 0, [25, 6]),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_fit_is_that_of_the_one_hot_matrix(frame, penalty, n_classes):
    if n_classes == 3 and frame[0] > 10_000:
        frame = 6000, 2, [120, 5]
    X, csr = make_frame(*frame, seed=3)
    y, weight = targets(csr, n_classes), np.arange(len(X)) % 4.0 if n_classes == 2 else None
    own, exact = (fit(each, y, n_classes, penalty, weight) for each in (X, csr))
    assert (own.converged, own.rank) == (exact.converged, exact.rank)
    assert own.separating_columns == exact.separating_columns
    assert own.converged or own.separating_columns
    given = csr, y, n_classes, penalty
    values = [objective(*given, each, 1 if weight is None else weight) for each in (own, exact)]
    assert_allclose(*values, rtol=2e-8)


def test_a_lone_level_that_some_rows_lack_is_no_full_column():
    X, csr = make_frame(300, 2, [1], seed=1)
    y, settings = targets(csr, 2), Settings(Regularisation(1.0))
    own = fit_model(Samples(X, y, weight_unit=1), loss_for(2), settings)  # which keeps it sparse
    assert_allclose(own.coef, fit(csr.toarray(), y, 2, settings.penalty).coef, rtol=1e-7)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_bounded_path(n_classes):
    X, csr = make_frame(8000, 2, [300, 8], np.float32)
    y, strengths = targets(csr, n_classes), np.array([100.0, 10, 1])
    lower = np.full(X.shape[1], -0.1)
    settings, paths = Settings(Regularisation(1.0, 0.9, lower=lower), tol=1e-11), ([], [])
    for each, path in zip((X, csr), paths, strict=True):
        fit_path(Samples(each, y), loss_for(n_classes), settings, strengths, path.append)
    for own, exact in zip(*paths, strict=True):
        assert own.converged
        assert_allclose(own.coef, exact.coef, rtol=0, atol=1e-3)


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("n_levels", [20, 1500])
def test_the_difference_of_two_timestamps_is_found(n_classes, n_levels):
    rng, n_rows = np.random.default_rng(0), 30_000
    start, duration = rng.integers(3e7, size=n_rows), rng.integers(120, size=n_rows)
    factors = [Factor(rng.integers(n_levels, size=n_rows), n_levels)]
    scores = (duration - 60) / 60 + rng.normal(size=n_levels)[factors[0].codes] / 2
    y = scores + rng.logistic(size=n_rows)
    y = (y > 0).astype(int) if n_classes else y
    raw, plain = (
        fit(Factored(numeric, factors, [1]), y, n_classes, Regularisation(1.0))
        for numeric in (1.7e9 + np.c_[start, start + duration], np.c_[start / 3e4, duration])
    )
    assert raw.converged
    assert_allclose(raw.coef[0, 1:], plain.coef[0, 1:], rtol=0, atol=1e-3)
    assert_allclose(raw.coef[0, -1], plain.coef[0, -1], rtol=1e-3)


def peak_bytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("penalty", ["L2", "L1"])
@pytest.mark.parametrize("n_classes", [0, 2])
def test_no_one_hot_matrix_is_made(penalty, n_classes):
    X, csr = make_frame(150_000, 3, [16, 3, 99, 12, 19], has_gaps=False)
    y = targets(csr, n_classes)
    found, peak = peak_bytes(lambda: fit(X, y, n_classes, PENALTIES[penalty]))
    assert found.converged
    assert peak < 12 * csr.nnz / 2


@pytest.mark.parametrize(("n_rows", "n_levels"), [(20_000, 10**6), (50_000, 50_000)])
def test_memory_grows_with_rows_plus_levels(n_rows, n_levels):
    """A level for each row. Ridge's solution is then known."""
    rng = np.random.default_rng(0)
    codes, y = rng.permutation(n_levels)[:n_rows], rng.normal(size=n_rows)
    X = Factored(np.empty((n_rows, 0)), [Factor(codes, n_levels)], [0])
    found, peak = peak_bytes(lambda: fit(X, y, 0, Regularisation(2.0), tol=1e-13))
    assert_allclose(found.coef[0, codes], (y - y.mean()) / 2, rtol=0, atol=1e-5)
    assert np.count_nonzero(found.coef) == n_rows
    assert peak < 300 * n_rows + 50 * n_levels


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_start_with_shifted_levels_reaches_the_optimum(has_gaps):
    X, csr = make_frame(20_000, 1, [1500, 900], has_gaps=has_gaps, seed=1)
    y, penalty = targets(csr, 2), PENALTIES["L2"]
    start = np.full((1, X.shape[1]), 0.1), np.array([-0.2])
    own = fit_model(Samples(X, y), loss_for(2), Settings(penalty), start)
    assert own.converged
    values = [objective(csr, y, 2, penalty, each) for each in (own, fit(csr, y, 2, penalty))]
    assert_allclose(*values, rtol=2e-8)
