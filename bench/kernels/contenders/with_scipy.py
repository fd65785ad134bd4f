"""SciPy: its sparse products inside the NumPy losses, and scipy.special."""

from functools import partial
from typing import Any

from scipy import special

from bench.kernels.contenders import with_numpy
from bench.kernels.problems import Case, Data
from bench.timing import Call

ACTIVATIONS: dict[str, Any] = {
    "sigmoid": special.expit,
    "log_sigmoid": special.log_expit,
    "softmax": partial(special.softmax, axis=1),
    "log_softmax": partial(special.log_softmax, axis=1),
}


def prepare(case: Case, data: Data, n_threads: int) -> Call:
    X, _, w, b, _ = data
    if case.is_loss:
        return with_numpy.prepare(case, data, n_threads)
    if case.is_activation:
        return partial(ACTIVATIONS[case.function], X)

    def logistic_proba() -> object:
        scores = X @ w
        scores += b
        return special.expit(scores, out=scores)

    def softmax_proba() -> object:
        scores = (w @ X.T).T  # Class-major, which NumPy reduces faster.
        scores += b
        return special.softmax(scores, axis=1)

    return logistic_proba if case.model == "logistic" else softmax_proba
