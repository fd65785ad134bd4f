"""Cuts a pass into chunks for threads and blocks for caches, and picks each product's layout.

A plan never depends on the number of threads, which is why the result's bits do not.
"""

from libc.stdint cimport int64_t

from ._feed cimport divide_up, round_up
from ._native cimport (
    FR_CHAIN,
    FR_COL_MAJOR,
    FR_REDUCE_COST,
    FR_ROW_MAJOR,
    FR_SPARSE,
    FR_SPARSE_BY_FEATURE,
    FR_TRANSPOSE_COST,
    fr_layout,
    fr_strided,
)
from ._problem cimport Problem, gradient_lines


cdef enum:
    # What a block may take of a cache, leaving room for the next one to arrive.
    L1_BYTES = 16 * 1024
    L2_BYTES = 512 * 1024
    L3_BYTES = 24 * 1024 * 1024
    LARGEST_BLOCK_BYTES = 32 * 1024 * 1024
    SPARSE_BLOCK_VALUES = 2048
    # The CPU's own prefetcher follows the first number of columns. Beyond the second, a block has
    # short runs of each.
    FOLLOWED_COLUMNS = 32
    MANY_COLUMNS = 128
    FEW_OUTPUTS = 32  # with more, a block's scores need the cache more than its runs need length
    # X smaller than this is likely in a cache already, and prefetching it only costs.
    READ_AHEAD_BYTES = 4 * 1024 * 1024

    # Loops and prefetches around each row that is read as one, in vector operations.
    ROW_COST = 8

    # A rough machine, in its units per nanosecond.
    VECTOR_OPERATIONS_RATE = 6
    MEMORY_BYTES_RATE = 80
    CHUNK_OVERHEAD_NANOSECONDS = 700
    # Ctrl-C is noticed between chunks.
    LONGEST_CHUNK_NANOSECONDS = 30 * 1000 * 1000


cdef struct Plan:
    fr_layout forward, backward
    bint copies_X  # although it could be read in place
    bint has_grams
    bint is_narrow  # X is read in place, although it does not hold reals
    bint aligns_coef  # by a copy: a vector that straddles cache lines takes two loads
    int64_t block_rows, chunk_rows, n_chunks
    int64_t fold_blocks  # blocks between two folds of the recent sums
    double ahead_cost  # vector operations per sample to spread the read-ahead over; 0 for none
    double nanoseconds


cdef inline int64_t clamp(int64_t n, int64_t low, int64_t high) noexcept nogil:
    return max(low, min(n, high))


cdef inline int64_t rows_per_chunk(
    int64_t n_rows, double nanoseconds, double merge_nanoseconds, int64_t unit
) noexcept nogil:
    """More chunks keep more threads busy to the end, but each has to be started and merged."""
    cdef double overhead = CHUNK_OVERHEAD_NANOSECONDS + merge_nanoseconds
    cdef int64_t n_chunks = 1
    while nanoseconds > n_chunks * min(8 * n_chunks * overhead, <double>LONGEST_CHUNK_NANOSECONDS):
        n_chunks *= 2
    return round_up(n_rows if n_chunks == 1 else divide_up(n_rows, n_chunks), unit)


cdef inline int64_t dense_bytes(const Problem *p) noexcept nogil:
    return p.n_samples * p.n_features * p.X.item_size


cdef inline bint columns_alias(const Problem *p) noexcept nogil:
    """Whether the columns lie at a stride that puts them all in the same few cache sets."""
    cdef bint is_one_block = p.X.layout == FR_COL_MAJOR and p.X.columns == NULL
    return is_one_block and p.n_samples * p.X.item_size % 2048 == 0


cdef inline bint has_short_runs(const Problem *p) noexcept nogil:
    return p.X.layout == FR_COL_MAJOR and p.n_features > MANY_COLUMNS


cdef inline bint streams_like_one(const Problem *p) noexcept nogil:
    """One output, or a Hessian product with one line of gradient: memory sets the pace."""
    cdef bint has_few_columns = p.X.layout == FR_COL_MAJOR and p.n_features <= FOLLOWED_COLUMNS
    return p.n_outputs == 1 or gradient_lines(p) == 1 and not has_few_columns


