"""Seeded inputs for the kernels, and the checks that most tests end with."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytest
from kernel_oracle import exact_loss_grad
from scipy import sparse

import fastreg

LOSSES = ("logistic", "softmax", "squared")
DTYPES = (np.float64, np.float32)
LAYOUTS = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "csr": sparse.csr_array}

each_loss = pytest.mark.parametrize("loss", LOSSES)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


@dataclass(frozen=True, eq=False)
class Problem:
    """The arguments of one call. X and w share the dtype of the arithmetic."""

    loss: str
    X: object
    y: object
    w: object
    b: object
    sample_weight: object = None
    offset: object = None
    reduction: str = "mean"

    def but(self, **changes):
        return replace(self, **changes)

    def rows(self, selection):
        per_sample = {name: getattr(self, name) for name in ("X", "y", "sample_weight", "offset")}
        return self.but(**{k: v[selection] for k, v in per_sample.items() if v is not None})

    def run(self, backend=fastreg, **changes):
        """Call the kernel, with some arguments changed or added."""
        keywords = {name: getattr(self, name) for name in self.__dataclass_fields__} | changes
        function = getattr(backend, keywords.pop("loss") + "_loss_grad")
        positional = [keywords.pop(name) for name in ("X", "y", "w", "b")]
        return function(*positional, **keywords)

    def proba(self, **changes):
        keywords = {name: getattr(self, name) for name in ("X", "w", "b", "offset")} | changes
        function = getattr(fastreg, self.loss + "_proba")
        positional = [keywords.pop(name) for name in ("X", "w", "b")]
        return function(*positional, **keywords)

    @cached_property
    def exact(self):
        arguments = (getattr(self, name) for name in self.__dataclass_fields__)
        return exact_loss_grad(*arguments, self.w.dtype)

    def check(self, result=None, **changes):
        """Assert that a result is this problem's. By default it is that of `run(**changes)`."""
        result = self.run(**changes) if result is None else result
        for name, actual, exact in zip(result._fields, result, self.exact, strict=True):
            exact.check(actual, f"{name} for X of {self.X.shape} and w of {self.w.shape}")


def make_problem(
    loss,
    n_samples=70,
    n_features=5,
    dtype=np.float64,
    *,
    n_classes=3,
    soft=False,
    full=False,
    n_outputs=None,
):
    """Scores are of order 1, and a third of X is 0. `full` adds weights (some 0) and offsets.
    `n_outputs` gives any loss that many."""
    n_classes = n_outputs or n_classes
    rng = np.random.default_rng([n_samples, n_features, n_classes])
    classes = (n_classes,) if loss == "softmax" or n_outputs else ()

    def normal(*shape, scale=1.0):
        return (scale * rng.standard_normal(shape)).astype(dtype)

    X = normal(n_samples, n_features) * (rng.random((n_samples, n_features)) < 2 / 3)
    if loss == "squared":
        y = normal(n_samples, *classes)
    elif loss == "logistic" and n_outputs:
        y = rng.random((n_samples, n_outputs)).astype(dtype)
        y = y if soft else y < 0.5
    elif soft:
        y = rng.dirichlet(np.ones(n_classes), n_samples) if classes else rng.random(n_samples)
        y = y.astype(dtype)
    else:
        y = rng.integers(n_classes if classes else 2, size=n_samples)
    w = normal(*classes, n_features, scale=2 / np.sqrt(n_features))
    problem = Problem(loss, X, y, w, normal(*classes)[()])
    if not full:
        return problem
    weights = rng.uniform(0.1, 3, n_samples).astype(dtype)
    weights[2::7] = 0
    return problem.but(sample_weight=weights, offset=normal(n_samples, *classes))


def moved(array, place):
    """An array or CSR, with each of its buffers copied to where `place` puts a vector."""
    if sparse.issparse(array):
        array = copy(array)
        array.data, array.indices, array.indptr = map(
            place, (array.data, array.indices, array.indptr)
        )
    elif np.ndim(array):
        order = "F" if array.flags.fnc else "C"
        array = place(array.ravel(order)).reshape(array.shape, order=order)
    return array


def placed(problem, layout, place):
    """The problem's arrays, each one `moved`."""
    others = {name: getattr(problem, name) for name in ("y", "w", "b", "sample_weight", "offset")}
    arrays = {"X": LAYOUTS[layout](problem.X)} | others
    return {name: moved(array, place) for name, array in arrays.items()}


def with_value(array, index, value):
    changed = np.array(array, dtype=np.result_type(array, value))
    changed[index] = value
    return changed


def with_int64_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def bits(result):
    return [np.asarray(part).tobytes() for part in result]


def assert_refused(problem, name, value, cause="", error=ValueError):
    """The loss kernel, and the forward pass if it takes the argument, blame that argument."""
    public_name = "W" if name == "w" and np.ndim(problem.b) else name
    functions = [problem.run]
    if problem.loss != "squared" and name in ("X", "w", "b", "offset", "n_threads"):
        functions.append(problem.proba)
    for function in functions:
        with pytest.raises(error, match=rf"\b{public_name}\b") as caught:
            function(**{name: value})
        assert caught.match(cause)
