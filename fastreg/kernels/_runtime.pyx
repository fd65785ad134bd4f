"""The one extension that links the C layer: the instruction set in use, and the thread pool."""

import operator
import os
import threading

from cpython.exc cimport PyErr_Occurred

from ._native cimport (
    FR_MAX_THREADS,
    FR_ROW_SUM_TOLERANCE,
    c_bool,
    fastreg_get_num_threads,
    fastreg_set_num_threads,
    fr_compiler,
    fr_isa,
    fr_run,
    fr_run_on,
    fr_set_cpu_quota,
    fr_supported_isas,
)

from ..inputs.forks import register_at_fork
from ._quota import cpu_quota


cdef extern from "Python.h":
    # Declared without `except`, so that a handler's exception stays pending.
    int PyErr_CheckSignals()
    unsigned long PyThread_get_thread_ident()

cdef const fr_isa *supported = fr_supported_isas()
cdef const fr_isa *isa = supported
cdef unsigned long main_thread = threading.main_thread().ident

COMPILER = fr_compiler().decode()
ROW_SUM_TOLERANCE = FR_ROW_SUM_TOLERANCE


def available_isas():
    names = []
    while supported[len(names)].name != NULL:
        names.append(supported[len(names)].name.decode())
    return tuple(names)


def current_isa():
    return isa.name.decode()


def use_isa(name):
    global isa
    names = available_isas()
    if name not in names:
        raise ValueError(f"FASTREG_ISA is {name!r}, but this CPU runs only {', '.join(names)}")
    isa = &supported[<int>names.index(name)]


def get_num_threads():
    return fastreg_get_num_threads()


def set_num_threads(int n_threads):
    fastreg_set_num_threads(n_threads)


cdef const fr_kernels *kernels_for(fr_type dtype) noexcept nogil:
    return isa.kernels[<int>dtype]


cdef int usable_threads(const fr_job *job, int wanted) noexcept nogil:
    """How many of the `wanted` threads the job can use; 0 wants all that are allowed."""
    if wanted == 0 and job.n_chunks > 1:
        wanted = fastreg_get_num_threads()
    return max(1, min(wanted, job.n_chunks, FR_MAX_THREADS))


cdef int count_threads(const fr_job *job, object n_threads) except -1:
    """Check a caller's `n_threads`, and return how many threads the job can use."""
    if n_threads is None:
        return usable_threads(job, 0)
    if isinstance(n_threads, bool) or not hasattr(n_threads, "__index__"):
        raise TypeError(f"n_threads must be an integer or None, got {n_threads!r}")
    if n_threads < 1:
        raise ValueError(f"n_threads must be at least 1, or None for all, got {n_threads}")
    return usable_threads(job, min(operator.index(n_threads), FR_MAX_THREADS))


cdef int allowed_threads(object n_threads) except -1:
    """The same, for a job of any number of chunks."""
    cdef fr_job job
    job.n_chunks = FR_MAX_THREADS
    return count_threads(&job, n_threads)


cdef c_bool no_signal_raised() noexcept nogil:
    with gil:
        return PyErr_CheckSignals() == 0


cdef int run(const fr_job *job, int n_threads) except -1:
    """Run a job without the GIL. Ctrl-C stops it."""
    return run_on(fr_team(NULL, 0), job, n_threads)


cdef int run_on(fr_team team, const fr_job *job, int n_threads) except -1:
    """The same, on another library's threads."""
    # Only the main thread gets signals. Another that asked for the GIL while Python exits would be
    # ended on the spot, and leave the workers on its stack.
    cdef c_bool (*keep_going)() noexcept nogil
    keep_going = NULL
    if PyThread_get_thread_ident() == main_thread:
        keep_going = no_signal_raised
    with nogil:
        fr_run_on(team, job, n_threads, keep_going)
    return -1 if PyErr_Occurred() else 0


cdef void run_to_the_end(const fr_job *job, int n_threads) noexcept nogil:
    """Run a job without a look for Ctrl-C, which would take the GIL."""
    fr_run(job, n_threads, NULL)


def _adopt_forking_thread():
    global main_thread
    main_thread = PyThread_get_thread_ident()


fr_set_cpu_quota(cpu_quota())
register_at_fork(after_in_child=_adopt_forking_thread)
if os.environ.get("FASTREG_ISA"):
    use_isa(os.environ["FASTREG_ISA"])
