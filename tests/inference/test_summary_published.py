"""Tables from the literature, and NIST's certified regressions."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from inference_problems import each_format, table_of

FAMILIES = {"logit": "logistic", "multinomial": "softmax", "firth": "firth"}


@pytest.fixture(scope="module")
def results(data_dir):
    return json.loads((data_dir / "published.json").read_text())["results"]


def column(frame, term):
    name, _, level = term.partition("=")
    return frame[name].astype(str) == level if level else frame[name]


def assert_printed(found, printed, known_difference=0):
    """Within half of the last digit, or twice what the source is known to be off."""
    last_digit = 10.0 ** Decimal(printed).as_tuple().exponent
    assert abs(found - float(printed)) <= max(last_digit / 2, 2 * (known_difference or 0))


@pytest.mark.parametrize("family", FAMILIES)
def test_published_tables(data_dir, results, family):
    for result in (each for each in results if each["family"] == family):
        frame = pd.read_csv(data_dir / result["file"])
        target, terms = result["model"].split(" ~ ")
        X = pd.DataFrame({term: column(frame, term) for term in terms.split(" + ")})
        table = table_of(FAMILIES[family], X, column(frame, target))
        rows, check = table.to_frame(), result["check"]
        for term, printed in result["terms"].items():
            key = tuple(term.replace("Intercept", "intercept").split(":"))
            row = rows.loc[key if len(key) > 1 else key[0]]
            if printed["coef"] is None:
                assert np.isnan(row["std_err"])
                continue
            assert_printed(row["coef"], printed["coef"], check["coef_max_abs_diff"])
            if printed["se"] and "(1+h)" not in (result["note"] or ""):  # logistf's convention
                assert_printed(row["std_err"], printed["se"], check["se_max_abs_diff"])
            for end in printed.keys() & {"ci_low", "ci_high"}:
                assert_printed(row[end], printed[end], check["coef_max_abs_diff"])
        renamed = {
            "neg_loglik": -table.log_likelihood,
            "penalized_loglik": table.penalized_log_likelihood,
        }
        for name, printed in result["stats"].items():
            assert_printed(renamed.get(name) or getattr(table, name), printed)


@each_format
def test_nist_certified_standard_errors(data_dir, results, held_as):
    for result in (each for each in results if each["family"] == "ols"):
        data, terms = np.loadtxt(data_dir / result["file"], skiprows=60), result["terms"]
        X, fit_intercept = data[:, 1:], "B0" in terms
        X = X ** np.arange(1, len(terms) + 1 - fit_intercept) if X.shape[1] == 1 else X
        table = table_of(
            "linear", held_as(X), data[:, 0], parameters={"fit_intercept": fit_intercept}
        )
        found = [*table.std_err, table.residual_sd, table.r_squared, *table.coef]
        wanted = [term["se"] for term in terms.values()] + [*result["stats"].values()]
        wanted = np.array(wanted + [term["coef"] for term in terms.values()], float)
        rtol = 1e-6 if result["dataset"] == "Filip" else 1e-10
        allowed = np.where(wanted, rtol * np.abs(wanted), 1e-9)
        assert (np.abs(found - wanted) <= allowed).all(), result["dataset"]