cdef inline bint is_narrow(const Problem *p) noexcept nogil:
    cdef const fr_strided *X = &p.X.source
    if p.X.in_place or p.n_outputs > 1 or p.centre != NULL or p.X.columns != NULL or X.swapped:
        return False
    cdef bint is_regular = X.element_step == p.X.item_size and X.line_step % p.X.item_size == 0
    return is_regular and not p.X.has_copy and p.kernels.reads(X.type)


cdef inline int64_t dense_block_rows(
    const Problem *p, fr_layout forward, fr_layout backward, bint has_backward
) noexcept nogil:
    cdef int64_t lanes = p.kernels.lanes, tile = 4 * lanes
    cdef int64_t n_outputs = 1 if streams_like_one(p) else p.n_outputs
    cdef int64_t size = p.kernels.real_size
    cdef bint widens_in_tiles = forward == backward == p.X.layout and is_narrow(p)
    cdef int64_t X_size = p.X.item_size if widens_in_tiles else size
    cdef int64_t row_bytes = p.n_features * X_size + n_outputs * size
    cdef int64_t rows = L1_BYTES // row_bytes, fewest, most = 2 * FR_CHAIN * lanes
    cdef bint streams_columns = p.X.layout == FR_COL_MAJOR and dense_bytes(p) > 2 * L2_BYTES
    cdef bint is_gathered_from_afar = p.X.columns != NULL and dense_bytes(p) > L3_BYTES

    # Too few rows, and the traffic of coef and the gradient outweighs that of X.
    if backward == FR_COL_MAJOR:
        fewest = clamp(n_outputs * lanes, 2 * tile, min(8 * tile, L2_BYTES // row_bytes))
    elif forward == FR_COL_MAJOR or n_outputs > 16:
        fewest = max(64, tile) * (2 if n_outputs * p.n_features * 8 > L2_BYTES else 1)
    else:
        fewest = 4 if 4 * row_bytes < L1_BYTES else 8
        if n_outputs > 1:
            fewest = 64 if 64 * row_bytes < L2_BYTES // 4 else 32
    if backward == FR_ROW_MAJOR:
        most = 8 * FR_CHAIN

    # Memory serves columns fast only in long runs, so their blocks make do with L2, or else L3.
    if streams_columns and (n_outputs > 1 or is_gathered_from_afar):
        rows = max(L2_BYTES // 4 // row_bytes, 4 * tile * (n_outputs <= FEW_OUTPUTS))
    elif streams_columns:
        rows = L2_BYTES // row_bytes
        if columns_alias(p) or not has_backward or rows < 4 * tile and dense_bytes(p) <= L3_BYTES:
            rows = most
        rows = max(rows, 4 * tile)
    rows = min(clamp(rows, fewest, most), max(LARGEST_BLOCK_BYTES // row_bytes, lanes))
    return rows & -(tile if rows > tile else lanes if rows > lanes else min(lanes, 4))


cdef inline double choose_layouts(Plan *plan, const Problem *p, bint has_backward) noexcept nogil:
    """Take the cheapest layouts, and return their cost in vector operations per sample."""
    cdef double lanes = p.kernels.lanes, vectors = p.n_features / lanes, cost, best = 0
    cdef double whole_vectors = round_up(p.n_features, p.kernels.lanes) / lanes
    cdef double outputs = 1 if streams_like_one(p) else p.n_outputs
    cdef double lines = has_backward * gradient_lines(p)
    cdef double forward_cost[2]
    cdef double backward_cost[2]
    cdef int64_t rows = min(p.n_samples, dense_block_rows(p, FR_COL_MAJOR, FR_COL_MAJOR, True))
    cdef int forward, backward, trial
    cdef int own = p.X.layout
    cdef double filled = <double>rows / round_up(rows, p.kernels.lanes)

    forward_cost[<int>FR_COL_MAJOR] = vectors / filled
    forward_cost[<int>FR_ROW_MAJOR] = whole_vectors + FR_REDUCE_COST + ROW_COST / outputs
    backward_cost[<int>FR_COL_MAJOR] = vectors * (1 / filled + FR_REDUCE_COST * lanes / rows)
    backward_cost[<int>FR_ROW_MAJOR] = max(whole_vectors, 2) * 1.05
    for trial in range(4):
        forward, backward = own ^ (trial & 1), own ^ (trial >> 1)
        cost = outputs * forward_cost[forward] + lines * backward_cost[backward]
        if trial > 0:
            cost += FR_TRANSPOSE_COST * vectors
        if trial == 0 or cost < best:
            best, plan.forward, plan.backward = cost, <fr_layout>forward, <fr_layout>backward
    return best


cdef inline void make_plan(
    Plan *plan, const Problem *p, int loss_cost, bint has_backward, int64_t n_grams
) noexcept nogil:
    """`n_grams` Gram matrices, if any, take the place of the backward product."""
    cdef int64_t lanes = p.kernels.lanes, chains = 1, unit
    cdef int64_t n_parameters = p.n_features * (n_grams * p.n_features or gradient_lines(p))
    cdef double row_cost = <double>loss_cost * p.n_outputs / lanes, row_bytes, row_values
    plan.copies_X = plan.is_narrow = plan.aligns_coef = False
    plan.ahead_cost, plan.has_grams = 0, n_grams > 0
    if p.sparse:
        row_values = <double>p.n_stored / p.n_samples / max(p.subsampling, 1)
        row_bytes = row_values * (p.X.item_size + 4)
        # Transposing coef pays unless the batch is tiny beside it.
        if p.n_outputs > max(p.n_stacked, 1) and (
            8 * p.n_stored * p.n_outputs > p.n_features * (p.n_outputs + 8)
        ):
            plan.forward = plan.backward = FR_SPARSE_BY_FEATURE
            row_cost += (1 + has_backward) * (row_values + 8) * (2 + p.n_outputs / 4.0)
        else:
            plan.forward = plan.backward = FR_SPARSE
            row_cost += (1 + has_backward) * (row_values + 4) * 2 * p.n_outputs
        row_cost += n_grams * row_values * (row_values + 8)
        plan.block_rows = clamp(<int64_t>(SPARSE_BLOCK_VALUES / (row_values + 1)), 4, 16 * lanes)
        if 2 * plan.block_rows > lanes:
            plan.block_rows = round_up(plan.block_rows, lanes)
    else:
        row_bytes = p.n_features * p.X.item_size
        if n_grams:
            plan.forward = plan.backward = FR_COL_MAJOR
            row_cost += (n_grams * (p.n_features / 2.0 + 6) + 5) * p.n_features / lanes
            plan.block_rows = FR_CHAIN * lanes
        else:
            row_cost += choose_layouts(plan, p, has_backward)
            plan.is_narrow = is_narrow(p) and plan.forward == plan.backward == p.X.layout
            plan.block_rows = dense_block_rows(p, plan.forward, plan.backward, has_backward)
        if plan.backward == FR_COL_MAJOR:
            chains = divide_up(plan.block_rows, FR_CHAIN * lanes)
        else:  # one output takes 8 rows at a time, and chains that short may be twice as many
            chains = divide_up(plan.block_rows, FR_CHAIN if gradient_lines(p) > 1 else 16)
        # From L3, prefetching helps only if it lands in L1, hides behind several outputs, or
        # starts a column's run.
        if dense_bytes(p) > L3_BYTES or dense_bytes(p) > READ_AHEAD_BYTES and (
            p.n_outputs > 1 or plan.block_rows * row_bytes < 2 * L1_BYTES or has_short_runs(p)
        ):
            plan.ahead_cost = row_cost
        plan.copies_X = p.n_outputs > 12 and p.n_features > 12 and columns_alias(p)
        plan.aligns_coef = plan.forward == FR_ROW_MAJOR and p.n_outputs > 1 and p.n_samples >= 64

    plan.fold_blocks = max(1, (16 if p.kernels.real_size == 4 else 256) // chains)
    if p.sparse:
        plan.fold_blocks = clamp(256 // plan.block_rows, 1, plan.fold_blocks)
    plan.nanoseconds = p.n_samples * (
        row_cost / VECTOR_OPERATIONS_RATE + row_bytes / MEMORY_BYTES_RATE
    )
    chunk_nanoseconds = 0.4 * n_parameters * has_backward
    if not p.sparse and p.X.layout == FR_COL_MAJOR:  # each column's run has to get under way
        chunk_nanoseconds += 3 * p.n_features
    unit = 1 if p.sparse and plan.block_rows < lanes else lanes  # long rows are few
    plan.chunk_rows = rows_per_chunk(p.n_samples, plan.nanoseconds, chunk_nanoseconds, unit)
    plan.n_chunks = 1 if plan.chunk_rows >= p.n_samples else divide_up(p.n_samples, plan.chunk_rows)
    plan.block_rows = min(plan.block_rows, plan.chunk_rows)
