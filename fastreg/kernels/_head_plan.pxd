"""Cuts the pass of a network's last layer into panels of rows, blocks of classes and strips.

Threads own either rows, and each has a partial gradient of coef; or classes, and each has a
partial gradient of one panel of X. They take whichever is smaller. The plan depends neither on the
number of threads nor on which gradients are wanted, so the result's bits do not.
"""

from libc.stdint cimport int64_t

from ._feed cimport Feed, Room, divide_up, reserve, reserve_feed, reserve_lines, round_up
from ._native cimport (
    FR_CACHE_LINE,
    FR_CHAIN,
    FR_EXP_LOG_COST,
    FR_HEAD_SUMS,
    FR_REDUCE_COST,
    FR_ROW_MAJOR,
    FR_STRIP,
    FR_TRANSPOSE_COST,
    fr_kernels,
)
from ._plan cimport MEMORY_BYTES_RATE, VECTOR_OPERATIONS_RATE, clamp, rows_per_chunk


cdef enum:
    # A block's strip of coef, or of scores, stays in L1. Its classes come in whole tiles.
    BLOCK_CLASSES = 126
    TILE_CLASSES = 6
    # Fewer classes than this use a line of X or coef too seldom to pay for packing it.
    PACKED_CLASSES = 25

    # Threads own classes if each can have a block, and the classes outnumber the rows or coef is
    # too large to give each thread a gradient of its size.
    SHARED_CLASSES = 2 * BLOCK_CLASSES
    OWN_COEF_SIZE = 1024 * 1024
    OWN_SCORES_ROWS = 256  # counts as that many features, for narrow X

    # Each panel reads all of coef and its gradient, so taller ones are faster once those leave L2.
    CACHED_COEF_BYTES = 256 * 1024
    OWN_PANEL_ROWS = 256
    OWN_PANEL_BYTES = 1024 * 1024
    FEWEST_SHARED_ROWS = 128
    MOST_SHARED_ROWS = 512
    SHARED_PANEL_BYTES = 16 * 1024 * 1024  # up to twice this, if coef is as large
    # A chunk's sums stay in the arithmetic's own precision.
    MOST_CHUNK_ROWS = 32 * FR_CHAIN
    # Over more features than this, a float32 score is added up in doubles.
    LONGEST_SCORE = 2048
    MERGED_VALUES_RATE = 3  # per nanosecond, as they move between cores


# A number for each sample and class, which either may share.
cdef struct Cells:
    Feed feed
    int64_t class_step
    bint by_sample, by_class


cdef struct Layer:
    const fr_kernels *kernels
    int64_t n_samples, n_features, n_classes
    bint sigmoid
    Feed X, coef
    const char *bias  # contiguous reals, or NULL
    const int64_t *rows  # NULL, or the row of X that holds each sample
    const int64_t *labels
    Cells target, weight, pos_weight, upstream
    double smoothing, scale
    # Contiguous reals. The data of one that is not wanted is NULL.
    Feed X_gradient, coef_gradient
    char *bias_gradient
    char *losses


cdef struct LayerPlan:
    bint by_classes, packs, dots
    bint writes_in_place  # the gradient of X
    int64_t strip, n_strips  # samples side by side, and such strips in a panel
    int64_t width  # features side by side
    int64_t panel_rows, block_classes, n_blocks
    int64_t chunk_size, n_chunks  # rows of the pass, or blocks of a panel
    double nanoseconds


# Where things lie: in a panel's memory, a thread's, or a slot's.
cdef struct Places:
    int64_t panel_size, columns, packed_rows, scores, sums, totals
    bint keeps_scores  # of all blocks in the panel; else the thread has one block's
    int64_t thread_size, score_sums, packed_coef
    Room gathered, by_sample
    int64_t slot_size, coef_sums_size
    # The partial gradient that is merged lies in the slot, and the other with the thread.
    Room X_gradient, coef_gradient
    int64_t bias_gradient


cdef inline bint has_gradient(const Layer *p) noexcept nogil:
    return (
        p.X_gradient.source.data != NULL
        or p.coef_gradient.source.data != NULL
        or p.bias_gradient != NULL
    )


