"""Holds BLAS to one thread for as long as any fit runs.

It is compiled because Ctrl-C can stop Python code anywhere, and so between a change of the limit
and the note that undoes it.
"""

from cpython.pythread cimport PyThread_get_thread_ident

import threading

import scipy.linalg  # no-cython-lint: threadpoolctl sees only libraries that are loaded
from threadpoolctl import ThreadpoolController

from ..inputs.forks import register_at_fork


cdef bint is_limited_by_thread(controller) except -1:
    if controller.internal_api == "openblas":
        return controller.threading_layer == "openmp"
    return controller.internal_api == "mkl"


cdef class Library:
    cdef object get_limit, set_limit
    cdef int original  # 0 unless the limit is lowered

    def __init__(self, controller):
        self.get_limit, self.set_limit = controller.get_num_threads, controller.set_num_threads
        if controller.internal_api == "openblas" and not is_limited_by_thread(controller):
            # From 3.8, threadpoolctl's setter makes its caller the only thread that it obeys. That
            # would void other threads' limits, and the last fit to end may not be the first.
            shared_object = controller.dynlib
            name = [each for each in controller.check_symbols if hasattr(shared_object, each)][0]
            self.get_limit = shared_object[name]
            self.set_limit = shared_object[name.replace("get", "set")]

    cdef int hold(self, bint is_held) except -1:
        """It may be repeated, wherever an exception has cut it short."""
        cdef int n_threads = self.get_limit() or 1
        if is_held and n_threads > 1:
            self.original = n_threads
            self.set_limit(1)
        elif not is_held:
            if self.original and n_threads == 1:  # any other limit is the user's, and newer
                self.set_limit(self.original)
            self.original = 0
        return 0


cdef list controllers = ThreadpoolController().select(user_api="blas").lib_controllers
cdef list of_process = [Library(each) for each in controllers if not is_limited_by_thread(each)]
cdef list of_each_thread = [each for each in controllers if is_limited_by_thread(each)]
cdef dict holders = {}  # each context that has been entered, and its thread
cdef object lock = threading.RLock()


cdef class one_blas_thread:
    """A context. Overlapping ones share a process-wide limit, and the last to end lifts it."""

    cdef list own

    def __enter__(self):
        self.own = [Library(each) for each in of_each_thread]
        holders[self] = PyThread_get_thread_ident()
        try:
            apply_limits(self.own, True)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        del holders[self]
        try:
            apply_limits(self.own, False)
        except BaseException:  # Ctrl-C, while this waited for the lock or was in threadpoolctl
            apply_limits(self.own, False)
            raise


cdef int apply_limits(list own, bint is_held) except -1:
    cdef Library library
    for library in own:
        library.hold(is_held)
    with lock:
        for library in of_process:
            library.hold(len(holders) > 0)
    return 0


def _forget_other_threads():
    """Their fits do not go on in a forked child."""
    lock.release()
    for context, thread in list(holders.items()):
        if thread != PyThread_get_thread_ident():
            del holders[context]
    if not holders:
        apply_limits([], False)


# OpenBLAS stops its threads for a fork and starts them for a new limit, so the two take turns.
register_at_fork(
    before=lock.acquire, after_in_parent=lock.release, after_in_child=_forget_other_threads
)
