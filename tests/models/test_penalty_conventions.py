"""The penalised estimators pass scikit-learn's checks, and their pickles stay readable."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.utils import estimator_checks

import fastreg

MODELS = [
    fastreg.Lasso(),
    fastreg.ElasticNet(),
    fastreg.LogisticRegression(l1_ratio=0.5, standardize=True),
    fastreg.LogisticRegressionCV(Cs=4, cv=3),
    fastreg.ElasticNetCV(alphas=4, cv=3),
]
# Never regenerate this file: a new format gets a new one beside it.
FORMAT_1 = Path(__file__).with_name("penalised_format_1.pickle")


@estimator_checks.parametrize_with_checks(MODELS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_scikit_learns_check_of_column_names(model):
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


def test_format_1_still_opens():
    """The file holds an X, and models and a path with their predictions on the day of pickling."""
    assert b"fastreg." not in FORMAT_1.read_bytes()  # no private module is named
    X, cases = pickle.loads(FORMAT_1.read_bytes())
    assert len(cases) == 5
    for model, expected in cases:
        if isinstance(model, fastreg.RegularizationPath):
            model = model.model_at(2)
        found = getattr(model, "predict_proba", model.predict)(X)
        np.testing.assert_allclose(found, expected, rtol=1e-12)
