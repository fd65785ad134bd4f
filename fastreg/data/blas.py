"""Says when BLAS is held to one thread.

Its idle threads would spin on the kernels' cores, and its results could depend on their number.
"""

from contextlib import AbstractContextManager, nullcontext

from ._blas_limit import one_blas_thread
from .rows import Rows

__all__ = ["one_blas_thread", "serial_blas"]

# BLAS starts no threads for work this small.
SERIAL_PARAMETERS = 60
SERIAL_VALUES = 8000


def serial_blas(samples: Rows, n_outputs: int) -> AbstractContextManager[None]:
    """Enter it directly: behind a generator or an ExitStack, Ctrl-C can skip its end."""
    is_tiny = (
        samples.n_features * n_outputs < SERIAL_PARAMETERS and samples.n_values < SERIAL_VALUES
    )
    return nullcontext() if is_tiny else one_blas_thread()
