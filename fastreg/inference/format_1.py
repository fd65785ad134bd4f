"""Opens the summaries that fastreg 0.2 and 0.3 pickled, which name its internal classes.

While a thread reads such a summary, each of those names gives it `Stored`, whether the class has
since changed, moved or gone. So the classes are free to change, and nothing here follows them.
"""

import importlib
import sys
import threading
import weakref
from functools import partial
from types import ModuleType
from typing import Any, Self

import numpy as np
import scipy.sparse

from ..models.logistic import LogisticRegression
from ..models.training import read_training
from .profile import Profile, profile_at, profile_cost
from .profile_cache import ProfileCache, changed_rows

OLD_NAMES = {
    "fastreg.inference.table": ["NullTest"],
    "fastreg.inference.profile": ["Profile"],
    "fastreg.solvers.firth_loss": ["PenalisedLoss", "Point"],
    "fastreg.solvers.whitened": ["Whitened"],
    "fastreg.solvers.factor": ["Factor"],
    "fastreg.kernels._coerce": ["Csr"],
    "fastreg.kernels._sparse": ["Csr"],
    "fastreg.kernels._frames": ["Columns"],
    "fastreg.data.centred": ["Centred"],
    "fastreg.data.samples": ["Samples"],
    "fastreg.data.partitions": ["Partitions", "_in_unit", "_merged"],
    "fastreg.data.dask_pairing": ["Pairing"],
    "fastreg.data.dask_graph": ["Graph"],
    "fastreg.data.dask_assembly": ["Piece", "Partition"],
    "fastreg.models.dask_training": ["Reading", "Seen", "_read_samples"],
}

_thread = threading.local()


class Stored:
    """An old object: its attributes, or the fields of a named tuple."""

    _fields: tuple[Any, ...]

    def __new__(cls, *fields: Any) -> Self:
        stored = super().__new__(cls)
        stored._fields = fields
        return stored

    def __getitem__(self, place: Any) -> Any:
        return self._fields[place]


class _OldModule(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        is_old = name in OLD_NAMES[super().__getattribute__("__name__")]
        is_reading = any(getattr(_thread, "unfinished", ()))
        return Stored if is_old and is_reading else super().__getattribute__(name)


def start_reading(summary: object) -> None:
    """`pickle` makes the empty summary, looks up the classes in its state, and then sets that."""
    _thread.unfinished = ()  # the imports need the real classes
    for name in OLD_NAMES:
        try:
            importlib.import_module(name).__class__ = _OldModule
        except ModuleNotFoundError as error:
            if str(error.name).startswith("fastreg."):  # and not Dask
                sys.modules[name] = _OldModule(name)
    _thread.unfinished = weakref.WeakSet([summary])  # so a load that fails ends the reading too


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The state of format 2, but with the rows of a Firth summary still at hand."""
    _thread.unfinished = ()
    profile, intervals, roots = state["_profile"], state.pop("_intervals"), state.get("statistic")
    if profile:
        cost = profile_cost(profile.rows.n_samples, len(state["terms"]), profile.is_searched)
        fit_intercept, is_wanted = profile.objective.data.fit_intercept, state["notes"] == ""
        known = state["classes"], fit_intercept, state["coef"].copy(), is_wanted, state["deviance"]
        state["_profile"] = ProfileCache(
            partial(_rebuilt, profile.rows, *known), cost, roots, intervals
        )
    return state


def _rebuilt(
    rows: Any, classes: Any, fit_intercept: bool, coef: Any, is_wanted: Any, deviance: float
) -> Profile:
    model = LogisticRegression(n_jobs=rows.n_threads)
    training = read_training(model, **_arguments(rows, classes), classes=classes)
    profile = profile_at(training.rows, fit_intercept, coef, is_wanted)
    if not np.isclose(2 * profile.optimum.loss, deviance, rtol=1e-6, atol=0):
        raise changed_rows()
    return profile


def _arguments(rows: Any, classes: Any) -> dict[str, Any]:
    """What `summary` was given."""
    if hasattr(rows, "_pairing"):
        arguments = dict(rows._pairing._given)
        scalar_weight = next(iter(rows._readers.values())).args[0][3]
        if scalar_weight is not None:
            arguments["sample_weight"] = scalar_weight[0]
        return arguments
    X = rows.X
    if hasattr(X, "arrays"):
        X = np.column_stack(X.arrays)
    elif not isinstance(X, np.ndarray):
        X = scipy.sparse.csr_array(X[:3], X[3])
    weight = None if rows.weight is None else rows.weight * np.float64(rows.weight_unit)
    y = classes[rows.y.astype(np.intp)]
    return {"X": X, "y": y, "sample_weight": weight, "offset": rows.offset}
