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


def _read_by_sum(summand, loss, X, y, weight, offset, coef, intercept, centre, subsampling, *_):
    return "gram" if "gram" in summand else "plain", stored_values(X) / subsampling


# function: from its arguments, the kind of pass and the number of values that it reads
READERS = {
    "kernels._reductions:sum_over_rows": _read_by_sum,
    "kernels._reductions:sum_for_models": _read_by_sum,
    "kernels._reductions:predict": lambda X, *_, **__: ("plain", stored_values(X)),
    "data.samples:Samples.reduce": lambda rows, *_, **__: ("blockwise", rows.matrix.n_values),
}
# It calls a kernel on a small matrix of its own.
NOT_A_READER = "_low_rank_model"


def _always(result, *arguments):
    return True


def _succeeds(result, *arguments):
    return result is not None


def _in_float32(result, summand, loss, X, y, weight, offset, coef, *_):
    return coef.dtype == np.float32


def _is_whole(result, block, objective, theta, n_heavy, *_):
    return n_heavy >= objective.size


def _is_diagonal(result, block, objective, theta, n_heavy, *_):
    return not n_heavy


# route: a function, and what its result and arguments must be for the route to count as taken
ROUTES = {
    "tiny Newton": ("solvers.tiny.fit:fit_tiny", _succeeds),
    "compiled proximal Newton": ("solvers.tiny.screen:Screen.n_feasible", lambda n, *_: n),
    "full curvature": ("solvers.curvature.block:Block.__init__", _is_whole),
    "block curvature": ("data.heavy_gram:HeavyGram.__init__", _always),
    "diagonal curvature": ("solvers.curvature.block:Block.__init__", _is_diagonal),
    "Kronecker curvature": ("solvers.curvature.kronecker:Kronecker.__init__", _always),
    "Newton by conjugate gradients": ("solvers.curvature.newton:newton_step", _always),
    "plain proof": ("solvers.stopping:plain_correction", _always),
    "first fit on a sample": ("solvers.start:_fit_some_rows", lambda found, *_: found[1]),
    "float32": ("kernels._reductions:sum_over_rows", _in_float32),
    "rows' span": ("solvers.reductions.span:in_span", _succeeds),
    "rare columns": ("solvers.reductions.rare_columns:without_rare_columns", _succeeds),
    "direct least squares": ("solvers.least_squares.direct:_refined", _always),
    "refined factor": ("solvers.factor:_refined", _always),
    "spectrum": ("solvers.least_squares.spectrum:Spectrum.fit", _succeeds),
    "proximal, Hessian": ("solvers.curvature.proximal:Dense.__init__", _always),
    "proximal, low rank": ("solvers.curvature.proximal:LowRank.__init__", _always),
    "sweeps": ("solvers.curvature.proximal:Sweeps.__init__", _always),
    "path": ("solvers.fit:fit_path", _always),
    "separation": ("solvers.reductions.separation:Separation.columns", _always),
    "Firth": ("solvers.firth.fit:fit_firth", _always),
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
    "cells in use, under L1": (4_000_000, lambda rows, features, **_: rows * min(rows, features)),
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
