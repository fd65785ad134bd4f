"""Sigmoid, softmax and their logarithms, with the arguments of scipy.special."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from ._arguments cimport as_array
from ._feed cimport Room, divide_up, lines_in, reserve_lines, type_of
from ._native cimport (
    FR_EXP,
    FR_EXP_LOG_COST,
    FR_FLOAT32,
    FR_FLOAT64,
    FR_LOG1P,
    FR_LOG_SIGMOID,
    FR_SIGMOID,
    FR_SLOTS_PER_THREAD,
    c_bool,
    fr_function,
    fr_job,
    fr_kernels,
    fr_lines,
    fr_strided,
)
from ._plan cimport VECTOR_OPERATIONS_RATE, clamp, rows_per_chunk
from ._runtime cimport count_threads, kernels_for, run

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

cnp.import_array()

cdef enum:
    # A row of this many vectors is worth the sums across its lanes; shorter ones are transposed.
    LONG_ROW_VECTORS = 6
    BLOCK_BYTES = 16 * 1024


# Contiguous reals, seen as (n_outer, n_classes, n_inner). Work is cut along outer x inner.
cdef struct Task:
    const fr_kernels *kernels
    const char *x
    char *out
    fr_function function
    bint log
    int64_t n_items, chunk_items, n_classes, n_inner, block_items
    char *scratch
    int64_t thread_size
    Room block


def sigmoid(x, out=None, *, n_threads=None):
    """Compute `1 / (1 + exp(-x))` for each element, as `scipy.special.expit` does.

    Parameters
    ----------
    x : array-like
        Real numbers, in any shape.
    out : ndarray of the shape of x, default=None
        An array to write the result into, and to return. It may be x itself.
    n_threads : int, default=None
        The most threads to use; by default, all that are allowed.

    Returns
    -------
    ndarray of the shape of x
        It is float32 if x holds floats of up to 32 bits, and otherwise float64.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.sigmoid([-2, 0, 2]).round(2)
    array([0.12, 0.5 , 0.88])
    """
    return elementwise(FR_SIGMOID, x, out, n_threads)


def log_sigmoid(x, out=None, *, n_threads=None):
    """Compute `log(sigmoid(x))` for each element, as `scipy.special.log_expit` does.

    It stays accurate where the sigmoid rounds to 0 or 1.

    Parameters
    ----------
    x : array-like
        Real numbers, in any shape.
    out : ndarray of the shape of x, default=None
        An array to write the result into, and to return. It may be x itself.
    n_threads : int, default=None
        The most threads to use; by default, all that are allowed.

    Returns
    -------
    ndarray of the shape of x
        It is float32 if x holds floats of up to 32 bits, and otherwise float64.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.log_sigmoid([-800, 0]).round(2).tolist()
    [-800.0, -0.69]
    """
    return elementwise(FR_LOG_SIGMOID, x, out, n_threads)


def softmax(x, axis=None, *, n_threads=None):
    """Compute `exp(x) / sum(exp(x))` without overflow, as `scipy.special.softmax` does.

    Parameters
    ----------
    x : array-like
        Real numbers, in any shape.
    axis : int or tuple of ints, default=None
        The axes to sum over. By default the sum is over the whole array.
    n_threads : int, default=None
        The most threads to use; by default, all that are allowed.

    Returns
    -------
    ndarray of the shape of x
        It is float32 if x holds floats of up to 32 bits, and otherwise float64.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.softmax([[0, 1, 2]], axis=1).round(2)
    array([[0.09, 0.24, 0.67]])
    """
    return normalised(x, axis, False, n_threads)


def log_softmax(x, axis=None, *, n_threads=None):
    """Compute `log(softmax(x, axis))`, as `scipy.special.log_softmax` does.

    It stays accurate where the softmax rounds to 0 or 1.

    Parameters
    ----------
    x : array-like
        Real numbers, in any shape.
    axis : int or tuple of ints, default=None
        The axes to sum over. By default the sum is over the whole array.
    n_threads : int, default=None
        The most threads to use; by default, all that are allowed.

    Returns
    -------
    ndarray of the shape of x
        It is float32 if x holds floats of up to 32 bits, and otherwise float64.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.log_softmax([[0, 0, -800]], axis=1).round(2).tolist()
    [[-0.69, -0.69, -800.69]]
    """
    return normalised(x, axis, True, n_threads)


def exp_nonpositive(x):
    """The kernels' exp, so that tests can measure it."""
    return elementwise(FR_EXP, x, None, None)


