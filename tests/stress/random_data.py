"""Random data of the shapes and columns that users have, sized around the solvers' thresholds."""

import numpy as np
import scipy.sparse as sp

from tests import columns

# kind of X: how often it is drawn
KINDS = {
    "tiny": 0.2,
    "medium": 0.2,
    "tall": 0.12,
    "many features": 0.1,
    "wide": 0.1,
    "tall and wide": 0.005,
    "levels": 0.13,
    "words": 0.06,
    "scattered": 0.055,
    "hashed": 0.03,
}
SPARSE_KINDS = ("levels", "words", "scattered", "hashed")


def _dense_shape(draw, kind):
    if kind == "tiny":
        return draw.between(20, 600), draw.between(1, 15)
    if kind == "medium":
        n_features = draw.between(4, 150)
        return max(draw.between(25_000, 500_000) // n_features, 200), n_features
    if kind == "tall":
        return draw.between(25_000, 120_000), draw.between(2, 16)
    if kind == "many features":
        return draw.between(600, 3000), draw.between(80, 600)
    if kind == "wide":
        n_samples = draw.between(20, 300)
        return n_samples, int(n_samples * draw.rng.choice([0.8, 1.1, 1.9, 2.1, 5, 10]))
    return draw.one_of(1950, 2050), 4200


def _sparse_block(draw, kind):
    rng = draw.rng
    if kind == "levels":
        n_levels = draw.one_of(draw.between(30, 900), draw.between(700, 1500))
        n_levels = draw.one_of(4000, 4300) if draw.chance(0.1, "thousands of levels") else n_levels
        n_samples = min(n_levels * draw.between(6, 40), 30_000)
        block = columns.one_hot(rng, n_samples, n_levels, skew=draw.one_of(0, 0, 0.8))
        if draw.chance(0.4, "a second factor"):
            return columns.side_by_side(block, columns.one_hot(rng, n_samples, 12))
        return block
    if kind == "hashed":
        return columns.word_counts(rng, draw.between(300, 1500), draw.between(10**4, 10**5), 15)
    make = columns.word_counts if kind == "words" else columns.scattered
    return make(rng, draw.between(1000, 30_000), draw.between(400, 5000), draw.one_of(8, 25))


def _plain_columns(draw, n_samples, n_features):
    """Of about unit scale."""
    rng = draw.rng
    if draw.chance(0.5, "correlation"):
        Z = columns.correlated(rng, n_samples, n_features, draw.one_of(1, 0.2, 0.01))
    else:
        Z = rng.standard_normal((n_samples, n_features))
    if draw.chance(0.2, "mostly zeros"):
        Z[1:] *= rng.random(Z[1:].shape) < draw.one_of(0.02, 0.2)
    if draw.chance(0.2, "skewed amounts"):
        Z[:, ::3] = np.exp(Z[:, ::3].clip(max=6)) / 2
    if n_features > 5 and draw.chance(0.3, "all levels of a factor"):
        Z[:, 1:5] = columns.one_hot(rng, n_samples, 4, skew=3).toarray()
    if n_features > 1 and draw.chance(0.1, "a constant column"):
        Z[:, rng.integers(1, n_features)] = draw.one_of(0, 1, 3.3)
    return Z


def _in_raw_units(draw, Z):
    rng, X, n_features = draw.rng, Z.copy(), Z.shape[1]
    if draw.chance(0.4, "unlike units"):
        X *= 10 ** rng.uniform(-4, 5, n_features)
    if draw.chance(0.25, "large means"):
        X += (rng.random(n_features) < 0.3) * X.std(axis=0) * 10 ** rng.uniform(0, 5, n_features)
    if draw.chance(0.1, "an outlier"):
        X[rng.integers(len(X)), rng.integers(n_features)] = draw.one_of(1e4, -1e7)
    return X


def _related_columns(draw, X):
    """Yields more columns, each time with what the targets may learn from them alone."""
    rng, n_samples = draw.rng, len(X)
    nothing = np.zeros((n_samples, 0))
    if draw.chance(0.1, "a repeated column"):
        yield X[:, -1:] * draw.one_of(1, -1, 2, 100), nothing
    if draw.chance(0.1, "a total"):
        yield X[:, :3].sum(axis=1), nothing
    if draw.chance(0.1, "a near copy"):
        hidden = rng.standard_normal(n_samples)
        yield X[:, 0] + draw.one_of(1e-3, 1e-5, 1e-7) * X[:, 0].std() * hidden, hidden
    if draw.chance(0.1, "start and end times"):
        yield columns.start_and_end(rng, n_samples)
    if draw.chance(0.07, "balances before and after"):
        yield columns.balances(rng, n_samples)
    if draw.chance(0.1, "a shared fill value"):
        fill = draw.one_of(-999, 999_999, 999_999_999)
        yield columns.shared_fill(rng, n_samples, fill, draw.one_of(0.002, 0.05))
    if draw.chance(0.07, "powers of a year"):
        years, powers = rng.uniform(-1, 1, (n_samples, 1)), np.arange(1, draw.one_of(3, 4))
        yield (2000 + 10 * years) ** powers, years**powers


def draw_columns(draw, kind):
    """X, and the columns of about unit scale that the targets depend on."""
    block = _sparse_block(draw, kind) if kind in SPARSE_KINDS else None
    shape = _dense_shape(draw, kind) if block is None else (block.shape[0], draw.between(1, 6))
    if block is not None and draw.chance(0.1 if kind == "levels" else 0.5, "no amounts"):
        return block, block
    Z = _plain_columns(draw, *shape)
    X = _in_raw_units(draw, Z)
    raw, signals = zip((X, Z[:, : draw.one_of(3, 30)]), *_related_columns(draw, X), strict=True)
    X, Z = np.column_stack(raw), np.column_stack(signals)
    if block is None:
        return X, Z
    return columns.side_by_side(X, block), columns.side_by_side(Z, block)


def draw_data(draw, kind, n_classes):
    """The arguments of `fit`. No classes stands for least squares."""
    rng, (X, Z) = draw.rng, draw_columns(draw, kind)
    y, n_samples = columns.draw_targets(rng, Z, n_classes, draw.one_of(0.3, 1.5, 5)), X.shape[0]
    n_kept = 3 * max(n_classes, 2)  # so that each of three folds has each class
    if n_classes:
        y[:n_kept] = np.arange(len(y[:n_kept])) % n_classes
    else:
        y = y * draw.one_of(1, 1e-5, 1e6)
        y += draw.one_of(0, 0, 1e-2, 1e3) * y.std()
    X = X.astype(np.float32) if draw.chance(0.15, "float32") else X
    forms = [sp.csr_array, sp.csr_array, sp.csc_array]
    if kind not in SPARSE_KINDS:
        forms = [np.ascontiguousarray, np.asfortranarray] * 3 + forms[1:] * (X.size < 500_000)
    data = {"X": draw.one_of(*forms)(X), "y": y}
    if draw.chance(0.25, "weights"):
        weight = rng.integers(4, size=n_samples)
        weight[:n_kept] = 1
        data["sample_weight"] = weight * draw.one_of(1, 1e-3, 50)
    if draw.chance(0.15, "an offset"):
        offset = rng.standard_normal((n_samples, n_classes) if n_classes > 2 else n_samples)
        data["offset"] = offset * draw.one_of(1, 1, 10) * (1 if n_classes else y.std())
    return data
