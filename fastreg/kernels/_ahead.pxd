"""Aims the prefetching at the next block; src_c/read_ahead.h carries it out."""

from libc.stdint cimport int64_t, uintptr_t

from ._feed cimport Feed, divide_up, lines_and_length
from ._native cimport (
    FR_BURST_LINES,
    FR_CACHE_LINE,
    FR_COL_MAJOR,
    FR_PACE_UNIT,
    fr_ahead,
    prefetch,
)
from ._plan cimport Plan, has_short_runs
from ._problem cimport Problem


cdef enum:
    # The CPU finds a longer run by itself.
    SHORT_RUN_BYTES = 2048
    # Where columns are many and their runs short, a product asks for its next tile's.
    COLUMNS_AHEAD = 8
    # A larger block would push the one in use out of the last cache, so it is not asked for.
    LARGEST_BLOCK_AHEAD = 3 * 1024 * 1024


cdef inline void aim_cursor(
    fr_ahead *ahead, const Feed *feed, int64_t start, int64_t n_rows, double work
) noexcept nogil:
    """Have some rows prefetched over the next `work` vector operations."""
    cdef int64_t n_runs, run_bytes
    n_runs, run_bytes = lines_and_length(feed, n_rows)
    run_bytes *= feed.source.element_step
    if run_bytes <= 0 or n_runs == 0:
        ahead.pace = 0
        return
    if n_runs == 1 or feed.source.line_step == run_bytes:
        ahead.width, ahead.spread = FR_BURST_LINES, FR_CACHE_LINE
        ahead.advance = FR_BURST_LINES * FR_CACHE_LINE
        ahead.sweep_bursts, ahead.sweeps_left = divide_up(n_runs * run_bytes, ahead.advance), 1
    else:  # memory serves several runs side by side faster than one after another
        ahead.sweeps_left = divide_up(n_runs, FR_BURST_LINES)
        ahead.width, ahead.spread = divide_up(n_runs, ahead.sweeps_left), feed.source.line_step
        ahead.advance = FR_CACHE_LINE
        ahead.sweep_bursts = divide_up(run_bytes, FR_CACHE_LINE)
    # The first cache line of a column is mostly the last of the block before.
    ahead.next = <uintptr_t>feed.source.data + start * feed.row_step + FR_CACHE_LINE - 1
    ahead.jump = ahead.width * ahead.spread - ahead.sweep_bursts * ahead.advance
    ahead.bursts_left = ahead.sweep_bursts
    ahead.pace = <int64_t>(ahead.sweep_bursts * ahead.sweeps_left * (FR_PACE_UNIT / work))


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
    if p.n_outputs == 1 and reads_X and plan.forward == plan.backward == p.X.layout:
        ahead.forward_bytes = ahead.backward_bytes = plan.block_rows * p.X.row_step
        if p.X.layout == FR_COL_MAJOR:
            ahead.forward_bytes = COLUMNS_AHEAD * p.X.source.line_step * has_short_runs(p)
            if plan.block_rows * p.n_features * p.X.item_size > LARGEST_BLOCK_AHEAD:
                ahead.backward_bytes = ahead.forward_bytes
    elif p.X.columns == NULL:
        aim_cursor(ahead, &p.X, start, n_rows, plan.block_rows * plan.ahead_cost)
    prefetch_column(&p.y, start, n_rows)
    prefetch_column(&p.weight, start, n_rows)
    prefetch_column(&p.offset, start, n_rows)
