"""Arithmetic on a solver's vectors, fused and on the pool's threads.

With millions of parameters, a step spends more on these than on its pass over X. The chunks do not
depend on the number of threads, so neither do the bits.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t

from fastreg.kernels._feed cimport divide_up
from fastreg.kernels._native cimport FR_FLOAT64, c_bool, fr_job, fr_kernels
from fastreg.kernels._runtime cimport count_threads, kernels_for, run

from ._arrays cimport doubles

cnp.import_array()

cdef enum:
    PIECE = 512  # of each vector, which stays in L1 between two loops
    CHUNK = 32 * PIECE
    MOST_CHUNKS = 256

cdef double NANOSECONDS = 0.6  # for each element


cdef struct Work:
    const fr_kernels *kernels
    int64_t length, chunk_length, n_lines
    double factor
    const double *factors
    const double *x
    const double *y
    const double *partner
    double *out
    double products[MOST_CHUNKS]


cdef const double *data(cnp.ndarray vector, int64_t size) except? NULL:
    return NULL if vector is None else doubles(vector, size)


cdef double run_chunks(
    Work *w, c_bool (*of_chunk)(void *, int64_t, int) noexcept nogil, object n_threads
) except? -1:
    """Return the sum of the chunks' products."""
    cdef int64_t chunk, size = w.length * w.n_lines
    cdef int64_t wanted = max(min(size // CHUNK, <int64_t>MOST_CHUNKS), 1)
    cdef double total = 0
    cdef fr_job job
    w.kernels = kernels_for(FR_FLOAT64)
    w.chunk_length = PIECE * max(divide_up(w.length, wanted * PIECE), 1)
    job.context, job.n_chunks = w, divide_up(w.length, w.chunk_length)
    job.map, job.merge, job.nanoseconds = of_chunk, NULL, NANOSECONDS * size
    if job.n_chunks > 1:
        run(&job, count_threads(&job, n_threads))
    else:
        of_chunk(w, 0, 0)
    for chunk in range(job.n_chunks):
        total += w.products[chunk]
    return total


cdef c_bool multiply_add_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Work *w = <Work *>context
    cdef int64_t i, n, at = chunk * w.chunk_length, end = min(at + w.chunk_length, w.length)
    cdef const double *term = <const double *>w.out if w.out else w.x
    cdef double product = 0
    while at < end:
        n = min(<int64_t>PIECE, end - at)
        if w.factors:
            for i in range(at, at + n):
                w.out[i] = w.factors[i] * w.x[i]
        elif w.out:
            w.kernels.scale(w.x + at, w.factor, w.out + at, n)
        if w.partner:
            product += w.kernels.dot(term + at, w.partner + at, n)
        if w.y:
            w.kernels.add_scaled(1, w.y + at, w.out + at, n)
        at += n
    w.products[chunk] = product
    return True


def multiply_add(factor, cnp.ndarray x, cnp.ndarray y, cnp.ndarray partner, n_threads):
    """Return factor * x + y, and (factor * x) @ partner.

    `factor` is a number or a vector, and a `y` or `partner` of None counts as 0.
    """
    cdef Work w
    cdef cnp.ndarray out = cnp.PyArray_SimpleNew(1, x.shape, cnp.NPY_DOUBLE)
    w.length, w.n_lines, w.out = x.shape[0], 1, <double *>out.data
    w.x, w.y, w.partner = data(x, w.length), data(y, w.length), data(partner, w.length)
    if cnp.PyArray_Check(factor):
        w.factors = data(factor, w.length)
    else:
        w.factor, w.factors = factor, NULL
    return out, run_chunks(&w, multiply_add_chunk, n_threads)


def dot(cnp.ndarray x, cnp.ndarray y, n_threads):
    cdef Work w
    w.length, w.n_lines, w.out, w.factors, w.y = x.shape[0], 1, NULL, NULL, NULL
    w.x, w.partner = data(x, w.length), data(y, w.length)
    return run_chunks(&w, multiply_add_chunk, n_threads)


cdef c_bool centre_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Work *w = <Work *>context
    cdef int64_t i, k, n, line, at = chunk * w.chunk_length
    cdef int64_t end = min(at + w.chunk_length, w.length)
    cdef double totals[PIECE]
    while at < end:
        n = min(<int64_t>PIECE, end - at)
        for i in range(n):
            totals[i] = 0
        for k in range(w.n_lines):
            line = k * w.length + at
            for i in range(line, line + n):
                w.out[i] = w.factors[i] * w.x[i] if w.factors else w.x[i]
            w.kernels.add_scaled(1, w.out + line, totals, n)
        for i in range(n):
            totals[i] *= w.y[at + i]
        for k in range(w.n_lines):
            w.kernels.add_scaled(-1, totals, w.out + k * w.length + at, n)
        at += n
    w.products[chunk] = 0
    return True


def centred_columns(cnp.ndarray factors, cnp.ndarray x, cnp.ndarray shares, n_threads):
    """Take factors * x as lines as long as `shares`, and from each column that share of its sum.

    `factors` of None count as 1.
    """
    cdef Work w
    cdef int64_t size = x.shape[0]
    cdef cnp.ndarray out = cnp.PyArray_SimpleNew(1, x.shape, cnp.NPY_DOUBLE)
    w.length, w.n_lines, w.out = shares.shape[0], size // shares.shape[0], <double *>out.data
    w.x, w.factors, w.y = data(x, w.n_lines * w.length), data(factors, size), data(shares, w.length)
    run_chunks(&w, centre_chunk, n_threads)
    return out
