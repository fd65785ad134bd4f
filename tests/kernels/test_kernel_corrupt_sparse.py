"""A sparse matrix with a corrupt structure is an error, never a crash."""

import numpy as np
import pytest
from kernel_problems import (
    assert_refused,
    each_dtype,
    each_loss,
    make_problem,
    with_int64_indices,
    with_value,
)
from scipy import sparse

import fastreg


def setting(index, value):
    return lambda array: with_value(array, index, value)


COMPRESSED_DAMAGE = {
    "index at the limit": ("indices", setting(7, 36)),
    "last index huge": ("indices", setting(-1, 2**31 - 1)),
    "index negative": ("indices", setting(0, -1)),
    "index wraps in 32 bits": ("indices", lambda a: a.astype(np.int64) + 2**32),
    "indices short": ("indices", lambda a: a[:-1]),
    "indices not integers": ("indices", lambda a: a + 0.5),
    "data short": ("data", lambda a: a[:-1]),
    "indptr short": ("indptr", lambda a: a[:-1]),
    "indptr empty": ("indptr", lambda a: a[:0]),
    "indptr starts below 0": ("indptr", setting(0, -5)),
    "indptr decreases": ("indptr", setting(9, 1)),
    "indptr negative inside": ("indptr", setting(9, -(2**31))),
    "indptr huge inside": ("indptr", setting(9, 2**31 - 1)),
    "indptr wraps in 32 bits": ("indptr", lambda a: a + 2**32 * (np.arange(len(a)) == 9)),
    "indptr ends past the data": ("indptr", setting(-1, 10**6)),
}


@each_loss
@pytest.mark.parametrize("damage", COMPRESSED_DAMAGE)
@pytest.mark.parametrize(
    "convert", [sparse.csr_array, with_int64_indices, sparse.csc_array, sparse.bsr_array]
)
def test_corrupt_compressed_structure(loss, convert, damage):
    problem = make_problem(loss, 36, 36)
    X = convert(problem.X)
    attribute, change = COMPRESSED_DAMAGE[damage]
    setattr(X, attribute, change(getattr(X, attribute)))
    assert_refused(problem, "X", X, error=(ValueError, TypeError))


@each_loss
@each_dtype
@pytest.mark.parametrize("convert", [sparse.csr_array, with_int64_indices])
def test_a_corrupt_index_is_found_in_every_lane(isa, loss, dtype, convert):
    problem = make_problem(loss, 2, 35, dtype).but(sample_weight=[1, 0])
    for position in range(70):
        X = convert(np.ones_like(problem.X))
        X.indices[position] = 35 if position % 2 else -1
        with pytest.raises(ValueError, match=r"X\b.*ind"):
            problem.run(X=X)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "change", [setting(3, 36), setting(3, -1), setting(-1, 2**31 - 1), lambda a: a[:-1]]
)
def test_corrupt_coo_structure(axis, change):
    problem = make_problem("logistic", 36, 36)
    X = sparse.coo_array(problem.X)
    X.coords = tuple(change(a) if index == axis else a for index, a in enumerate(X.coords))
    assert_refused(problem, "X", X)


OTHER_DAMAGE = {
    "offsets wrap in 32 bits": ("dia", ["offsets"], lambda a: a.astype(np.int64) + 2**32),
    "offsets not integers": ("dia", ["offsets"], lambda a: a + 0.5),
    "offsets short": ("dia", ["offsets"], lambda a: a[:-1]),
    "diagonals flat": ("dia", ["data"], lambda a: a[:, 0]),
    "too many rows": ("lil", ["rows", "data"], lambda a: np.tile(a, 500)),
    "too few rows": ("lil", ["rows", "data"], lambda a: a[:3]),
    "blocks leave a rest": ("bsr", ["data"], lambda a: a[:, 1:, 1:]),
    "blocks empty": ("bsr", ["data"], lambda a: a[:, :0]),
    "blocks flat": ("bsr", ["data"], lambda a: a[:, 0]),
}


@pytest.mark.parametrize("damage", OTHER_DAMAGE)
def test_corrupt_structure_of_other_formats(damage):
    problem, (form, attributes, change) = make_problem("logistic", 36, 36), OTHER_DAMAGE[damage]
    X = sparse.bsr_array(problem.X, blocksize=(12, 12)).asformat(form)
    problem.check(X=X)
    for attribute in attributes:
        setattr(X, attribute, change(getattr(X, attribute)))
    assert_refused(problem, "X", X, "corrupt sparse structure")
    with pytest.raises(ValueError, match="corrupt sparse structure"):
        fastreg.LogisticRegression().fit(X, problem.y)
