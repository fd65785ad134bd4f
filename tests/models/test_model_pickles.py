"""Pickles hold only public classes and plain values, and old ones still open."""

import copy
import io
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
from model_problems import each_model, problem

import fastreg
from fastreg import LogisticRegression, SeparationWarning

# Never regenerate this file: a new format gets a new one beside it.
FORMAT_1 = Path(__file__).with_name("format_1.pickle")
RELEASE_0_3_0 = Path(__file__).with_name("release_0_3_0.pickle")


def classes_in(pickled):
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickled)).load()
    return {name for name in names if not name.startswith("numpy.")}


@each_model
def test_a_pickle_names_only_the_public_class(Model):
    X, y = problem()
    with sklearn.config_context(enable_metadata_routing=True):
        model = Model().set_fit_request(sample_weight=True, offset="exposure")
    model.fit(pd.DataFrame(X, columns=list("abcd")), pd.Series(y))
    assert classes_in(pickle.dumps(model)) == {f"fastreg.{Model.__name__}"}
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), sklearn.clone(model)):
        requests = twin.get_metadata_routing().fit.requests
        assert requests == {"sample_weight": True, "offset": "exposure"}


def path_of(model):
    return lambda X, y, **more: fastreg.regularization_path(model, X, y, penalties=3, **more)


FITS = {
    "logistic": LogisticRegression(warm_start=True).fit,
    "loose": LogisticRegression(C=np.inf, tol=1e-3).fit,
    "firth": LogisticRegression(C=np.inf, firth=True).fit,
    "linear": fastreg.LinearRegression().fit,
    "ridge": fastreg.Ridge(standardize=True).fit,
    "lasso": fastreg.Lasso(0.01).fit,
    "net": fastreg.ElasticNet(0.01, positive=True).fit,
    "logistic search": fastreg.LogisticRegressionCV(Cs=3, cv=2, scoring="roc_auc").fit,
    "net search": fastreg.ElasticNetCV(alphas=3, cv=2, scoring="r2").fit,
    "logistic path": path_of(LogisticRegression(l1_ratio=1)),
    "ridge path": path_of(fastreg.Ridge(standardize=True)),
}


def bytes_in(pickled):
    """All that arrays hold."""
    arguments = (argument for _, argument, _ in pickletools.genops(pickled))
    return b"".join(each for each in arguments if isinstance(each, bytes | bytearray))


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_a_pickle_holds_no_row_and_no_internal_class(name, form):
    X, y = problem(3, 9000)
    offset = X[:, :3] / 3 if "logistic" in name or name in ("loose", "firth") else X[:, 0] / 3
    fitted = FITS[name](form(X), y, sample_weight=(y > 0) * 1.5, offset=offset)
    pickled = pickle.dumps(fitted)
    assert classes_in(pickled) <= {f"fastreg.{each}" for each in fastreg.__all__}
    assert len(pickled) < len(X) / 2  # not even half a byte a row
    held = bytes_in(pickled)
    assert not any(cell.tobytes() in held for cell in X.ravel())


def test_a_display_holds_no_row_and_no_internal_class():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    X, y = problem(3)
    search = fastreg.ElasticNetCV(alphas=20).fit(X, y)
    displays = [
        fastreg.CrossValidationDisplay.from_estimator(search, ax=figure.gca()),
        fastreg.CoefficientPathDisplay.from_estimator(fastreg.Lasso(), X, y, ax=figure.gca()),
    ]
    pickled = pickle.dumps(displays)
    ours = {name for name in classes_in(pickled) if name.startswith("fastreg")}
    assert ours <= {f"fastreg.{each}" for each in fastreg.__all__}
    held = bytes_in(pickled)
    assert not any(cell.tobytes() in held for cell in X.ravel())


def test_what_release_0_3_0_pickled_opens_whole():
    """The file holds X, y, and for each model or path its attributes and predictions that day."""
    X, y, cases = pickle.loads(RELEASE_0_3_0.read_bytes())
    assert len(cases) == 7
    for model, attributes, expected in cases.values():
        if isinstance(model, fastreg.RegularizationPath):
            model = model.model_at(2)
        np.testing.assert_equal({name: getattr(model, name) for name in attributes}, attributes)
        found = getattr(model, "predict_proba", model.predict)(X)
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    model, _, expected = cases["class without weight"]
    assert model.classes_.tolist() == [1, 2]
    np.testing.assert_allclose(model.fit(X, y, y > 0).predict_proba(X)[:, 1:], expected)


@pytest.mark.parametrize("release", ["0_3_0", "0_4_0"])
def test_earlier_releases_keep_their_slopes_on_categoricals_and_digits(release):
    """Each file holds the columns, y, and models with their predictions that day. 0.3.0 was given
    the month as a categorical and the floor as text."""
    data, y, cases = pickle.loads(FORMAT_1.with_name(f"frames_{release}.pickle").read_bytes())
    plain = pd.DataFrame(data)
    X = plain.astype({"month": "category", "floor": str})
    digits = pl.DataFrame(data).cast({"month": pl.String, "floor": pl.String})
    frames = [plain, X, pa.Table.from_pandas(X), digits.cast({"month": pl.Categorical})]
    assert len(cases) == 7
    for model, expected in cases:
        model = copy.deepcopy(model.model_at(2) if hasattr(model, "model_at") else model)
        assert (model.categories_, model.coef_names_.tolist()) == ({}, list(data))
        for frame in frames:
            predict = getattr(model, "predict_proba", model.predict)
            np.testing.assert_allclose(predict(frame), expected, rtol=1e-12)
            np.testing.assert_allclose(predict(frame[:1]), expected[:1], rtol=1e-12)
    with pytest.raises(ValueError, match="text in column 'floor'"):
        model.predict(X.assign(floor="top"))
    with pytest.raises(ValueError, match="text in column 'floor'"):
        model.fit(plain, y).predict(X)


def test_the_warning_pickles_by_its_public_name():
    names = classes_in(pickle.dumps(SeparationWarning("x")))
    # Once Dask is imported, tblib takes part in pickling every exception.
    assert {name for name in names if not name.startswith("tblib.")} == {
        "fastreg.SeparationWarning"
    }


@each_model
def test_joblib_round_trip_with_read_only_arrays(Model, tmp_path):
    X, y = problem(3)
    model = Model().fit(X, y)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert vars(loaded).keys() == vars(model).keys()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_format_1_still_opens():
    """The file holds, for each model, its method, arguments and result on the day of pickling."""
    cases = pickle.loads(FORMAT_1.read_bytes())
    assert [type(case["model"]).__name__ for case in cases] == [
        "LogisticRegression",
        "LogisticRegression",
        "LinearRegression",
        "Ridge",
    ]
    for case in cases:
        model = case["model"]
        X = pd.DataFrame(case["X"], columns=getattr(model, "feature_names_in_", None))
        found = getattr(model, case["method"])(X, offset=case["offset"])
        np.testing.assert_allclose(found, case["result"], rtol=1e-12)
        assert sklearn.clone(model).get_params() == model.get_params()


@pytest.mark.parametrize("version", [99, None])
def test_an_unknown_format_is_refused(version):
    state = LogisticRegression().__getstate__() | {"_fastreg_format": version}
    with pytest.raises(ValueError, match=f"pickled in format {version}"):
        LogisticRegression().__setstate__(state)


def test_a_parameter_newer_than_the_pickle_gets_its_default():
    state = LogisticRegression(C=3).__getstate__()
    del state["warm_start"]
    model = LogisticRegression.__new__(LogisticRegression)
    model.__setstate__(state)
    assert model.get_params() == LogisticRegression(C=3).get_params()