cdef inline int64_t even_parts(int64_t n, int64_t most, int64_t unit) noexcept nogil:
    """The size of the fewest equal parts, in whole units."""
    return divide_up(divide_up(n, divide_up(n, max(most // unit, 1) * unit)), unit) * unit


cdef inline void share_classes(LayerPlan *plan, const Layer *p) noexcept nogil:
    cdef int64_t size = p.kernels.real_size, k = p.n_classes, d = p.n_features
    cdef int64_t n_bytes = clamp(k * d * size, SHARED_PANEL_BYTES, 2 * SHARED_PANEL_BYTES)
    cdef int64_t rows = n_bytes // (max(k, 4 * d) * size)
    rows = even_parts(p.n_samples, clamp(rows, FEWEST_SHARED_ROWS, MOST_SHARED_ROWS), plan.strip)
    cdef int64_t classes = rows_per_chunk(
        k, plan.nanoseconds * rows / p.n_samples, <double>rows * d / MERGED_VALUES_RATE, 1
    )
    classes = max(classes, BLOCK_CLASSES // 2)
    plan.panel_rows = rows
    plan.block_classes = even_parts(classes, BLOCK_CLASSES, TILE_CLASSES)
    plan.n_blocks = divide_up(k, plan.block_classes)
    plan.chunk_size = divide_up(classes, plan.block_classes)
    plan.n_chunks = divide_up(plan.n_blocks, plan.chunk_size)


cdef inline void share_rows(LayerPlan *plan, const Layer *p) noexcept nogil:
    cdef int64_t size = p.kernels.real_size, k = p.n_classes, d = p.n_features, rows = plan.strip
    if plan.packs and k * d * size > CACHED_COEF_BYTES:
        rows = min(round_up(k, plan.strip), OWN_PANEL_ROWS, OWN_PANEL_BYTES // (k * size))
    cdef double merging = <double>k * d / MERGED_VALUES_RATE
    plan.chunk_size = min(
        rows_per_chunk(p.n_samples, plan.nanoseconds, merging, plan.strip), MOST_CHUNK_ROWS
    )
    plan.n_chunks = divide_up(p.n_samples, plan.chunk_size)
    plan.panel_rows = even_parts(plan.chunk_size, rows, plan.strip)
    plan.block_classes = min(k, even_parts(k, BLOCK_CLASSES, TILE_CLASSES))
    plan.n_blocks = divide_up(k, plan.block_classes)


cdef inline void plan_layer(LayerPlan *plan, const Layer *p) noexcept nogil:
    cdef int64_t lanes = p.kernels.lanes, k = p.n_classes, d = p.n_features
    cdef double operations = (k * (3.0 * d + FR_EXP_LOG_COST) + FR_TRANSPOSE_COST * d) / lanes
    plan.nanoseconds = p.n_samples * (
        operations / VECTOR_OPERATIONS_RATE + 2.0 * d * p.kernels.real_size / MEMORY_BYTES_RATE
    )
    plan.strip = clamp(4 * lanes, 16, FR_STRIP)
    plan.packs = k >= PACKED_CLASSES
    plan.width = plan.strip if plan.packs else max(d, 1)
    plan.dots = not plan.packs and (
        k * FR_REDUCE_COST * divide_up(d, FR_CHAIN * lanes) * lanes < FR_TRANSPOSE_COST * d
    )
    plan.by_classes = k >= SHARED_CLASSES and (
        k > p.n_samples or k * max(d, OWN_SCORES_ROWS) > OWN_COEF_SIZE
    )
    if plan.by_classes:
        share_classes(plan, p)
    else:
        share_rows(plan, p)
    plan.n_strips = plan.panel_rows // plan.strip
    # Tiles store whole vectors.
    plan.writes_in_place = (
        plan.n_blocks == 1 and not plan.by_classes and p.rows == NULL and d % lanes == 0
    )


cdef inline void reserve_rows(
    Feed *feed, const fr_kernels *kernels, int64_t *size, int64_t n_rows, bint by_columns
) noexcept nogil:
    if feed.source.data != NULL:
        reserve_feed(feed, kernels, size, n_rows, (feed.layout == FR_ROW_MAJOR) == by_columns)


cdef inline void reserve_cells(
    Cells *cells, const Layer *p, const LayerPlan *plan, int64_t *size
) noexcept nogil:
    cdef int64_t n_rows = plan.strip if cells.by_sample else 1
    cells.feed.n_columns = plan.block_classes if cells.by_class else 1
    reserve_rows(&cells.feed, p.kernels, size, n_rows, cells.by_sample)


cdef inline void lay_out_layer(Places *at, Layer *p, const LayerPlan *plan) noexcept nogil:
    """`at` starts as zeros."""
    cdef const fr_kernels *kernels = p.kernels
    cdef int64_t size = kernels.real_size, d = p.n_features, classes = plan.block_classes
    cdef int64_t line = plan.panel_rows * size
    cdef int64_t *panel = &at.panel_size
    cdef int64_t *thread = &at.thread_size
    cdef int64_t *slot = &at.slot_size
    reserve(slot, FR_CACHE_LINE)  # for the loss

    if not plan.dots:
        at.columns = reserve(panel, d * line)
    if plan.packs and p.coef_gradient.source.data != NULL:
        at.packed_rows = reserve(panel, round_up(d, plan.width) * line)
    at.keeps_scores = not p.sigmoid and has_gradient(p)
    if at.keeps_scores:
        at.scores = reserve(panel, plan.n_blocks * classes * line)
    else:
        at.scores = reserve(thread, classes * line)
    if not p.sigmoid:
        at.sums = reserve(panel, plan.n_blocks * FR_HEAD_SUMS * line)
        at.totals = reserve(panel, FR_HEAD_SUMS * line)

    if p.rows != NULL:
        at.gathered = reserve_lines(kernels, thread, plan.strip, d)
    else:
        reserve_rows(&p.X, kernels, thread, plan.strip, False)
    reserve_rows(&p.coef, kernels, thread, classes, False)
    reserve_cells(&p.target, p, plan, thread)
    reserve_cells(&p.weight, p, plan, thread)
    reserve_cells(&p.pos_weight, p, plan, thread)
    reserve_cells(&p.upstream, p, plan, thread)
    if plan.dots or d > LONGEST_SCORE:
        at.score_sums = reserve(thread, classes * plan.strip * sizeof(double))

    if p.X_gradient.source.data != NULL:
        at.by_sample = reserve_lines(kernels, thread, plan.panel_rows, classes)
        at.packed_coef = reserve(thread, plan.packs * classes * plan.width * size)
        if not plan.writes_in_place:
            at.X_gradient = reserve_lines(
                kernels, slot if plan.by_classes else thread, plan.panel_rows, d
            )
    cdef int64_t *owner = thread if plan.by_classes else slot
    cdef int64_t n_lines = classes if plan.by_classes else p.n_classes
    if p.coef_gradient.source.data != NULL:
        at.coef_gradient = reserve_lines(kernels, owner, n_lines, d)
    if p.bias_gradient != NULL:
        at.bias_gradient = reserve(owner, n_lines * size)
    if not plan.by_classes:
        at.coef_sums_size = (at.slot_size - FR_CACHE_LINE) // size
