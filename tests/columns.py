"""Columns of the kinds that real tables have, and targets that depend on them."""

import numpy as np
import scipy.sparse as sp


def correlated(rng, n_samples, n_features, own_share=0.3):
    """Of about unit scale: a few common factors, and some noise of each column's own."""
    n_factors = 1 + min(n_features // 8, 20)
    common = rng.standard_normal((n_samples, n_factors))
    common = common @ rng.standard_normal((n_factors, n_features)) / np.sqrt(n_factors)
    return common + own_share * rng.standard_normal((n_samples, n_features))


def one_hot(rng, n_samples, n_levels, skew=0.0):
    """The share of level k falls as k ** -skew."""
    shares = np.arange(1, n_levels + 1) ** -float(skew)
    levels = rng.choice(n_levels, n_samples, p=shares / shares.sum())
    return sp.csr_array(
        (np.ones(n_samples), levels, np.arange(n_samples + 1)), (n_samples, n_levels)
    )


def word_counts(rng, n_samples, n_features, per_row):
    """A sparse matrix whose columns range from common to empty."""
    rows = np.repeat(np.arange(n_samples), per_row)
    columns = (n_features ** rng.random(len(rows))).astype(int) - 1
    return sp.csr_array((np.ones(len(rows)), (rows, columns)), shape=(n_samples, n_features))


def scattered(rng, n_samples, n_features, per_row):
    """A sparse matrix whose columns are all about equally rare."""
    rows = np.repeat(np.arange(n_samples), per_row)
    places = rows, rng.integers(n_features, size=len(rows))
    return sp.csr_array((rng.random(len(rows)), places), shape=(n_samples, n_features))


def start_and_end(rng, n_samples):
    """Two times in seconds, and their difference in standard units."""
    start, hidden = 1.7e9 + 3e7 * rng.random(n_samples), rng.standard_normal(n_samples)
    return np.c_[start, start + 60 + 15 * hidden], hidden


def balances(rng, n_samples):
    """Before and after a small payment, and that payment in standard units."""
    before, hidden = np.round(rng.lognormal(12, 1, n_samples), 2), rng.standard_normal(n_samples)
    return np.c_[before, np.round(before - 5 - hidden, 2)], hidden


def shared_fill(rng, n_samples, fill, share):
    """Three columns that hold one value for "missing" in the same rows, and the columns with 0."""
    is_missing = rng.permutation(n_samples)[:, None] < max(1, share * n_samples)
    Z = rng.standard_normal((n_samples, 3)) * ~is_missing
    return np.where(is_missing, fill, Z), Z


def side_by_side(*blocks):
    """As CSR, if any block is sparse."""
    if any(map(sp.issparse, blocks)):
        return sp.hstack([sp.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def draw_targets(rng, Z, n_classes, strength=1.5):
    """Labels from a softmax model of Z, or for no classes noisy real targets."""
    scores = Z @ rng.standard_normal((Z.shape[1], n_classes or 1))
    scores *= strength / scores.std()
    if n_classes:
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return scores[:, 0] + rng.standard_normal(len(scores))
