"""The sweep over calls and input forms runs, and fills its tables."""

from bench import forms


def test_each_call_gets_a_cell_for_each_form(monkeypatch, tmp_path):
    monkeypatch.setattr(forms, "SHAPES", {"large": (200, 5)})
    monkeypatch.setattr(forms, "GROWTH_SHAPE", (300, 4, 3))
    monkeypatch.setattr(forms, "seconds_of", lambda call: (call(), 1e-4)[1])
    forms.main(["--calls", "loss_grad|Ridge|summary", "--out", str(tmp_path)])
    lines = (tmp_path / "forms.md").read_text(encoding="utf-8").splitlines()
    assert "| Ridge.fit |" + " 1.00x |" * len(forms.FORMS) in lines
    assert sum(line.startswith("| summary |") for line in lines) == 3
