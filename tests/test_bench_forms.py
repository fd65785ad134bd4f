"""The sweep over calls and input forms runs, and fills its tables."""

import warnings

import numpy as np

from bench import forms


def test_each_call_gets_a_cell_for_each_form(monkeypatch, tmp_path):
    monkeypatch.setattr(forms, "SHAPES", {"large": (200, 5)})
    monkeypatch.setattr(forms, "GROWTH_SHAPE", (300, 4, 3))
    monkeypatch.setattr(forms, "seconds_of", lambda call: (call(), 1e-4)[1])
    forms.main(["--calls", "loss_grad|Ridge|summary", "--out", str(tmp_path)])
    lines = (tmp_path / "forms.md").read_text(encoding="utf-8").splitlines()
    assert "| Ridge.fit |" + " 1.00x |" * len(forms.FORMS) in lines
    assert sum(line.startswith("| summary |") for line in lines) == 3


def test_both_sides_of_a_search_try_the_same_penalties_on_as_many_folds():
    logistic, squared = (each for each in forms.subjects() if "CV" in each.title)
    data = forms.make_data("C", 200, 5, 2, seed=0)
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = logistic.ours(data)(), logistic.peer(data)()
        np.testing.assert_array_equal(ours.Cs_, theirs.Cs_)
        assert ours.n_iter_.size == theirs.n_iter_.size
        ours, theirs = squared.ours(data)(), squared.peer(data)()
    np.testing.assert_allclose(ours.alphas_, theirs.alphas_)
    assert ours.mse_path_.shape == theirs.mse_path_.shape
