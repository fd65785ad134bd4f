"""Stored summaries still open. Firth's name the solvers' classes, whose moves this guards."""

import gzip
import pickle
from pathlib import Path

import numpy as np

# Never regenerate this file: a new format gets a new one beside it.
FORMAT_1 = Path(__file__).with_name("summaries_format_1.pickle.gz")


def test_format_1_still_opens():
    """Least squares, softmax, and Firth on dense and on sparse X, with profiles yet to compute."""
    cases = pickle.loads(gzip.decompress(FORMAT_1.read_bytes()))
    assert len(cases) == 4
    for case in cases:
        table = case["summary"]
        np.testing.assert_allclose(table.conf_int(), case["conf_int"], rtol=1e-6)
        np.testing.assert_allclose(table.p_value, case["p_value"], rtol=1e-6)
        assert table.terms[-1] in str(table)
