"""Pickles hold only public classes and plain values, and old ones still open."""

import copy
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from model_problems import each_model, problem

from fastreg import LogisticRegression, SeparationWarning

# Never regenerate this file: a new format gets a new one beside it.
FORMAT_1 = Path(__file__).with_name("format_1.pickle")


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


@pytest.mark.parametrize("version", [2, None])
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
