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


def accuracy_in(output):
    return float(re.search(r"held-out accuracy ([\d.]+)%", output)[1])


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
    assert accuracy_in(output) > 95
    ours, theirs = re.search(r"objective ([\d.]+) \(scikit-learn: ([\d.]+)\)", output).groups()
    assert float(ours) == pytest.approx(float(theirs), rel=1e-7)


def test_scorecard_keeps_the_real_effects_with_their_signs(capsys):
    output = output_of("scorecard.py", capsys)
    assert "keeps home[rent], income, utilisation, late_payments\n" in output
    assert float(re.search(r"held-out AUC ([\d.]+)", output)[1]) > 0.65
    for term, effect in {r"home\[rent\]": 0.5, "income": -2e-5, "late_payments": 0.6}.items():
        coef, std_err = re.search(rf"^{term} +(\S+) +(\S+)", output, re.MULTILINE).groups()
        assert abs(float(coef) - effect) < 3 * float(std_err)


def test_softmax_probe_chooses_inside_its_grid(capsys):
    output = output_of("softmax_probe.py", capsys)
    assert "float32" in output
    C, gap = map(float, re.search(r"C = (\S+), within (\S+)", output).groups())
    assert 1e-3 < C < 1
    assert gap <= 1e-6
    assert accuracy_in(output) > 80


def test_tags_on_embeddings_are_learnt(capsys):
    output = output_of("tags_on_embeddings.py", capsys)
    assert float(re.search(r"all 40 tags within (\S+)", output)[1]) <= 1e-6
    assert float(re.search(r"average precision ([\d.]+)", output)[1]) > 0.7


def test_minibatch_loop_learns(capsys):
    output = output_of("minibatch_loop.py", capsys)
    first, *_, last = map(float, re.findall(r"mean loss ([\d.]+)", output))
    assert last < first / 2
    assert accuracy_in(output) > 95


def test_hamiltonian_chains_agree(capsys):
    output = output_of("hamiltonian_chains.py", capsys)
    assert float(re.search(r"acceptance rate (\d+)%", output)[1]) > 80
    assert float(re.search(r"largest R-hat ([\d.]+)", output)[1]) < 1.02
    assert accuracy_in(output) > 95