def log1p_nonnegative(x):
    """The kernels' log1p, so that tests can measure it."""
    return elementwise(FR_LOG1P, x, None, None)


cdef c_bool elementwise_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef const Task *t = <Task *>context
    cdef int64_t start = chunk * t.chunk_items, at = start * t.kernels.real_size
    t.kernels.apply[<int>t.function](t.x + at, t.out + at, min(t.chunk_items, t.n_items - start))
    return True


cdef c_bool long_rows_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef const Task *t = <Task *>context
    cdef int64_t row, at
    for row in range(chunk * t.chunk_items, min((chunk + 1) * t.chunk_items, t.n_items)):
        at = row * t.n_classes * t.kernels.real_size
        t.kernels.softmax_along(t.x + at, t.out + at, t.n_classes, t.log)
    return True


cdef c_bool blocks_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    """Bring a block into scratch with one line per class, normalise it, and write it back."""
    cdef const Task *t = <Task *>context
    cdef const fr_kernels *kernels = t.kernels
    cdef fr_lines block = lines_in(t.scratch + slot // FR_SLOTS_PER_THREAD * t.thread_size, t.block)
    cdef int64_t start = chunk * t.chunk_items, end = min(start + t.chunk_items, t.n_items)
    cdef fr_lines rows
    cdef int64_t n, at, inner, size = kernels.real_size
    cdef fr_strided lines = fr_strided(NULL, 0, size, kernels.type, False)
    while start < end:
        n = min(t.block_items, end - start)
        if t.n_inner == 1:
            at = start * t.n_classes * size
            rows = fr_lines(<void *>(t.x + at), t.n_classes)
            kernels.transpose(rows, n, t.n_classes, block, NULL)
            kernels.softmax_across(block, t.n_classes, n, t.log)
            kernels.transpose(block, t.n_classes, n, fr_lines(t.out + at, t.n_classes), NULL)
        else:
            inner = start % t.n_inner
            n = min(n, t.n_inner - inner)
            at = ((start - inner) * t.n_classes + inner) * size
            lines.data, lines.line_step = t.x + at, t.n_inner * size
            kernels.convert(&lines, t.n_classes, n, block)
            kernels.softmax_across(block, t.n_classes, n, t.log)
            lines.data, lines.line_step = <char *>block.data, block.stride * size
            kernels.convert(&lines, t.n_classes, n, fr_lines(t.out + at, t.n_inner))
        start += n
    return True


cdef int run_task(Task *t, fr_job *job, cnp.ndarray x, cnp.ndarray out, n_threads) except -1:
    t.x, t.out = cnp.PyArray_BYTES(x), cnp.PyArray_BYTES(out)
    t.n_items = cnp.PyArray_SIZE(x) // t.n_classes
    job.nanoseconds = (
        <double>cnp.PyArray_SIZE(x) / t.kernels.lanes * FR_EXP_LOG_COST / VECTOR_OPERATIONS_RATE
    )
    t.chunk_items = rows_per_chunk(
        max(t.n_items, 1), job.nanoseconds, 0, 1 if job.map == long_rows_chunk else t.kernels.lanes
    )
    job.context, job.n_chunks = t, divide_up(t.n_items, t.chunk_items)
    job.merge = NULL
    cdef int threads = count_threads(job, n_threads)
    if t.thread_size == 0:
        return run(job, threads)
    scratch = np.zeros(threads * t.thread_size + 64, np.uint8)
    t.scratch = cnp.PyArray_BYTES(<cnp.ndarray>scratch)
    t.scratch += -<int64_t>t.scratch & 63
    return run(job, threads)


cdef cnp.ndarray as_reals(object x, Task *t):
    """Return x as contiguous reals in either order, and choose the kernels for them."""
    cdef cnp.ndarray array = as_array(x, "x")
    cdef bint is_float32 = cnp.PyArray_ISFLOAT(array) and cnp.PyArray_ITEMSIZE(array) <= 4
    t.kernels = kernels_for(FR_FLOAT32 if is_float32 else FR_FLOAT64)
    t.n_classes, t.thread_size = 1, 0
    if type_of(array) == t.kernels.type and (
        cnp.PyArray_ISCARRAY_RO(array) or cnp.PyArray_ISFARRAY_RO(array)
    ):
        return array
    return array.astype(np.float32 if is_float32 else np.float64, order="A")


cdef inline cnp.ndarray empty_like(cnp.ndarray x):
    return cnp.PyArray_EMPTY(x.ndim, x.shape, cnp.PyArray_TYPE(x), cnp.PyArray_ISFORTRAN(x))


cdef inline object unwrapped(cnp.ndarray result):
    return result if result.ndim else result[()]


cdef bint can_write_directly(cnp.ndarray out, cnp.ndarray x) except -1:
    cdef int64_t distance = cnp.PyArray_BYTES(out) - cnp.PyArray_BYTES(x)
    return (
        cnp.PyArray_TYPE(out) == cnp.PyArray_TYPE(x)
        and cnp.PyArray_SAMESHAPE(out, x)
        and (cnp.PyArray_ISFARRAY(out) if cnp.PyArray_ISFORTRAN(x) else cnp.PyArray_ISCARRAY(out))
        and (distance == 0 or llabs(distance) >= cnp.PyArray_NBYTES(x))
    )


cdef object elementwise(fr_function function, object values, object out, object n_threads):
    cdef Task task
    cdef fr_job job
    cdef cnp.ndarray x = as_reals(values, &task)
    if out is not None and not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
    cdef bint is_direct = out is not None and can_write_directly(out, x)
    cdef cnp.ndarray result = out if is_direct else empty_like(x)
    task.function, job.map = function, elementwise_chunk
    run_task(&task, &job, x, result, n_threads)
    if out is None:
        return unwrapped(result)
    if result is not out:
        try:
            np.copyto(out, result)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"out cannot take the result: {error}") from None
    return out


