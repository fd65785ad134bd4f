"""What a fit allocates, and where it reads."""

import os
import tempfile
import tracemalloc
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from fit_problems import (
    N_CLASSES,
    assert_same_fit,
    bits,
    draw_targets,
    each_dtype,
    each_kind,
    each_layout,
    make_model,
    plain_problem,
    word_counts,
)

from tests.oracle import assert_optimal


def peak_memory_of_fit(model, X, y, **keywords):
    model.set_params(n_jobs=2)  # Each thread has its own scratch.
    model.fit(*plain_problem("binary"))  # Modules load on first use.
    tracemalloc.start()
    try:
        model.fit(X, y, **keywords)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def size_of(X):
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sp.issparse(X) else X.nbytes


@pytest.fixture(scope="module")
def tall_table():
    """400,000 x 48 with half its values 0, in a given dtype and layout; and targets of a kind."""
    rng = np.random.default_rng(0)
    Z = np.maximum(rng.standard_normal((400_000, 48), np.float32), 0)
    targets = {kind: draw_targets(rng, Z - 0.4, count) for kind, count in N_CLASSES.items()}
    Z[:, 0] = 1e6 + 1000 * Z[:, 0]
    return cache(lambda dtype, layout: layout(Z.astype(dtype))), targets


@each_kind
@each_layout
@each_dtype
def test_tall_fit_needs_under_15_percent_of_X(tall_table, kind, layout, dtype):
    X, y = tall_table[0](dtype, layout), tall_table[1][kind]
    assert peak_memory_of_fit(make_model(kind, 1), X, y) < 0.15 * size_of(X)


@each_kind
def test_read_only_memory_maps_are_not_copied(tall_table, kind):
    def mapped(array):
        with tempfile.TemporaryFile() as file:
            array.tofile(file)
            return np.memmap(file, array.dtype, "r", shape=array.shape)

    X, y = tall_table[0](np.float32, np.ascontiguousarray), tall_table[1][kind]
    model, weight = make_model(kind), np.linspace(0, 2, len(y))
    peak = peak_memory_of_fit(model, mapped(X), mapped(y), sample_weight=mapped(weight))
    assert peak < 0.15 * X.nbytes
    assert bits(model) == bits(make_model(kind).fit(X, y, sample_weight=weight))


def test_ill_conditioned_least_squares_does_not_copy_X():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200_000, 24))
    y = X[:, 0] + rng.standard_normal(len(X))
    X[:, 0] = X[:, 1] + 1e-9 * X[:, 0]
    model = make_model("squared")
    assert peak_memory_of_fit(model, X, y) < 0.15 * X.nbytes
    assert model.coef_[0] == pytest.approx(1e9, rel=0.01)


@pytest.mark.parametrize("n_classes", [0, 2, 20])
def test_very_wide_sparse_fit_needs_only_copies_of_its_parameters(n_classes):
    rng = np.random.default_rng(0)
    X = word_counts(rng, 2000, 200_000, 30) / 5
    y = draw_targets(rng, X, n_classes)
    model = make_model("softmax" if n_classes else "squared", 10)
    assert peak_memory_of_fit(model, X, y) < 50 * model.coef_.nbytes
    assert model.converged_


def test_many_classes_need_no_table_of_scores():
    rng = np.random.default_rng(0)
    y = rng.integers(500, size=200_000)
    X = (0.3 * rng.standard_normal((500, 10))[y] + rng.standard_normal((len(y), 10))).astype("f4")
    model = make_model("softmax", 1)
    assert peak_memory_of_fit(model, X, y) < len(y) * 500  # One byte for each score.
    assert model.converged_


@pytest.mark.skipif(os.name != "posix", reason="needs sparse files")
@each_kind
@pytest.mark.parametrize("order", ["C", "F"])
def test_values_more_than_2_to_the_31_apart(kind, order):
    Z, y = plain_problem(kind)
    Z = Z.astype(np.float32)
    shape = (1000, 2_200_000) if order == "C" else (1_100_000_000, 3)
    with tempfile.TemporaryFile() as file:  # A hole but for Z: it takes no disk.
        X = np.memmap(file, np.float32, "w+", shape=shape, order=order)[-1000:, -3:]
    X[:] = Z
    model = make_model(kind).fit(X, y)
    assert_optimal(model, Z, y)
    assert_same_fit(model, make_model(kind).fit(np.asarray(Z, order=order), y))
