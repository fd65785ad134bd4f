"""Tells users, and threadpoolctl, what the kernels run on."""

from typing import Any

import threadpoolctl

from .._version import __version__
from . import _runtime


def info() -> dict[str, Any]:
    """Report what the kernels run on.

    Returns
    -------
    dict
        `version` is fastreg's. `isa` is the instruction set in use, and `available_isas` those that
        this CPU runs, best first. `n_threads` is the default number of threads, and `compiler` is
        what built the kernels.

    Examples
    --------
    To limit the threads, pass `n_threads` to a kernel or `n_jobs` to an estimator, set
    `OMP_NUM_THREADS` before the import, or use threadpoolctl:

    >>> import fastreg
    >>> from threadpoolctl import threadpool_limits
    >>> with threadpool_limits(1, user_api="fastreg"):
    ...     fastreg.info()["n_threads"]
    1
    """
    return {
        "version": __version__,
        "isa": _runtime.current_isa(),
        "available_isas": _runtime.available_isas(),
        "n_threads": _runtime.get_num_threads(),
        "compiler": _runtime.COMPILER,
    }


class PoolController(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "fastreg"
    filename_prefixes = ("_runtime",)
    check_symbols = ("fastreg_get_num_threads",)

    def get_num_threads(self) -> int:
        return _runtime.get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        _runtime.set_num_threads(num_threads)

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(PoolController)
