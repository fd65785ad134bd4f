"""Problems on which a solver can stop far from the optimum, or pay dearly for it.

Each function returns X and y. With `n_classes=0` the targets are real numbers.
"""

import numpy as np
import scipy.sparse as sp

from tests.columns import balances, one_hot, shared_fill, side_by_side

LEVEL_EFFECT = 0.5


def _targets(rng, scores, n_classes):
    """The scores count for class 1, and against class 2."""
    if not n_classes:
        return scores + rng.standard_normal(len(scores))
    noise = rng.gumbel(size=(len(scores), n_classes))
    return (np.outer(scores, [0, 1, -1][:n_classes]) + noise).argmax(axis=1)


def _beside_levels(rng, amounts, scores, n_levels, n_classes):
    """CSR, with the amounts first. Every level has every class, so that none separates."""
    levels = rng.permutation(len(scores)) % n_levels
    y = _targets(rng, scores + LEVEL_EFFECT * rng.standard_normal(n_levels)[levels], n_classes)
    for rows in np.split(levels.argsort(), np.bincount(levels).cumsum()[:-1]):
        if len(set(y[rows])) < n_classes:
            y[rows[:n_classes]] = range(n_classes)
    return side_by_side(amounts, sp.eye_array(n_levels, format="csr")[levels]), y


def levels_and_times(n_classes=0, n_samples=30_000, n_levels=1500, seed=0):
    """A start and an end time in seconds. The score is the duration in minutes."""
    rng = np.random.default_rng(seed)
    start, minutes = 1.7e9 + 3e7 * rng.random(n_samples), rng.exponential(size=n_samples)
    times = np.c_[start, start + 60 * minutes]
    return _beside_levels(rng, times, minutes - 1, n_levels, n_classes)


def levels_and_balances(n_classes=0, n_samples=30_000, n_levels=1500, seed=0):
    """A balance before and after a small payment, which is the score."""
    rng = np.random.default_rng(seed)
    return _beside_levels(rng, *balances(rng, n_samples), n_levels, n_classes)


def levels_and_fill_values(n_classes=0, n_samples=30_000, n_levels=1500, seed=0):
    """Three columns hold 999999 in the same 5% of rows. Their effects sum to 0."""
    rng = np.random.default_rng(seed)
    X, Z = shared_fill(rng, n_samples, 999_999, 0.05)
    return _beside_levels(rng, X, Z @ [1, -0.5, -0.5], n_levels, n_classes)


def levels_and_cubic(n_classes=0, n_samples=100_000, n_levels=1000, seed=0, year_zero=0):
    """Three powers of the year. `year_zero=2005` centres them, and leaves y as it is."""
    rng = np.random.default_rng(seed)
    years, powers = rng.integers(1990, 2021, (n_samples, 1)).astype(float), np.arange(1, 4)
    scores = ((years - 2005) / 15) ** powers @ [1, -1, 1]
    return _beside_levels(rng, (years - year_zero) ** powers, scores, n_levels, n_classes)


def huge_fill_values(n_classes=0, n_samples=5000, n_features=5, n_filled=10, seed=0):
    """Dense. The first three columns hold 999999999 in the same rows."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_samples, n_features))
    y = _targets(rng, X @ rng.standard_normal(n_features), n_classes)
    X[rng.choice(n_samples, n_filled, replace=False), :3] = 999_999_999
    return X, y


def near_copies(n_classes=0, n_samples=2000, n_features=800, seed=0):
    """CSR of density 0.01, beside a copy whose values differ by 1e-5."""
    rng = np.random.default_rng(seed)
    shape = n_samples, n_features
    X = sp.csr_array(rng.standard_normal(shape) * (rng.random(shape) < 0.01))
    copy = X.copy()
    copy.data += 1e-5 * rng.standard_normal(X.nnz)
    return side_by_side(X, copy), _targets(rng, X @ rng.standard_normal(n_features), n_classes)


def column_in_two_units(n_classes=2, n_samples=1000, seed=0):
    """Dense columns x, 100 x and z."""
    rng = np.random.default_rng(seed)
    x, z = rng.standard_normal((2, n_samples))
    return np.c_[x, 100 * x, z], _targets(rng, x - z, n_classes)


def nearly_square(n_samples=4200, n_features=4100, seed=0):
    """Dense, with real targets."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_samples, n_features))
    return X, _targets(rng, X @ rng.standard_normal(n_features) / np.sqrt(n_features), 0)


def levels_and_separating_pair(n_classes=2, n_samples=120_000, n_levels=4200, seed=0):
    """The first two columns differ only in 40 rows, all of class 1. Neither separates alone."""
    rng = np.random.default_rng(seed)
    a = rng.standard_normal(n_samples)
    X, y = _beside_levels(rng, a[:, None], a, n_levels, n_classes)
    a[rng.choice(np.flatnonzero(y == 1), 40, replace=False)] += 1
    return side_by_side(a[:, None], X), y


def flights(n_samples=327_000, n_planes=4000, other_factors=(3, 16, 104, 12), seed=0):
    """Like New York's flights of 2013: whether one is late, on its hour, its distance, the other
    factors (origin, carrier, destination, month) and its plane. Rare planes have one class.

    A plane belongs to one carrier, and the distance is nearly that of the destination.
    """
    rng = np.random.default_rng(seed)
    planes = one_hot(rng, n_samples, n_planes, skew=0.8)
    factors = [one_hot(rng, n_samples, n_levels, skew=1) for n_levels in other_factors]
    hour, distance = rng.integers(5, 23, n_samples), rng.choice([397, 404, 762], n_samples)
    if factors:
        factors[1] = planes @ one_hot(rng, n_planes, other_factors[1], skew=1)
        distance = factors[2] @ rng.integers(100, 2600, other_factors[2])
        distance += factors[0] @ rng.integers(20, size=other_factors[0])
        distance += rng.integers(3, size=n_samples)
    levels = side_by_side(*factors, planes)
    scores = 0.1 * hour - 1e-4 * distance - 2.5 + levels @ rng.normal(0, 0.2, levels.shape[1])
    return side_by_side(np.c_[hour, distance], levels).astype(float), _targets(rng, scores, 2)


def rows_of_mixed_levels(levels, y):
    """Which rows are left once no column of `levels` has rows of only one of two classes."""
    is_left = np.ones(len(y), bool)
    while True:
        is_pure = (levels.T @ (is_left & (y == 0))) * (levels.T @ (is_left & (y == 1))) == 0
        if not (is_separated := is_left & (levels @ is_pure > 0)).any():
            return is_left
        is_left &= ~is_separated
