"""The sweep over calls and input forms runs, and fills its tables."""

import warnings

import numpy as np
import pytest
from scipy import sparse

from bench import calls, forms

SUBJECTS = {each.title: each for each in calls.subjects()}


def test_each_call_gets_a_cell_for_each_form(monkeypatch, tmp_path):
    monkeypatch.setattr(forms, "SHAPES", {"large": (200, 5)})
    monkeypatch.setattr(forms, "GROWTH_SHAPE", (300, 4, 3))
    for timer in ("seconds_of", "peer_seconds"):
        monkeypatch.setattr(forms, timer, lambda call, *_: (call(), 1e-4)[1])
    forms.main(["--calls", r"softmax_loss|hessp|Ridge\.|tags|summary", "--out", str(tmp_path)])
    lines = (tmp_path / "forms.md").read_text(encoding="utf-8").splitlines()
    assert "| Ridge.fit |" + " 1.00x |" * len(forms.FORMS) in lines
    assert sum(line.startswith("| summary |") for line in lines) == 3


def test_both_sides_of_a_search_try_the_same_penalties_on_as_many_folds():
    logistic, squared = SUBJECTS["LogisticRegressionCV.fit"], SUBJECTS["ElasticNetCV.fit"]
    data = forms.make_data("C", 200, 5, 2, seed=0)
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = logistic.ours(data)(), logistic.peer(data)()
        np.testing.assert_array_equal(ours.Cs_, theirs.Cs_)
        assert ours.n_iter_.size == theirs.n_iter_.size
        ours, theirs = squared.ours(data)(), squared.peer(data)()
    np.testing.assert_allclose(ours.alphas_, theirs.alphas_)
    assert ours.mse_path_.shape == theirs.mse_path_.shape


@pytest.mark.parametrize("form", ["C", "CSR"])
@pytest.mark.parametrize("method", ["hessp", "hessian", "residuals"])
def test_numpy_computes_what_the_objective_does(method, form):
    subject, data = SUBJECTS[f"Objective.{method}"], calls.make_data(form, 200, 5, 2, seed=0)
    theirs = subject.peer(data)()
    theirs = theirs.toarray() if sparse.issparse(theirs) else theirs
    np.testing.assert_allclose(subject.ours(data)(), theirs, atol=1e-12)


@pytest.mark.parametrize("form", ["weights", "factors"])
def test_doubled_rows_give_the_fit_to_soft_labels(form):
    subject = SUBJECTS["LogisticRegression.fit, soft labels"]
    data = calls.make_data(form, 200, 5, 2, seed=0)
    np.testing.assert_allclose(subject.ours(data)().coef_, subject.peer(data)().coef_, atol=1e-2)
