"""Appended to the manual's Cython examples by tests/test_outside_module.py."""

from fastreg.cython_kernels cimport SUM, softmax_loss_grad, squared_loss_grad


cdef extern from "pthread.h" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t *, const void *, void *(*)(void *) noexcept nogil, void *)
    int pthread_join(pthread_t, void **)


cdef struct Task:
    const Samples *samples
    const double *w
    double *dw
    long n_features
    int n_threads, status


cdef void *run_task(void *given) noexcept nogil:
    cdef Task *t = <Task *>given
    cdef double loss, b = 0, db
    t.status = squared_loss_grad(
        t.samples, 1, t.n_features, t.w, &b, &loss, t.dw, &db, MEAN, t.n_threads
    )
    return NULL


def from_foreign_threads(Dataset data, const double[::1] w, double[:, ::1] dw):
    """Holds the GIL while it waits, so a kernel that asked for it would never end."""
    cdef Task[4] tasks
    cdef pthread_t[4] threads
    for i in range(4):
        tasks[i] = Task(&data.samples, &w[0], &dw[i, 0], w.shape[0], i, -1)
        if pthread_create(&threads[i], NULL, run_task, &tasks[i]):
            raise OSError("no thread")
    for i in range(4):
        pthread_join(threads[i], NULL)
    return [tasks[i].status for i in range(4)]


def from_pointers(const float[::1, :] X, const int[::1] y, const float[:, ::1] W):
    cdef Samples samples = column_major(&X[0, 0], &y[0], X.shape[0], X.shape[1])
    cdef float[:, ::1] dW = np.empty_like(W)
    cdef double loss
    status = softmax_loss_grad[float](
        &samples, W.shape[0], W.shape[1], &W[0, 0], NULL, &loss, &dW[0, 0], NULL, SUM, 0
    )
    return status, loss, np.asarray(dW)
