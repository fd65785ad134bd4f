"""The examples run as scripts and print what the README promises."""

import re
import runpy
from pathlib import Path

import pytest

import fastreg

EXAMPLES = Path(__file__).parents[1] / "examples"


def output_of(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


def test_quickstart(capsys):
    output = output_of("quickstart.py", capsys)
    assert f"instruction set {fastreg.info()['isa']}" in output
    for title in ("logistic, breast cancer", "softmax, digits"):
        for peer, least_accuracy in (("NumPy", 95), ("scikit-learn", 90)):
            times = rf"fastreg +[\d.]+ ms +{peer} +[\d.]+ ms"
            line = re.search(rf"{title} +held-out accuracy ([\d.]+)% +{times}", output)
            assert float(line[1]) > least_accuracy
    objectives = re.findall(r"objective ([\d.]+), where scikit-learn stops at ([\d.]+)", output)
    assert [float(ours) <= float(theirs) for ours, theirs in objectives] == [True, True]


def test_scipy_minimize_reaches_scikit_learns_optimum(capsys):
    output = output_of("scipy_minimize.py", capsys)
    assert float(re.search(r"held-out accuracy ([\d.]+)%", output)[1]) > 95
    ours, theirs = re.search(r"objective ([\d.]+) \(scikit-learn: ([\d.]+)\)", output).groups()
    assert float(ours) == pytest.approx(float(theirs), rel=1e-7)


def test_the_readme_s_example_runs(run_python):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    accuracy, gap = map(float, run_python(readme.split("```python")[1].split("```")[0]).split())
    assert accuracy > 0.95
    assert gap < 1e-8
