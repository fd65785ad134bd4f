"""Data in partitions, and the comparison with a fit in memory."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
from sklearn.base import clone

UNEVEN = (0, 700, 1, 0, 1299, 1000, 0)


def make_problem(n_samples=3000, n_features=5, n_classes=2, seed=0):
    """Real targets if there are no classes."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_samples, n_features)) + rng.standard_normal(n_features)
    scores = X @ rng.standard_normal((n_features, max(n_classes, 1))) / np.sqrt(n_features)
    scores += rng.gumbel(size=scores.shape) - scores.mean(axis=0)
    return X, scores.argmax(axis=1) if n_classes else scores[:, 0]


def split(array, lengths=UNEVEN, known=True):
    """Blocks that are made anew for each read."""
    ends = np.cumsum(lengths)
    return of_blocks([array[end - n : end] for n, end in zip(lengths, ends, strict=True)], known)


def of_blocks(blocks, known=True):
    name, rest = dask.delayed(0, pure=False).key, blocks[0].shape[1:]
    graph = {
        (name, i, *(0 for _ in rest)): (lambda block=block: block,)
        for i, block in enumerate(blocks)
    }
    lengths = tuple(block.shape[0] if known else np.nan for block in blocks)
    return da.Array(graph, name, (lengths, *zip(rest)), meta=blocks[0][:0])


def frame_of(X, **more):
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])], copy=False)
    return frame.assign(**more) if more else frame


def misaligned(array):
    """A read-only copy at an odd address, as one from a message may be."""
    return np.frombuffer(b" " + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def assert_same_fit(model, data, plain, rtol=1e-6):
    """Each of `data` and `plain` is X, y and perhaps a dict of keywords. Returns the first fit."""
    ours, expected = (clone(model).fit(X, y, **dict(*more)) for X, y, *more in (data, plain))
    assert ours.converged_
    scale = np.abs(expected.coef_).max()
    np.testing.assert_allclose(ours.coef_, expected.coef_, rtol=0, atol=rtol * scale, strict=True)
    np.testing.assert_allclose(ours.intercept_, expected.intercept_, rtol=rtol, atol=rtol)
    assert np.array_equal(getattr(ours, "classes_", 0), getattr(expected, "classes_", 0))
    return ours
