"""The fits of all the folds, on only the columns that any of them uses."""

import numpy as np

from ..inputs.numeric import Array
from ..problem.settings import Model


def stacked(pieces: list[tuple[Array, Model]], n_features: int) -> tuple[Array, Array]:
    """From each path's columns and its fits on them: the columns of all, and the fits on those,
    with the intercepts last. The list is emptied meanwhile, so that no fit is held twice."""
    is_used = np.zeros(n_features, bool)
    for own, _ in pieces:
        is_used[own] = True
    columns, places = np.flatnonzero(is_used), is_used.cumsum() - 1
    paths = np.zeros((len(pieces), *pieces[0][1][1].shape, len(columns) + 1))
    for path in paths[::-1]:
        own, (coefs, intercepts) = pieces.pop()
        path[..., places[own]], path[..., -1] = coefs, intercepts
    return columns, paths


def on_all_columns(paths: Array, columns: Array, n_features: int) -> Array:
    """The intercepts stay last, if the fits have them."""
    if len(columns) == n_features:
        return paths
    wide = np.zeros((*paths.shape[:-1], n_features + paths.shape[-1] - len(columns)))
    wide[..., columns], wide[..., n_features:] = np.split(paths, [len(columns)], axis=-1)
    return wide
