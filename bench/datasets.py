"""The real problems in $FASTREG_DATA/bench, raw, with text columns one-hot on all their levels.

Each loader returns (X, y). X is float64: row-major, or CSR for the LIBSVM files. y holds class
codes 0..K-1 in `CLASSIFICATION`, and float64 targets in `REGRESSION`.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.datasets import load_svmlight_file

Problem = tuple[Any, NDArray[Any]]
Loader = Callable[[], Problem]


def are_available() -> bool:
    return bool(os.environ.get("FASTREG_DATA"))


def _path(file: str) -> Path:
    return Path(os.environ["FASTREG_DATA"]) / "bench" / file


def _table(name: str, target: str | int, drop: Sequence[str] = ()) -> Problem:
    """A file without a header has its target given by position."""
    header = 0 if isinstance(target, str) else None
    frame = pd.read_csv(_path(f"{name}.csv.gz"), header=header, skipinitialspace=True)
    y = frame.pop(target).to_numpy()
    X = pd.get_dummies(frame.drop(columns=list(drop))).to_numpy(dtype=float)
    return np.ascontiguousarray(X), y


def _libsvm(name: str) -> Problem:
    X, y = load_svmlight_file(_path(f"{name}.libsvm.gz"), zero_based=False)
    # SciPy's usual index type, and the only one that some solvers take.
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def _with_classes(read: Callable[..., Problem], *arguments: Any) -> Problem:
    X, y = read(*arguments)
    return X, np.unique(y, return_inverse=True)[1]


def _with_targets(read: Callable[..., Problem], *arguments: Any) -> Problem:
    X, y = read(*arguments)
    return X, y.astype(float)


CLASSIFICATION: dict[str, Loader] = {
    "adult": partial(_with_classes, _table, "adult_train", 14),
    "adult_test": partial(_with_classes, _table, "adult_test", 14),
    "credit_default": partial(
        _with_classes, _table, "credit_default", "default_payment_next_month", ["ID"]
    ),
    "spambase": partial(_with_classes, _table, "spambase", "spam", ["test"]),
    "golub": partial(_with_classes, _table, "golub", "class"),
    "a9a": partial(_with_classes, _libsvm, "a9a"),
    "w8a": partial(_with_classes, _libsvm, "w8a"),
    "letter": partial(_with_classes, _table, "letter", "lettr"),
    "shuttle": partial(_with_classes, _table, "shuttle", "Class"),
    "mnist_5k": partial(_with_classes, _table, "mnist_5k", 784),
    "diamonds_cut": partial(_with_classes, _table, "diamonds", "cut"),
    "we8there": partial(_with_classes, _libsvm, "we8there"),
}
REGRESSION: dict[str, Loader] = {
    "california_housing": partial(_with_targets, _table, "california_housing", "medianHouseValue"),
    "diamonds_price": partial(_with_targets, _table, "diamonds", "price"),
    "we8there_rating": partial(_with_targets, _libsvm, "we8there"),
}
