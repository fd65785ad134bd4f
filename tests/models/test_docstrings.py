"""`help()` describes every parameter and attribute of the estimators, and its examples run."""

import doctest
import inspect
import re

import pandas as pd
import pytest
from model_problems import problem
from sklearn.base import BaseEstimator

import fastreg

PUBLIC = [getattr(fastreg, name) for name in fastreg.__all__]
MODELS = [each for each in PUBLIC if isinstance(each, type) and issubclass(each, BaseEstimator)]
METHODS = "fit", "predict", "predict_proba", "predict_log_proba", "decision_function", "score"


def names_under(heading, target):
    section = target.__doc__.split(f"{heading}\n{'-' * len(heading)}\n")[1].split("\n\n")[0]
    return ", ".join(re.findall(r"^(\w.*?) : ", section, re.MULTILINE)).split(", ")


@pytest.mark.parametrize("Model", MODELS)
def test_parameters_are_described_in_order(Model):
    for target in Model, *(getattr(Model(), name) for name in METHODS if hasattr(Model, name)):
        assert names_under("Parameters", target) == list(inspect.signature(target).parameters)
        assert "$" not in target.__doc__


@pytest.mark.parametrize("Model", MODELS)
@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_the_attributes_are_those_of_a_fit(Model):
    X, y = problem()
    model = Model(store_cv_results=True) if Model is fastreg.RidgeCV else Model()
    model.fit(pd.DataFrame(X, columns=list("abcd")), y)
    fitted = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    assert sorted(names_under("Attributes", Model)) == fitted


@pytest.mark.parametrize("target", [*MODELS, fastreg.regularization_path])
def test_examples_give_what_they_show(target):
    example = doctest.DocTestParser().get_doctest(target.__doc__, {}, target.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
