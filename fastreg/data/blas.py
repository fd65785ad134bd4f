"""Holds BLAS to one thread during a fit.

Its idle threads would spin on the kernels' cores, and its results could depend on their number.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from os import register_at_fork
from typing import Any

import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)
from threadpoolctl import ThreadpoolController

from .rows import Rows

# BLAS starts no threads for work this small.
SERIAL_PARAMETERS = 60
SERIAL_VALUES = 8000


class _SharedLimit:
    """The limit is process-wide, so concurrent fits share it, and the last to end lifts it."""

    def __init__(self) -> None:
        self.n_holders = 0
        self.limiter: Any = None
        self.renew_lock()
        register_at_fork(after_in_child=self.renew_lock)

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            with self.lock:
                self.n_holders += 1
                if self.n_holders == 1:
                    self.limiter = _libraries().limit(limits=1)
            yield
        finally:
            with self.lock:
                self.n_holders -= 1
                if self.n_holders == 0 and self.limiter:
                    self.limiter.restore_original_limits()


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _SharedLimit().held


def serial_blas(samples: Rows, n_outputs: int) -> AbstractContextManager[None]:
    is_tiny = (
        samples.n_features * n_outputs < SERIAL_PARAMETERS and samples.n_values < SERIAL_VALUES
    )
    return nullcontext() if is_tiny else one_blas_thread()
