"""The pinned problems. A change to one, or to its data, needs a new pin."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fastreg import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
)
from tests import columns

# Each of these returns X, and the columns of about unit scale that the targets depend on.


def independent(n_samples, n_features, rng):
    Z = rng.standard_normal((n_samples, n_features))
    return Z, Z[:, :30]


def correlated(n_samples, n_features, rng):
    Z = columns.correlated(rng, n_samples, n_features)
    return Z, Z[:, :30]


def raw(n_samples, n_features, rng):
    """Correlated, in unlike units, and far from 0."""
    Z = columns.correlated(rng, n_samples, n_features)
    return (Z + rng.uniform(0, 20, n_features)) * 10 ** rng.uniform(-1, 3, n_features), Z


def words(n_samples, n_features, rng):
    X = columns.word_counts(rng, n_samples, n_features, 20)
    return X, X


def scattered(n_samples, n_features, rng):
    X = columns.scattered(rng, n_samples, n_features, 15)
    return X, X


def records(n_samples, n_levels, rng):
    """Three factors beside two raw amounts."""
    factors = [columns.one_hot(rng, n_samples, count, 0.7) for count in (12, 50, n_levels)]
    Z = rng.standard_normal((n_samples, 2))
    amounts = np.round(np.exp(Z / 2) * [10, 1000])
    return columns.side_by_side(*factors, amounts), columns.side_by_side(*factors, Z)


def all_levels(n_samples, n_levels, rng):
    Z = np.c_[columns.one_hot(rng, n_samples, n_levels).toarray(), rng.normal(size=(n_samples, 3))]
    return Z, Z


def powers_of_year(n_samples, degree, rng):
    years, powers = rng.uniform(-1, 1, (n_samples, 1)), np.arange(1, degree + 1)
    return (2000 + 5 * years) ** powers, years**powers


def in_float32(data):
    return data | {"X": data["X"].astype(np.float32)}


def with_weights_and_offset(data):
    rows = np.arange(len(data["y"]))
    return data | {"sample_weight": rows % 4, "offset": np.sin(rows)}


def with_three_targets(data):
    return data | {"y": np.c_[data["y"], data["y"][::-1], data["y"] ** 2]}


def with_outlier(data):
    data["X"][7, 0] = 1e9
    return data


def separated_completely(data):
    return data | {"y": data["X"][:, 0] + data["X"][:, 1] > 0}


def with_a_group_of_events(data):
    in_group = (np.arange(len(data["y"])) % 50 == 0) & (data["y"] == 1)
    return data | {"X": columns.side_by_side(data["X"], 1.0 * in_group[:, None])}


class Problem(NamedTuple):
    model: BaseEstimator
    make_columns: Callable
    shape: tuple[int, int]
    n_classes: int  # 0 for least squares
    change: Callable = dict
    n_penalties: int = 0  # of a path

    def data(self):
        rng = np.random.default_rng(self.shape)
        X, Z = self.make_columns(*self.shape, rng)
        return self.change({"X": X, "y": columns.draw_targets(rng, Z, self.n_classes)})


L2 = LogisticRegression
L1 = partial(LogisticRegression, l1_ratio=1)
Unpenalised = partial(LogisticRegression, C=np.inf)
FIRST_TWO_FREE = np.r_[0, 0, np.ones(28)]

PROBLEMS = {
    "binary, tiny": Problem(L2(), raw, (300, 8), 2),
    "binary, small, unpenalised": Problem(Unpenalised(), raw, (1000, 10), 2),
    "binary, small, all levels": Problem(Unpenalised(), all_levels, (2000, 8), 2),
    "binary, medium": Problem(L2(), raw, (10_000, 50), 2),
    "binary, tall": Problem(L2(), raw, (100_000, 15), 2),
    "binary, tall, unpenalised": Problem(Unpenalised(), correlated, (80_000, 10), 2),
    "binary, tall, float32": Problem(L2(), correlated, (60_000, 20), 2, in_float32),
    "binary, tall, weights": Problem(L2(), raw, (50_000, 12), 2, with_weights_and_offset),
    "binary, outlier": Problem(L2(), independent, (30_000, 8), 2, with_outlier),
    "binary, many features": Problem(L2(), independent, (3000, 600), 2),
    "binary, many correlated features": Problem(L2(), correlated, (3000, 400), 2),
    "binary, free columns": Problem(L2(penalty_factor=FIRST_TWO_FREE), raw, (8000, 30), 2),
    "binary, wide": Problem(L2(), correlated, (150, 3000), 2),
    "binary, powers of a year": Problem(Unpenalised(), powers_of_year, (5000, 3), 2),
    "binary, words": Problem(L2(), words, (10_000, 6000), 2),
    "binary, records": Problem(L2(), records, (20_000, 5000), 2),
    "binary, records, few levels": Problem(L2(), records, (20_000, 300), 2),
    "binary, hashed": Problem(L2(), words, (2000, 200_000), 2),
    "softmax, tiny": Problem(L2(), raw, (150, 4), 3),
    "softmax, small, unpenalised": Problem(Unpenalised(), correlated, (2000, 6), 4),
    "softmax, tall": Problem(L2(), raw, (50_000, 8), 4),
    "softmax, many classes": Problem(L2(), correlated, (4000, 40), 15),
    "softmax, float32": Problem(L2(), correlated, (4000, 60), 8, in_float32),
    "softmax, wide": Problem(L2(), independent, (100, 1500), 4),
    "softmax, words": Problem(L2(), words, (3000, 5000), 4),
    "ridge, tiny": Problem(Ridge(), raw, (200, 8), 0),
    "ridge, tall": Problem(Ridge(), raw, (50_000, 30), 0),
    "ridge, float32": Problem(Ridge(), correlated, (20_000, 40), 0, in_float32),
    "ridge, three targets": Problem(Ridge(), raw, (10_000, 30), 0, with_three_targets),
    "ridge, wide": Problem(Ridge(), correlated, (150, 3000), 0),
    "ridge, words": Problem(Ridge(), words, (10_000, 6000), 0),
    "ridge, records": Problem(Ridge(), records, (20_000, 2000), 0),
    "ridge, hashed": Problem(Ridge(), words, (2000, 200_000), 0),
    "linear, small": Problem(LinearRegression(), raw, (300, 8), 0),
    "linear, weights": Problem(LinearRegression(), raw, (30_000, 20), 0, with_weights_and_offset),
    "linear, all levels": Problem(LinearRegression(), all_levels, (10_000, 20), 0),
    "linear, powers of a year": Problem(LinearRegression(), powers_of_year, (5000, 3), 0),
    "linear, records": Problem(LinearRegression(), records, (10_000, 300), 0),
    "linear, wide": Problem(LinearRegression(), independent, (60, 400), 0),
    "lasso, tall": Problem(Lasso(0.01), raw, (20_000, 30), 0),
    "lasso, wide": Problem(Lasso(0.1), correlated, (300, 3000), 0),
    "lasso, scattered": Problem(Lasso(8e-4), scattered, (2000, 1500), 0),
    "lasso, words": Problem(Lasso(2e-4), words, (30_000, 8000), 0),
    "elastic net, standardised": Problem(ElasticNet(0.02, standardize=True), raw, (2000, 300), 0),
    "L1 binary, small": Problem(L1(C=0.1), raw, (500, 20), 2),
    "L1 binary, tall": Problem(L1(C=0.01), correlated, (40_000, 30), 2),
    "L1 binary, float32": Problem(L1(C=0.02), correlated, (5000, 200), 2, in_float32),
    "L1 binary, wide": Problem(L1(C=0.2), independent, (300, 3000), 2),
    "L1 binary, scattered": Problem(L1(C=2), scattered, (2000, 1500), 2),
    "L1 binary, words": Problem(L1(), words, (30_000, 8000), 2),
    "L1 softmax": Problem(L1(C=0.05), correlated, (3000, 60), 5),
    "elastic net softmax, words": Problem(L2(l1_ratio=0.5), words, (3000, 3000), 3),
    "bounds, linear": Problem(LinearRegression(positive=True), raw, (5000, 60), 0),
    "bounds, binary": Problem(L2(lower_bounds=-0.1, upper_bounds=0.2), correlated, (8000, 40), 2),
    "bounds, softmax": Problem(L2(lower_bounds=0), correlated, (2000, 20), 3),
    "bounds, words": Problem(L2(lower_bounds=0), words, (5000, 3000), 2),
    "path, ridge": Problem(Ridge(), correlated, (5000, 80), 0, n_penalties=20),
    "path, ridge, words": Problem(Ridge(), words, (3000, 2000), 0, n_penalties=6),
    "path, lasso": Problem(Lasso(), correlated, (3000, 100), 0, n_penalties=30),
    "path, lasso, wide": Problem(Lasso(), independent, (150, 2000), 0, n_penalties=20),
    "path, L2 binary": Problem(L2(), correlated, (10_000, 30), 2, n_penalties=15),
    "path, L2 binary, wide": Problem(L2(), independent, (100, 2500), 2, n_penalties=10),
    "path, L2 softmax": Problem(L2(), correlated, (2000, 40), 6, n_penalties=8),
    "path, L1 binary": Problem(L1(), correlated, (5000, 60), 2, n_penalties=20),
    "search, L2 binary": Problem(LogisticRegressionCV(Cs=10), correlated, (8000, 30), 2),
    "search, L1 softmax": Problem(
        LogisticRegressionCV(Cs=8, l1_ratios=1, cv=3), independent, (1500, 60), 3
    ),
    "search, elastic net": Problem(ElasticNetCV(alphas=20), independent, (3000, 100), 0),
    "separated completely": Problem(Unpenalised(), independent, (3000, 8), 2, separated_completely),
    "separated group": Problem(Unpenalised(), raw, (30_000, 10), 2, with_a_group_of_events),
    "separated levels": Problem(Unpenalised(), records, (5000, 300), 2),
    "Firth": Problem(Unpenalised(firth=True), raw, (2000, 10), 2),
    "Firth, separated group": Problem(
        Unpenalised(firth=True), independent, (300, 4), 2, with_a_group_of_events
    ),
}
