"""Aims the prefetching at the next block; src_c/read_ahead.h carries it out."""

from libc.stdint cimport int64_t, uintptr_t

from ._feed cimport Feed, lines_and_length
from ._native cimport FR_CACHE_LINE, FR_COL_MAJOR, FR_PACE_UNIT, fr_ahead, prefetch
from ._plan cimport FOLLOWED_COLUMNS, Plan, has_short_runs, streams_like_one
from ._problem cimport Problem


cdef enum:
    # The CPU finds a longer run by itself.
    SHORT_RUN_BYTES = 2048
    # Where columns are many and their runs short, a product asks for its next tile's.
    COLUMNS_AHEAD = 8
    # The same for several outputs, whose tiles are this many columns, and vectors of rows.
    TILE_WIDTH = 4
    # A larger block would push the one in use out of the last cache, so it is not asked for.
    LARGEST_BLOCK_AHEAD = 3 * 1024 * 1024


cdef inline void aim_cursor(
    fr_ahead *ahead, const Feed *feed, int64_t start, int64_t n_rows, double work
) noexcept nogil:
    """Have some rows prefetched over the next `work` vector operations."""
    cdef int64_t n_runs, run_bytes
    n_runs, run_bytes = lines_and_length(feed, n_rows)
    run_bytes *= feed.source.element_step
    if feed.columns != NULL:
        ahead.column, ahead.last_column = feed.columns, feed.columns + n_runs - 1
        ahead.start, ahead.n_rows = start, n_rows
    elif n_runs == 1 or feed.source.line_step == run_bytes:
        n_runs, run_bytes = 1, n_runs * run_bytes
    # The first cache line of a column is mostly the last of the block before.
    ahead.run = <uintptr_t>feed.source.data + start * feed.row_step + FR_CACHE_LINE - 1
    ahead.at, ahead.run_bytes = 0, run_bytes
    ahead.run_step = feed.source.line_step if n_runs > 1 else run_bytes
    ahead.end = ahead.run + n_runs * ahead.run_step
    if feed.columns != NULL:  # their sizes may differ, and the last one ends the cursor
        ahead.end, run_bytes = <uintptr_t>-1, n_rows * feed.item_size
    ahead.pace = <int64_t>(max(n_runs * run_bytes, 0) * (FR_PACE_UNIT / work))


cdef inline void prefetch_column(const Feed *feed, int64_t start, int64_t n_rows) noexcept nogil:
    """Labels and weights come in runs too short for the CPU to foresee."""
    cdef int64_t line
    if feed.source.data != NULL and feed.layout == FR_COL_MAJOR:
        for line in range(min(n_rows * feed.row_step, SHORT_RUN_BYTES) // FR_CACHE_LINE + 1):
            prefetch(feed.source.data + start * feed.row_step + line * FR_CACHE_LINE)


cdef inline void look_ahead(
    fr_ahead *ahead, const Problem *p, const Plan *plan, int64_t start, int64_t n_rows
) noexcept nogil:
    cdef bint reads_X = p.X.in_place and not p.X.has_copy
    cdef int64_t column_step = p.X.source.line_step
    cdef int64_t row_bytes = p.n_features * p.X.item_size
    reads_X &= plan.forward == plan.backward == p.X.layout
    if reads_X and p.X.layout == FR_COL_MAJOR and p.n_outputs > 1:
        if p.n_features > FOLLOWED_COLUMNS:  # to the end of a vector, which may straddle two lines
            ahead.forward_bytes = (TILE_WIDTH + 1) * p.kernels.lanes * p.kernels.real_size - 1
            ahead.backward_bytes = TILE_WIDTH * column_step
    if reads_X and streams_like_one(p):
        ahead.backward_bytes = plan.block_rows * p.X.row_step
        if p.X.layout != FR_COL_MAJOR:
            ahead.forward_bytes = ahead.backward_bytes
        elif p.n_outputs == 1:
            ahead.forward_bytes = COLUMNS_AHEAD * column_step * has_short_runs(p)
        if p.X.layout == FR_COL_MAJOR and plan.block_rows * row_bytes > LARGEST_BLOCK_AHEAD:
            ahead.backward_bytes = COLUMNS_AHEAD * column_step
    else:
        # The tiles of a Gram matrix lose more by it than memory gains.
        ahead.is_steady = not plan.has_grams and p.X.columns == NULL
        aim_cursor(ahead, &p.X, start, n_rows, plan.block_rows * plan.ahead_cost)
    prefetch_column(&p.y, start, n_rows)
    prefetch_column(&p.weight, start, n_rows)
    prefetch_column(&p.offset, start, n_rows)
