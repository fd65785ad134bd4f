"""An estimator's state as plain values, which later versions can read."""

from collections.abc import Callable
from typing import Any

from sklearn.utils.metadata_routing import get_routing_for_object

from .._sklearn import REQUESTS_KEY
from ..inputs.terms import Terms
from .packing import packed, unpacked
from .parameters import defaults_of

# Raise this when a stored value changes its meaning, and convert older states in `restore`.
FORMAT_VERSION = 4
FORMAT_KEY = "_fastreg_format"
TERMS_KEY = "_terms"
ROUTED_METHODS = (
    "fit",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score",
)


def packed_state_of(model: Any) -> dict[str, Any]:
    return _with_fit_converted(state_of(model), packed)


def state_of(model: Any) -> dict[str, Any]:
    """It shares the model's arrays."""
    state: dict[str, Any] = vars(model) | {FORMAT_KEY: FORMAT_VERSION}
    if TERMS_KEY in state:
        state[TERMS_KEY] = state[TERMS_KEY].state()
    if REQUESTS_KEY in state:  # left by `set_fit_request` and its kin, in a private class
        request = get_routing_for_object(model)  # with the requests made by default
        state[REQUESTS_KEY] = {
            method: dict(getattr(request, method).requests) for method in ROUTED_METHODS
        }
    return state


def restore(model: Any, state: dict[str, Any]) -> None:
    state = defaults_of(model.__class__) | state  # for parameters newer than the pickle
    version = state.pop(FORMAT_KEY, None)
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"This {type(model).__name__} was pickled in format {version}, but this fastreg reads "
            f"formats up to {FORMAT_VERSION}; upgrade fastreg or fit the model again"
        )
    state = _with_fit_converted(state, unpacked)
    if version == 1 and "coef_" in state:  # it may have been fitted on digits, as numbers
        state["_reads_digits"] = True
    if TERMS_KEY in state:
        state[TERMS_KEY] = Terms(**state[TERMS_KEY])
    requests = state.pop(REQUESTS_KEY, None)
    vars(model).update(state)
    if requests is not None:
        request = model.get_metadata_routing()
        for method, aliases in requests.items():
            for name, alias in aliases.items():
                getattr(request, method).add_request(param=name, alias=alias)
        setattr(model, REQUESTS_KEY, request)


def _with_fit_converted(state: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """Parameters stay the objects that the user gave."""
    return state | {
        name: convert(value)
        for name, value in state.items()
        if name.endswith("_") or name == "_record"
    }
