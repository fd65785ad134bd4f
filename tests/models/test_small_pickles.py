"""Coefficients that are mostly 0 take little room in a pickle, and come back as they were."""

import copy
import gzip
import io
import pickle
import tracemalloc
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import fastreg
from fastreg.models.packing import packed, unpacked

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")

WIDTH = 1 << 16
FITS = {
    "softmax": fastreg.LogisticRegression().fit,
    "loose": fastreg.LinearRegression(tol=1e-3).fit,
    "lasso": fastreg.Lasso(0.01).fit,
    "logistic search": fastreg.LogisticRegressionCV(Cs=3, cv=2).fit,
    "lasso search": fastreg.LassoCV(alphas=3, cv=2).fit,
    "path": lambda X, y: fastreg.regularization_path(
        fastreg.LogisticRegression(l1_ratio=1, standardize=True), X, y, penalties=3
    ),
}


def hashed_problem():
    rng = np.random.default_rng(0)
    columns = np.sort(rng.choice(WIDTH, 20, replace=False))
    X = sp.random_array((90, 20), density=0.4, format="csr", rng=rng)
    return sp.csr_array((X.data, columns[X.indices], X.indptr), (90, WIDTH)), np.arange(90) % 3


def joblib_bytes(value):
    joblib.dump(value, file := io.BytesIO())
    return file.getvalue()


def values_of(fitted):
    return {name: value for name, value in vars(fitted).items() if name != "_model"}


@pytest.mark.parametrize("name", FITS)
def test_a_hashed_model_pickles_small_and_opens_whole(name):
    fitted = FITS[name](*hashed_problem())
    before = copy.deepcopy(values_of(fitted))
    for dumps in (pickle.dumps, cloudpickle.dumps, joblib_bytes):
        stored = dumps(fitted)
        assert len(stored) < WIDTH / 4  # one dense row would take 8 * WIDTH
        np.testing.assert_equal(values_of(joblib.load(io.BytesIO(stored))), before)
    np.testing.assert_equal(values_of(fitted), before)


def test_a_packed_model_opens_from_a_memory_map_and_goes_on_fitting(tmp_path):
    X, y = hashed_problem()
    model = fastreg.LogisticRegression(warm_start=True).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.fit(X, y).n_iter_ == model.fit(X, y).n_iter_


@pytest.mark.parametrize("options", [{}, {"l1_ratios": [0.5, 1], "fit_intercept": False}])
def test_a_hashed_search_makes_its_folds_coefficients_on_demand(options):
    X, y = hashed_problem()
    used, search = np.unique(X.indices), fastreg.LogisticRegressionCV(Cs=np.logspace(-2, 1, 20))
    assert not hasattr(search.set_params(**options), "coefs_paths_")
    narrow = search.fit(X[:, used], y).coefs_paths_
    tracemalloc.start()
    try:
        assert "coef_" in search.fit(X, y)._repr_html_()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    paths = pickle.loads(pickle.dumps(search)).coefs_paths_
    assert peak < paths.nbytes / 4
    held = paths[..., [*used, *range(WIDTH, paths.shape[-1])]]
    np.testing.assert_allclose(held, narrow, atol=1e-5)
    assert np.count_nonzero(paths) == np.count_nonzero(held)


def test_a_shallow_copy_shares_the_coefficients():
    model = fastreg.Ridge().fit(*hashed_problem())
    assert copy.copy(model).coef_ is model.coef_


@pytest.mark.parametrize("shape", [(1024,), (5001,), (255, 256), (3, 2, 700), (2000, 1)])
@pytest.mark.parametrize("density", [0, 0.001, 0.1, 0.45, 1])
@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_packing_keeps_every_value(shape, density, fill):
    rng = np.random.default_rng(0)
    values = rng.choice([-2.5, 5e-324, np.nan, np.inf], shape)
    array = np.where(rng.random(shape) < density, values, fill)
    for each in (array, array.T, array[..., ::-1]):
        stored = pickle.dumps(packed(each))
        np.testing.assert_array_equal(unpacked(pickle.loads(stored)), each, strict=True)
        assert len(stored) < 12 * np.count_nonzero(each != fill) + 700


@pytest.mark.parametrize(("version", "n_cases"), [(2, 12), (3, 2)])
def test_earlier_formats_open_whole(version, n_cases):
    """The file holds the data, and each model or path with its attributes and predictions."""
    stored = gzip.decompress(Path(__file__).with_name(f"format_{version}.pickle.gz").read_bytes())
    used, columns, cases = pickle.loads(stored)
    forms = {
        "sparse": sp.csr_array(np.pad(used, [(0, 0), (0, 1996)])),
        "frame": pd.DataFrame(columns),
    }
    assert len(cases) == n_cases
    for old, form, attributes, expected in cases:
        for fitted in (old, pickle.loads(pickle.dumps(old))):
            np.testing.assert_equal(
                {name: getattr(fitted, name) for name in attributes}, attributes
            )
            model = fitted.model_at(2) if hasattr(fitted, "model_at") else fitted
            found = getattr(model, "predict_proba", model.predict)(forms[form])
            np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)
