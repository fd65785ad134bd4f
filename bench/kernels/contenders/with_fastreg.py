"""fastreg through its public functions, input checks included."""

from functools import partial
from typing import Any

import fastreg
from bench.kernels.contenders import DEFAULT_THREADS
from bench.kernels.problems import Case, Data
from bench.timing import Call


def prepare(case: Case, data: Data, n_threads: int = DEFAULT_THREADS) -> Call:
    X, y, w, b, weights = data
    keywords: dict[str, Any] = {}
    if n_threads != DEFAULT_THREADS:
        keywords["n_threads"] = n_threads
    if weights is not None:
        keywords["sample_weight"] = weights
    if case.function.endswith("softmax"):
        keywords["axis"] = 1
    arguments = [argument for argument in (X, y, w, b) if argument is not None]
    return partial(getattr(fastreg, case.function), *arguments, **keywords)
