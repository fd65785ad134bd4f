"""Watches a fit from inside: how often it reads X, and which routes it takes.

The pinned passes and the stress fits know fastreg's internals through this file alone.
"""

import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from math import fsum, prod
from pkgutil import resolve_name
from unittest.mock import patch

import numpy as np

import fastreg

KINDS_OF_PASS = ("plain", "gram", "blockwise")


def stored_values(X):
    return int(X.indptr[-1]) if hasattr(X, "indptr") else prod(X.shape)


def _read_by_sum(summand, loss, X, y, weight, offset, coef, intercept, centre, thinning, *_):
    return "gram" if "gram" in summand else "plain", stored_values(X) / thinning


# function: from its arguments, the kind of pass and the number of values that it reads
READERS = {
    "kernels._reductions:sum_over_rows": _read_by_sum,
    "kernels._reductions:predict": lambda X, *_, **__: ("plain", stored_values(X)),
    "data.samples:Samples.reduce": lambda rows, *_, **__: ("blockwise", stored_values(rows.X)),
}
# It calls a kernel on a small matrix of its own.
NOT_A_READER = "_low_rank_model"


def _always(result, *arguments):
    return True


def _succeeds(result, *arguments):
    return result is not None


def _in_float32(result, summand, loss, X, y, weight, offset, coef, *_):
    return coef.dtype == np.float32


# route: a function, and what its result and arguments must be for the route to count as taken
ROUTES = {
    "tiny Newton": ("solvers.small:fit_if_small", _succeeds),
    "full curvature": ("solvers.preconditioners:full", _always),
    "Kronecker curvature": ("solvers.preconditioners:kronecker", _always),
    "diagonal curvature": ("solvers.preconditioners:diagonal", _always),
    "first fit on a sample": ("solvers.logistic:_fit_some_rows", _succeeds),
    "float32": ("kernels._reductions:sum_over_rows", _in_float32),
    "rows' span": ("solvers.span:reduce_to_span", _always),
    "rotation": ("solvers.span:orthogonalise", _always),
    "empty columns": ("solvers.empty_columns:without_empty_columns", _succeeds),
    "direct least squares": ("solvers.least_squares:_solve_directly", _always),
    "QR": ("solvers.factor:_factorise_by_qr", _always),
    "iterative least squares": ("solvers.least_squares:_iterate", _always),
    "spectrum": ("solvers.spectral:Spectrum.fit", _succeeds),
    "proximal, Hessian": ("solvers.proximal.building:dense_model", _always),
    "proximal, low rank": ("solvers.proximal.building:low_rank_model", _always),
    "sweeps": ("solvers.proximal.sweeps:Sweeps.solve", _succeeds),
    "path": ("solvers.path:fit_path", _always),
    "separation": ("solvers.separation:named_columns", _always),
    "Firth": ("solvers.firth:fit_firth", _always),
}

# Where docs/solvers.md says that routes change. name: (the limit, a problem's size in its terms)
THRESHOLDS = {
    "values x outputs": (200_000, lambda values, outputs, **_: values * outputs),
    "parameters, for the tiny Newton": (100, lambda features, outputs, **_: features * outputs),
    "parameters, for a factor": (4096, lambda features, outputs, **_: features * outputs),
    "sparse parameters": (
        1000,
        lambda features, outputs, is_sparse, **_: is_sparse * features * outputs,
    ),
    "sparse values": (400_000, lambda values, is_sparse, **_: is_sparse * values),
    "features": (4096, lambda features, **_: features),
    "features a row": (2, lambda features, rows, **_: features / rows),
    "rows a parameter": (1200, lambda rows, features, outputs, **_: rows / features / outputs),
    "rows of wide, dense X": (2000, lambda rows, values, **_: rows * (values > 2 * rows**2)),
}


@dataclass
class Observed:
    reads: list = field(default_factory=list)
    routes: set = field(default_factory=set)

    def passes(self, X):
        """Of each kind. A pass over some of X's rows or columns counts by its share of values."""
        return {
            kind: fsum(count for each, count in self.reads if each == kind) / stored_values(X)
            for kind in KINDS_OF_PASS
        }


@contextmanager
def _after_each_call(name, report):
    """Wraps a method in its class, or a function in every module that has imported it."""
    function = resolve_name(f"fastreg.{name}")

    def wrapper(*arguments, **keywords):
        result = function(*arguments, **keywords)
        report(result, *arguments, **keywords)
        return result

    owner, _, attribute = name.replace(":", ".").rpartition(".")
    holders = [resolve_name(f"fastreg.{owner}")] + [
        module
        for path, module in list(sys.modules.items())
        if path.startswith("fastreg.") and NOT_A_READER not in path
    ]
    with ExitStack() as stack:
        for holder in holders:
            if vars(holder).get(attribute) is function:
                stack.enter_context(patch.object(holder, attribute, wrapper))
        yield


@contextmanager
def observe(routes=ROUTES):
    for name in fastreg.__all__:  # a module that loaded later would keep the wrappers
        getattr(fastreg, name)
    observed = Observed()

    def count(measure):
        return lambda _, *given, **named: observed.reads.append(measure(*given, **named))

    def note(route, is_taken):
        return lambda *given, **_: is_taken(*given) and observed.routes.add(route)

    with ExitStack() as stack:
        for name, measure in READERS.items():
            stack.enter_context(_after_each_call(name, count(measure)))
        for route in routes:
            name, is_taken = ROUTES[route]
            stack.enter_context(_after_each_call(name, note(route, is_taken)))
        yield observed
