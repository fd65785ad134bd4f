"""The example learns, and takes the same path with PyTorch's own loss."""

import re
import runpy
from pathlib import Path

import pytest
import torch

import fastreg.torch

EXAMPLE = Path(__file__).parents[2] / "examples" / "torch_head.py"


def test_the_network_learns_as_with_pytorchs_loss(capsys, monkeypatch):
    def figures():
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return [*map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))]

    *losses, accuracy = figures()
    assert losses[-1] < losses[0] / 10
    assert accuracy > 95
    theirs = torch.nn.functional.linear_cross_entropy
    monkeypatch.setattr(fastreg.torch, "linear_cross_entropy", theirs)
    assert figures()[:-1] == pytest.approx(losses, abs=2e-3)
