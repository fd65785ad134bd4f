"""Lets one thread at a time into scikit-learn's checks of arrays, and pandas' of dtypes.

They use `warnings.catch_warnings`, so two that overlap can leave a filter behind for the whole
process. They are short, so little is lost. A user's code must never run under the lock: it
might wait for another thread.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextvars import copy_context
from typing import Any, TypeVar

from .forks import register_at_fork

Result = TypeVar("Result")

_lock = threading.RLock()


def _renew_lock() -> None:
    """The thread that held it is not in a forked child."""
    global _lock
    _lock = threading.RLock()


register_at_fork(after_in_child=_renew_lock)


def locked(function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    with _lock:
        filters = warnings.filters  # `catch_warnings` changes only a copy
        try:
            # Free-threaded Python keeps the filters of `catch_warnings` in the context.
            return copy_context().run(function, *args, **kwargs)
        except KeyboardInterrupt:  # which may have skipped its end
            warnings.filters = filters
            raise


def locked_splits(splitter: Any, X: Any, y: Any, groups: Any) -> Iterator[Any]:
    pairs = locked(splitter.split, X, y, groups)
    while pair := locked(next, pairs, None):
        yield pair
