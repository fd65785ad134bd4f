"""The guard that conftest.py puts on every public call can tell when an input is changed."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastreg
from tests.input_guard import guarded


def unsorted_csr():
    return sparse.csr_array(([1.0, 2, 3], [1, 0, 1], [0, 3]), shape=(1, 2))


@pytest.mark.parametrize("method", ["sort_indices", "sum_duplicates"])
def test_scipy_cannot_tidy_an_input_in_place(method):
    X = unsorted_csr()
    with pytest.raises(ValueError, match="read-only"):
        guarded(lambda X: getattr(X, method)())(X)
    assert X.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("form", ["array", "strided", "sparse", "frame"])
def test_a_write_behind_the_flag_fails_the_test(form):
    values, matrix = np.ones((3, 4)), unsorted_csr()
    forms = {"array": values, "strided": values[:, ::2], "sparse": matrix}
    forms["frame"] = pd.DataFrame(values, copy=False)

    def write_and_raise(X):
        values[2, 2] = matrix.indices[0] = 0
        raise ValueError

    with pytest.raises(pytest.fail.Exception, match="changed the bytes"):
        guarded(write_and_raise)(X=forms[form])


def test_the_public_calls_are_guarded():
    calls = [fastreg.logistic_loss_grad, fastreg.summary, fastreg.regularization_path]
    calls += [fastreg.Lasso.fit, fastreg.LogisticRegressionCV.predict_proba]
    assert {call.__code__ for call in calls} == {guarded(len).__code__}
