"""The kernels on public data sets, and against published fits of them."""

import json

import numpy as np
import pandas as pd
import pytest
from kernel_problems import each_dtype, make_problem
from sklearn.datasets import load_svmlight_file

import fastreg


@pytest.fixture(scope="module")
def published(data_dir):
    results = json.loads((data_dir / "published.json").read_text())["results"]
    return {result["dataset"]: result for result in results}


def coefficients(result):
    return np.array([float(term["coef"]) for term in result["terms"].values()])


def test_published_logistic_deviance(isa, data_dir, published):
    result = published["ucla_admissions"]
    frame = pd.read_csv(data_dir / result["file"])
    X = pd.get_dummies(frame[["gre", "gpa", "rank"]], columns=["rank"], drop_first=True)
    b, *w = coefficients(result)
    loss = fastreg.logistic_loss_grad(X, frame["admit"], w, b, reduction="sum").loss
    assert f"{2 * loss:.2f}" == result["stats"]["deviance"]


def test_published_softmax_deviance(isa, data_dir, published):
    result = published["ucla_hsbdemo"]
    frame = pd.read_csv(data_dir / result["file"])
    X = np.column_stack([frame["ses"] == "middle", frame["ses"] == "high", frame["write"]])
    table = np.vstack([np.zeros(4), coefficients(result).reshape(2, 4)])
    one_hot = pd.get_dummies(frame["prog"])
    loss = fastreg.softmax_loss_grad(X, one_hot, table[:, 1:], table[:, 0], reduction="sum").loss
    assert f"{2 * loss:.4f}" == result["stats"]["deviance"]


def test_certified_residual_sum_of_squares(isa, data_dir, published):
    y, x = np.loadtxt(data_dir / published["Norris"]["file"], skiprows=60).T
    b, w = coefficients(published["Norris"])
    loss = fastreg.squared_loss_grad(x[:, None], y, [w], b, reduction="sum").loss
    assert loss == pytest.approx(26.6173985294224, rel=1e-12)


@pytest.fixture(scope="module", params=["w8a", "letter", "california_housing"])
def data_set(request, data_dir):
    """Sparse with empty rows; 26 classes; raw units."""
    if request.param == "w8a":
        X, y = load_svmlight_file(data_dir / "bench/w8a.libsvm.gz")
        return "logistic", X, y > 0
    frame = pd.read_csv(data_dir / f"bench/{request.param}.csv.gz")
    if request.param == "letter":
        y = pd.factorize(frame.pop("lettr"))[0]
        return "softmax", frame.to_numpy(), y
    y = frame.pop("medianHouseValue").to_numpy()
    return "squared", frame.to_numpy(), y


@each_dtype
def test_error_bound_on_real_data(data_set, dtype):
    loss, X, y = data_set
    problem = make_problem(loss, 1, X.shape[1], dtype, n_classes=26)
    problem.but(X=X.astype(dtype), y=y).check()