cdef object normalised(object values, object axis, bint log, object n_threads):
    cdef Task task
    cdef fr_job job
    cdef cnp.ndarray x = as_reals(values, &task), result
    cdef int ndim = x.ndim, first = 0, last = ndim - 1, a
    if type(axis) is int and -ndim <= axis < ndim:
        first = last = axis % ndim
    elif axis is not None:
        axes = sorted(normalize_axis_tuple(axis, ndim))
        first, last = (axes[0], axes[-1]) if axes else (0, -1)
        if last - first >= len(axes):  # not neighbours
            return normalised_last(x, axes, log, n_threads)

    if cnp.PyArray_SIZE(x) == 0:
        return empty_like(x)
    task.log, task.n_inner = log, 1
    for a in range(ndim):
        if first <= a <= last:
            task.n_classes *= x.shape[a]
        elif a < first if cnp.PyArray_ISFORTRAN(x) else a > last:
            task.n_inner *= x.shape[a]

    cdef int64_t lanes = task.kernels.lanes, n_items = cnp.PyArray_SIZE(x) // task.n_classes
    cdef bint is_long = task.n_classes >= LONG_ROW_VECTORS * lanes
    if is_long and 1 < task.n_inner < lanes:  # most lanes would idle
        return normalised_last(x, range(first, last + 1), log, n_threads)
    if task.n_inner == 1 and (is_long or n_items < lanes // 2):
        job.map = long_rows_chunk
    else:
        job.map = blocks_chunk
        task.block_items = lanes * clamp(
            BLOCK_BYTES // (task.n_classes * task.kernels.real_size * lanes),
            1 if task.n_inner == 1 or task.n_classes > BLOCK_BYTES else 4,
            divide_up(n_items, lanes),
        )
        task.block = reserve_lines(
            task.kernels, &task.thread_size, task.n_classes, task.block_items
        )
    result = empty_like(x)
    run_task(&task, &job, x, result, n_threads)
    return unwrapped(result)


cdef object normalised_last(cnp.ndarray x, object axes, bint log, object n_threads):
    """By way of a copy in which `axes` come last."""
    last = tuple(range(x.ndim - len(axes), x.ndim))
    moved = np.ascontiguousarray(np.moveaxis(x, axes, last))
    return np.moveaxis(normalised(moved, last, log, n_threads), last, axes)
