"""One panel of a last layer's rows: where its strips lie, and how its inputs are read."""

from libc.stdint cimport int64_t

from ._feed cimport Feed, divide_up, lines_in, read_block, read_columns, transpose_block
from ._head_plan cimport Cells, Layer, LayerPlan, Places
from ._native cimport (
    FR_COL_MAJOR,
    FR_ROW_MAJOR,
    fr_block,
    fr_cells,
    fr_head,
    fr_kernels,
    fr_lines,
    fr_strided,
)


# One thread's view of the panel in hand.
cdef struct Panel:
    const Layer *layer
    const LayerPlan *plan
    const Places *at
    char *zeros
    int64_t start, n_rows
    char *memory
    char *thread
    char *slot
    fr_lines rows  # where X is not packed, the panel's one strip
    fr_block product
    fr_head head


cdef inline fr_lines lines_from(
    const fr_kernels *kernels, fr_lines lines, int64_t line, int64_t element
) noexcept nogil:
    return fr_lines(
        <char *>lines.data + (line * lines.stride + element) * kernels.real_size, lines.stride
    )


cdef inline fr_lines strips_at(const Panel *s, char *base, int64_t line) noexcept nogil:
    return lines_from(s.layer.kernels, fr_lines(base, s.plan.strip), line, 0)


cdef inline fr_lines output_lines(const Layer *p, const Feed *output, int64_t line) noexcept nogil:
    return lines_from(p.kernels, fr_lines(<void *>output.source.data, p.n_features), line, 0)


cdef inline void put_lines(
    const fr_kernels *kernels,
    fr_lines lines,
    int64_t n_lines,
    int64_t length,
    fr_lines to,
    bint add,
) noexcept nogil:
    cdef int64_t i, size = kernels.real_size
    cdef fr_strided source = fr_strided(
        <char *>lines.data, lines.stride * size, size, kernels.type, False
    )
    if not add:
        kernels.convert(&source, n_lines, length, to)
        return
    for i in range(n_lines):
        kernels.add_scaled(
            1, source.data + i * source.line_step, lines_from(kernels, to, i, 0).data, length
        )


cdef inline fr_lines read_rows(
    const Panel *s, const Feed *feed, int64_t start, int64_t n_rows
) noexcept nogil:
    cdef fr_lines block = read_block(feed, s.layer.kernels, s.thread, start, n_rows)
    if feed.layout == FR_ROW_MAJOR:
        return block
    return transpose_block(feed, s.layer.kernels, s.thread, block, n_rows, NULL)


cdef inline fr_lines read_samples(const Panel *s, int64_t start, int64_t n) noexcept nogil:
    cdef const Layer *p = s.layer
    if p.rows == NULL:
        return read_rows(s, &p.X, start, n)
    cdef fr_lines gathered = lines_in(s.thread, s.at.gathered)
    cdef fr_strided row = p.X.source
    cdef int64_t i
    if p.X.layout == FR_COL_MAJOR:
        row.element_step = row.line_step
    for i in range(n):
        row.data = p.X.source.data + p.rows[start + i] * p.X.row_step
        p.kernels.convert(&row, 1, p.n_features, lines_from(p.kernels, gathered, i, 0))
    return gathered


cdef inline fr_cells read_cells(const Panel *s, const Cells *cells, int64_t start) noexcept nogil:
    """Those of the samples and classes in `s.head`."""
    if cells.feed.source.data == NULL:
        return fr_cells(NULL, 0, False)
    cdef Feed feed = cells.feed
    cdef fr_lines lines
    if cells.by_class:
        feed.source.data += s.head.first_class * cells.class_step
        feed.n_columns = s.head.n_classes
    if not cells.by_sample:
        return fr_cells(read_rows(s, &feed, 0, 1).data, cells.by_class, False)
    lines = read_columns(&feed, s.layer.kernels, s.thread, start, s.head.n_samples)
    return fr_cells(lines.data, lines.stride * cells.by_class, True)


cdef inline int64_t strips_in(const Panel *s) noexcept nogil:
    return divide_up(s.n_rows, s.plan.strip)


cdef inline int64_t samples_in(const Panel *s, int64_t strip) noexcept nogil:
    return min(s.plan.strip, s.n_rows - strip * s.plan.strip)


cdef inline int64_t classes_in(const Panel *s, int64_t block) noexcept nogil:
    return min(s.plan.block_classes, s.layer.n_classes - block * s.plan.block_classes)


cdef inline fr_lines scores_of(const Panel *s, int64_t block, int64_t strip) noexcept nogil:
    if not s.at.keeps_scores:
        return strips_at(s, s.thread + s.at.scores, strip * s.plan.block_classes)
    return strips_at(
        s, s.memory + s.at.scores, (block * s.plan.n_strips + strip) * s.plan.block_classes
    )


cdef inline fr_lines columns_of(const Panel *s, int64_t strip, int64_t feature) noexcept nogil:
    return strips_at(s, s.memory + s.at.columns, strip * s.layer.n_features + feature)


cdef inline fr_lines rows_of(const Panel *s, int64_t strip, int64_t feature) noexcept nogil:
    if not s.plan.packs:
        return s.rows
    return strips_at(
        s, s.memory + s.at.packed_rows, feature * s.plan.n_strips + strip * s.plan.strip
    )
