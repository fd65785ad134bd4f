"""The bytes by which a fit raises resident memory at its peak. Linux only."""

from scipy import sparse

from bench.entrant import peak_rise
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
    extra_bytes = peak_rise(lambda: estimator().fit(X, y))
    arrays = (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)
    return MemoryResult(case, sum(array.nbytes for array in arrays), extra_bytes)
