"""Opens the summaries that fastreg 0.2 and 0.3 pickled, which name its internal classes.

A name that has gone gives `Stored`. A class that is still there only lends an empty instance, whose
`__dict__` is read. So the classes may change, move or go, and nothing here follows them. Only one
that `pickle` could no longer fill, such as a named tuple of another length, needs a new name.
"""

import importlib
import importlib.util
import sys
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, Self

import numpy as np
import scipy.sparse

from ..inputs.isolation import isolated
from ..models.logistic import LogisticRegression
from ..models.training import read_training
from .profile import Profile, profile_at, profile_cost
from .profile_cache import ProfileCache, changed_rows

OLD_NAMES = {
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


class Stored:
    """An old object: its attributes, or the fields of a named tuple."""

    _fields: tuple[Any, ...]

    def __new__(cls, *fields: Any) -> Self:
        stored = super().__new__(cls)
        stored._fields = fields
        return stored

    def __getitem__(self, place: Any) -> Any:
        return self._fields[place]


def fill_old_names() -> None:
    """It hides no name that is in use, so it need not know when a pickle is being read."""
    for name, classes in OLD_NAMES.items():
        if name not in sys.modules and importlib.util.find_spec(name) is None:
            sys.modules[name] = ModuleType(name)
        for each in classes:
            vars(importlib.import_module(name)).setdefault(each, Stored)


def _attributes(stored: object) -> SimpleNamespace:
    return SimpleNamespace(**vars(stored))


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The state of format 2, but with the rows of a Firth summary still at hand."""
    intervals, roots = state.pop("_intervals"), state.get("statistic")
    if state["_profile"] is not None:
        profile = _attributes(state["_profile"])
        rows, data = _attributes(profile.rows), _attributes(vars(profile.objective)["data"])
        cost = profile_cost(rows.n_samples, len(state["terms"]), profile.is_searched)
        fit_intercept, is_wanted = data.fit_intercept, state["notes"] == ""
        known = state["classes"], fit_intercept, state["coef"].copy(), is_wanted, state["deviance"]
        state["_profile"] = ProfileCache(partial(_rebuilt, rows, *known), cost, roots, intervals)
    return state


@isolated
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
