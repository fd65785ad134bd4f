"""Cuts a pass into chunks for threads and blocks for caches, and picks each product's layout.

A plan never depends on the number of threads, which is why the result's bits do not.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t

from ._feed cimport divide_up, round_up
from ._native cimport (
    FR_CACHE_LINE,
    FR_CHAIN,
    FR_COL_MAJOR,
    FR_PACE_UNIT,
    FR_REDUCE_COST,
    FR_ROW_MAJOR,
    FR_SPARSE,
    FR_TRANSPOSE_COST,
    fr_layout,
)
from ._problem cimport Problem


cdef enum:
    # A block of rows is read twice from L1. Columns need longer runs, and make do with L2.
    ROW_BLOCK_BYTES = 16 * 1024
    COLUMN_BLOCK_BYTES = 256 * 1024
    # With several outputs, long blocks spread the cost of reading coef and the gradient.
    OUTPUTS_BLOCK_BYTES = 512 * 1024
    SPARSE_BLOCK_VALUES = 2048
    # X smaller than this is likely in a cache already, and prefetching it only costs.
    READ_AHEAD_BYTES = 4 * 1024 * 1024

    # A rough machine, in its units per nanosecond.
    VECTOR_OPERATIONS_RATE = 6
    MEMORY_BYTES_RATE = 80
    CHUNK_OVERHEAD_NANOSECONDS = 700
    # Ctrl-C is noticed between chunks.
    LONGEST_CHUNK_NANOSECONDS = 30 * 1000 * 1000


cdef struct Plan:
    fr_layout forward, backward
    bint copies  # X goes through scratch, although it could be read in place
    int64_t block_rows, chunk_rows, n_chunks
    int64_t fold_blocks  # blocks between two folds of the recent sums
    int64_t pace  # of the read-ahead
    double nanoseconds


cdef inline int64_t clamp(int64_t n, int64_t low, int64_t high) noexcept nogil:
    return max(low, min(n, high))


cdef inline int64_t rows_per_chunk(
    int64_t n_rows, double nanoseconds, double merge_nanoseconds, int64_t unit
) noexcept nogil:
    """More chunks keep more threads busy to the end, but each has to be started and merged."""
    cdef double most = sqrt(nanoseconds / (2 * (CHUNK_OVERHEAD_NANOSECONDS + merge_nanoseconds)))
    cdef int64_t n_chunks = 1
    while 2 * n_chunks <= most or nanoseconds > n_chunks * <double>LONGEST_CHUNK_NANOSECONDS:
        n_chunks *= 2
    return round_up(n_rows if n_chunks == 1 else divide_up(n_rows, n_chunks), unit)


cdef inline int64_t dense_block_rows(const Problem *p, fr_layout forward, fr_layout backward
) noexcept nogil:
    cdef int64_t lanes = p.kernels.lanes, longest = FR_CHAIN * lanes
    cdef int64_t row_bytes = (p.n_features + p.n_outputs) * p.kernels.real_size, rows
    if p.n_outputs > 1:
        if backward == FR_ROW_MAJOR:
            longest = min(longest, 128)
        rows = clamp(OUTPUTS_BLOCK_BYTES // row_bytes, 4 * lanes, longest)
        return rows & -(4 * lanes)
    if p.X.layout == FR_COL_MAJOR:
        rows = clamp(COLUMN_BLOCK_BYTES // row_bytes, 8 * lanes, longest)
    else:
        rows = clamp(ROW_BLOCK_BYTES // row_bytes, 8, longest)
    return rows & -(8 * lanes) if rows > 8 * lanes else rows & -lanes if rows > lanes else rows


cdef inline double choose_layouts(Plan *plan, const Problem *p, bint has_backward) noexcept nogil:
    """Take the cheapest layouts, and return their cost in vector operations per sample."""
    cdef double lanes = p.kernels.lanes, vectors = p.n_features / lanes, cost, best = 0
    cdef double whole_vectors = round_up(p.n_features, p.kernels.lanes) / lanes
    cdef double forward_cost[2]
    cdef double backward_cost[2]
    cdef int64_t column_rows = min(p.n_samples, dense_block_rows(p, FR_COL_MAJOR, FR_COL_MAJOR))
    cdef int forward, backward, trial
    cdef int own = p.X.layout
    cdef double filled = <double>column_rows / round_up(column_rows, p.kernels.lanes)

    forward_cost[<int>FR_COL_MAJOR] = vectors / filled
    forward_cost[<int>FR_ROW_MAJOR] = whole_vectors + FR_REDUCE_COST
    backward_cost[<int>FR_COL_MAJOR] = vectors * (1 / filled + FR_REDUCE_COST * lanes / column_rows)
    backward_cost[<int>FR_ROW_MAJOR] = max(whole_vectors, 2) * 1.05
    for trial in range(4):
        forward, backward = own ^ (trial & 1), own ^ (trial >> 1)
        cost = p.n_outputs * (forward_cost[forward] + has_backward * backward_cost[backward])
        if trial > 0:
            cost += FR_TRANSPOSE_COST * vectors
        if trial == 0 or cost < best:
            best, plan.forward, plan.backward = cost, <fr_layout>forward, <fr_layout>backward
    return best


cdef inline void make_plan(Plan *plan, const Problem *p, int loss_cost, bint has_backward
) noexcept nogil:
    cdef int64_t lanes = p.kernels.lanes, n_parameters = p.n_features * p.n_outputs, chains = 1
    cdef double row_cost = <double>loss_cost * p.n_outputs / lanes, row_bytes, row_values
    plan.copies = False
    plan.pace = 0
    if p.sparse:
        row_values = <double>p.n_stored / p.n_samples
        row_bytes = row_values * (p.X.item_size + 4)
        row_cost += (1 + has_backward) * (row_values + 4) * (2 + p.n_outputs / 4.0)
        plan.forward = plan.backward = FR_SPARSE
        plan.block_rows = round_up(
            clamp(<int64_t>(SPARSE_BLOCK_VALUES / (row_values + 1)), 1, 16 * lanes), lanes
        )
    else:
        row_bytes = p.n_features * p.X.item_size
        row_cost += choose_layouts(plan, p, has_backward)
        plan.block_rows = dense_block_rows(p, plan.forward, plan.backward)
        if plan.backward == FR_ROW_MAJOR:
            chains = divide_up(plan.block_rows, FR_CHAIN)
        if row_bytes * p.n_samples > READ_AHEAD_BYTES:
            plan.pace = 1 + <int64_t>(1.25 * FR_PACE_UNIT * row_bytes / FR_CACHE_LINE / row_cost)

    plan.fold_blocks = max(1, (16 if p.kernels.real_size == 4 else 256) // chains)
    if p.sparse:
        plan.fold_blocks = clamp(256 // plan.block_rows, 1, plan.fold_blocks)
    plan.nanoseconds = p.n_samples * (
        row_cost / VECTOR_OPERATIONS_RATE + row_bytes / MEMORY_BYTES_RATE
    )
    plan.chunk_rows = rows_per_chunk(
        p.n_samples, plan.nanoseconds, 0.4 * n_parameters * has_backward, lanes
    )
    plan.n_chunks = divide_up(p.n_samples, plan.chunk_rows)
    plan.block_rows = min(plan.block_rows, plan.chunk_rows)
