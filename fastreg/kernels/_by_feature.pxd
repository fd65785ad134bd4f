"""Transposes coef to a line for each feature, as sparse products with several outputs want it, and
their gradient back. With wide X that is half of a pass, so it goes in slabs and on threads."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ._feed cimport divide_up, round_up
from ._native cimport c_bool, fr_job, fr_kernels, fr_lines
from ._runtime cimport run_to_the_end


cdef enum:
    SLAB_CELLS = 4096  # which stay in L1 between two loops
    SLAB_UNIT = 16  # features
    TRANSPOSED_CHUNK_CELLS = 1 << 15
    MOST_TRANSPOSED_CHUNKS = 64


cdef struct Transposition:
    const fr_kernels *kernels
    int64_t n_outputs
    fr_lines by_output, by_feature  # the first has no gaps
    const double *sums  # laid out as `by_feature`; NULL on the way there
    double factor
    int64_t chunk_features
    bint is_finite[MOST_TRANSPOSED_CHUNKS]


cdef inline c_bool transpose_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Transposition *t = <Transposition *>context
    cdef int64_t n, size = t.kernels.real_size, stride = t.by_feature.stride
    cdef int64_t at = chunk * t.chunk_features, end = min(at + t.chunk_features, t.by_output.stride)
    cdef fr_lines by_output = t.by_output, slab = t.by_feature
    slab.data = <char *>slab.data + at * stride * size
    t.is_finite[chunk] = True
    while at < end:
        n = min(round_up(divide_up(SLAB_CELLS, stride), SLAB_UNIT), end - at)
        by_output.data = <char *>t.by_output.data + at * size
        if t.sums:
            t.is_finite[chunk] &= t.kernels.scale(
                t.sums + at * stride, t.factor, slab.data, n * stride
            )
            t.kernels.transpose(slab, n, t.n_outputs, by_output, NULL)
        else:  # the padding is multiplied too, and stale subnormals there would be slow
            memset(slab.data, 0, n * stride * size)
            t.kernels.transpose(by_output, t.n_outputs, n, slab, NULL)
            slab.data = <char *>slab.data + n * stride * size
        at += n
    return True


cdef inline bint transpose_model(
    const fr_kernels *kernels, int64_t n_outputs, fr_lines by_output, fr_lines by_feature,
    const double *sums, double factor, int n_threads,
) noexcept nogil:
    """Fill `by_feature`; or with `sums`, fill `by_output` with that multiple of them, using
    `by_feature` for room. Return whether they are finite."""
    cdef Transposition t
    cdef fr_job job
    cdef int64_t chunk, n_features = by_output.stride, n_cells = n_features * by_feature.stride
    cdef int64_t wanted = 1 + min(n_cells // TRANSPOSED_CHUNK_CELLS, MOST_TRANSPOSED_CHUNKS - 1)
    cdef bint is_finite = True
    t.kernels, t.n_outputs, t.sums, t.factor = kernels, n_outputs, sums, factor
    t.by_output, t.by_feature = by_output, by_feature
    t.chunk_features = round_up(n_features // wanted + 1, SLAB_UNIT)
    job.context, job.n_chunks = &t, divide_up(n_features, t.chunk_features)
    job.map, job.merge, job.nanoseconds = transpose_chunk, NULL, n_cells / 2.0
    run_to_the_end(&job, max(min(n_threads, job.n_chunks), 1))
    for chunk in range(job.n_chunks):
        is_finite &= t.is_finite[chunk]
    return is_finite
