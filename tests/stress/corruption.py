"""Damages the structure of a random sparse matrix, and says what it then means, if anything."""

import numpy as np
from scipy import sparse


def damaged(draw, array, bound):
    if draw.chance(0.15, "length changed") or not array.size:
        return np.resize(array, max(0, len(array) + draw.one_of(-2, -1, 1, 9)))
    array = array.astype(draw.one_of(array.dtype, np.int64))
    limits, at = np.iinfo(array.dtype), draw.one_of(0, -1, draw.rng.integers(len(array)))
    wraps = int(array[at]) ^ 2**32 * (array.dtype == np.int64)  # the same, if cut to 32 bits
    near = (-1, 0, bound - 1, bound, bound + 1, array[at] ^ 1)
    array[at] = draw.one_of(*near, limits.min, limits.max, wraps)
    return array


def from_coordinates(values, rows, columns, shape):
    """A valid matrix that keeps duplicates apart, as the kernels do; None if there is none."""
    if not len(values) == len(rows) == len(columns):
        return None
    if ((rows < 0) | (rows >= shape[0]) | (columns < 0) | (columns >= shape[1])).any():
        return None
    return sparse.coo_array((values.astype(np.longdouble), (rows, columns)), shape)


def from_compressed(X):
    is_csc, indptr = X.format == "csc", X.indptr
    if len(indptr) != X.shape[is_csc] + 1 or len(X.data) != len(X.indices):
        return None
    if indptr[0] != 0 or indptr[-1] > len(X.indices) or (indptr[1:] < indptr[:-1]).any():
        return None
    lines, places = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)), X.indices[: indptr[-1]]
    rows, columns = (places, lines) if is_csc else (lines, places)
    return from_coordinates(X.data.ravel()[: indptr[-1]], rows, columns, X.shape)


def corrupt(draw, shape, place):
    """The damaged matrix, and the valid one that it stands for, or None."""
    rng, dtype = draw.rng, draw.one_of(np.float64, np.float32)
    # Positive values, so that duplicates cannot cancel.
    dense = (rng.random(shape) * (rng.random(shape) < draw.one_of(0.05, 0.5))).astype(dtype)
    X = sparse.csr_array(dense)
    X = draw.one_of(X.tocsr, X.tocsr, X.tocsr, X.tocsc, X.tocoo, lambda: X.tobsr((1, 1)))()
    if X.format == "coo":
        coords, axis = list(X.coords), draw.one_of(0, 1)
        coords[axis] = damaged(draw, coords[axis], shape[axis])
        X.coords = tuple(map(place, coords))
        return X, from_coordinates(X.data, *coords, shape)
    bounds = {"indices": shape[X.format != "csc"], "indptr": X.nnz}
    for name in draw.one_of(["indices"], ["indptr"], ["indices", "indptr"], ["indptr"] * 2):
        setattr(X, name, damaged(draw, getattr(X, name), bounds[name]))
    X.indices, X.indptr = place(X.indices), place(X.indptr)
    return X, from_compressed(X)
