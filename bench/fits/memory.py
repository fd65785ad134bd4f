"""The bytes by which a fit raises resident memory at its peak. Linux only."""

import ctypes

from scipy import sparse

from bench.entrant import PEAK_MEMORY_RESET, _peak_memory
from bench.fits.cases import Case, make_data
from bench.fits.contenders.with_fastreg import ESTIMATORS
from bench.fits.entrant import in_child, small_problem
from bench.fits.results import MemoryResult
from bench.fits.task import Task


def measure_memory(case: Case) -> MemoryResult:
    """In a child, so that no scratch space is left over from another case."""
    return in_child(lambda: _measure(case))


def _measure(case: Case) -> MemoryResult:
    X, y = make_data(case)
    estimator = ESTIMATORS[case.model]
    estimator().fit(*small_problem(Task.of(case.model, X, y), X.dtype))  # Loads the code.
    # Freed memory that is still resident could be reused unseen.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    PEAK_MEMORY_RESET.write_text("5")
    before = _peak_memory()
    estimator().fit(X, y)
    extra_bytes = max(0, _peak_memory() - before)
    arrays = (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)
    return MemoryResult(case, sum(array.nbytes for array in arrays), extra_bytes)
