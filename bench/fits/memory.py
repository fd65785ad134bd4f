"""The bytes by which a fit raises resident memory at its peak. Linux only."""

import warnings
from typing import Any

from bench.fits import frames
from bench.fits.cases import Case, make_data, make_task
from bench.fits.child import in_child
from bench.fits.contenders.with_fastreg import prepare
from bench.fits.entrant import small_fitter
from bench.fits.results import MAX_MEMORY_SHARE, MemoryResult
from bench.fits.task import Model, Task, weakest_coef
from bench.memory import peak_rise

DEFAULTS = ("", None, 0)
ONE_HOT_SHARE = 0.5


def measure_memory(case: Case) -> MemoryResult:
    """In a child, so that no scratch space is left over from another case."""
    return in_child(lambda: _measure(case))


def _measure(case: Case) -> MemoryResult:
    warnings.simplefilter("ignore")
    X, y = make_data(case)
    task = make_task(case, X, y)
    small_fitter("fastreg", task, task.dtype)(*DEFAULTS)  # Loads the code.
    fit, models = prepare(task, X, y), []
    extra_bytes = peak_rise(lambda: models.append(fit(*DEFAULTS)))
    X = frames.one_hot(X)
    arrays = (X.data, X.indices, X.indptr) if task.is_sparse else (X,)
    x_bytes = sum(array.nbytes for array in arrays)
    return MemoryResult(case, x_bytes, extra_bytes, _allowed_share(task, X, *models))


def _allowed_share(task: Task, X: Any, model: Model) -> float:
    """An L1 solver may also hold its working set, and a sparse X by columns."""
    if task.factor_starts:
        return ONE_HOT_SHARE
    if not task.l1_ratio:
        return MAX_MEMORY_SHARE
    is_used = weakest_coef(task, model).any(axis=0)
    return MAX_MEMORY_SHARE + float(
        1 + is_used[X.indices].mean() if task.is_sparse else is_used.mean()
    )
