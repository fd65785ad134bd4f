"""The steps of a last layer on one panel of rows: scores, losses, and the two gradient products.

All three products run on the register tiles of src_c/tiles.h. Their operands are packed into
strips as wide as a tile, so that a tile reads contiguous memory whatever the strides of X and coef.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ._ahead cimport aim_cursor
from ._feed cimport Feed, lines_in
from ._head_panel cimport (
    Panel,
    classes_in,
    columns_of,
    lines_from,
    output_lines,
    put_lines,
    read_cells,
    read_rows,
    read_samples,
    rows_of,
    samples_in,
    scores_of,
    strips_at,
    strips_in,
)
from ._head_plan cimport LONGEST_SCORE, Layer, has_gradient
from ._native cimport (
    FR_COL_MAJOR,
    FR_HEAD_SUMS,
    FR_PANEL,
    FR_ROW_MAJOR,
    fr_block,
    fr_head,
    fr_kernels,
    fr_layout,
    fr_lines,
)
from ._plan cimport READ_AHEAD_BYTES


cdef inline void fetch_meanwhile(
    Panel *s, const Feed *feed, int64_t n_feed_rows, int64_t start, int64_t n, int64_t n_classes
) noexcept nogil:
    """Prefetch some rows of a large array during one product of the panel with `n_classes`."""
    cdef const Layer *p = s.layer
    if start < n_feed_rows and n_feed_rows * p.n_features * feed.item_size > READ_AHEAD_BYTES:
        aim_cursor(
            &s.product.ahead,
            feed,
            start,
            min(n, n_feed_rows - start),
            <double>s.n_rows * n_classes * p.n_features / p.kernels.lanes,
        )


cdef inline void multiply(
    Panel *s,
    fr_layout layout,
    fr_lines out,
    fr_lines factors,
    fr_lines lines,
    int64_t n_outputs,
    int64_t depth,
    int64_t length,
    const char *start,
) noexcept nogil:
    """out = factors @ lines, or @ lines.T if row-major; plus a start for each line, or else out."""
    cdef fr_block *b = &s.product
    b.scores, b.coef, b.intercept = out, factors, start
    b.X[<int>layout] = lines
    b.n_outputs, b.n_features, b.n_samples = n_outputs, depth, length
    s.layer.kernels.forward[<int>layout](b)


cdef inline void pack_strip(Panel *s, int64_t strip) noexcept nogil:
    """Lay some samples out for the scores, by columns, and for the gradient of coef, by rows."""
    cdef const Layer *p = s.layer
    cdef int64_t n = samples_in(s, strip), j = 0, width = s.plan.width
    s.rows = read_samples(s, s.start + strip * s.plan.strip, n)
    while s.plan.packs and p.coef_gradient.source.data != NULL and j < p.n_features:
        put_lines(
            p.kernels,
            lines_from(p.kernels, s.rows, 0, j),
            n,
            min(width, p.n_features - j),
            rows_of(s, strip, j),
            False,
        )
        j += width
    if not s.plan.dots:
        p.kernels.transpose(s.rows, n, p.n_features, columns_of(s, strip, 0), NULL)


cdef inline void point_head(Panel *s, int64_t block, int64_t strip) noexcept nogil:
    cdef const Layer *p = s.layer
    cdef fr_head *h = &s.head
    cdef int64_t start = s.start + strip * s.plan.strip
    h.n_samples, h.n_classes = samples_in(s, strip), classes_in(s, block)
    h.first_class, h.scores = block * s.plan.block_classes, scores_of(s, block, strip)
    h.sums = strips_at(s, s.memory + s.at.sums, (strip * s.plan.n_blocks + block) * FR_HEAD_SUMS)
    h.totals = strips_at(s, s.memory + s.at.totals, strip * FR_HEAD_SUMS)
    if p.labels != NULL:
        h.labels = p.labels + start


cdef inline void feed_head(Panel *s, int64_t block, int64_t strip) noexcept nogil:
    cdef const Layer *p = s.layer
    cdef int64_t start = s.start + strip * s.plan.strip
    point_head(s, block, strip)
    s.head.target = read_cells(s, &p.target, start)
    s.head.weight = read_cells(s, &p.weight, start)
    s.head.pos_weight = read_cells(s, &p.pos_weight, start)
    s.head.upstream = read_cells(s, &p.upstream, start)


cdef inline void score_strip(Panel *s, fr_lines coef, int64_t strip) noexcept nogil:
    cdef const Layer *p = s.layer
    cdef const fr_head *h = &s.head
    cdef int64_t d = p.n_features, j = 0, depth = d if d > LONGEST_SCORE else FR_PANEL
    cdef const char *start = p.bias + h.first_class * p.kernels.real_size if p.bias else s.zeros
    if s.plan.dots:
        multiply(s, FR_ROW_MAJOR, h.scores, coef, s.rows, h.n_classes, d, h.n_samples, start)
        return
    while start != NULL or j < d:
        multiply(
            s,
            FR_COL_MAJOR,
            h.scores,
            lines_from(p.kernels, coef, 0, j),
            columns_of(s, strip, j),
            h.n_classes,
            min(depth, d - j),
            h.n_samples,
            start,
        )
        start, j = NULL, j + depth


cdef inline bint score_block(Panel *s, int64_t block) noexcept nogil:
    """Leave softmax's exponentials, or the sigmoid's residuals. Say if the targets are valid."""
    cdef const Layer *p = s.layer
    cdef const fr_kernels *kernels = p.kernels
    cdef int64_t first = block * s.plan.block_classes, n_classes = classes_in(s, block), strip
    cdef fr_lines coef = read_rows(s, &p.coef, first, n_classes), losses
    cdef bint valid = True
    if s.plan.by_classes or block < s.plan.n_blocks - 1:
        fetch_meanwhile(s, &p.coef, p.n_classes, first + n_classes, n_classes, n_classes)
    elif p.rows == NULL and not has_gradient(p):
        fetch_meanwhile(s, &p.X, p.n_samples, s.start + s.n_rows, s.n_rows, n_classes)
    elif s.plan.writes_in_place and p.X_gradient.source.data != NULL:
        fetch_meanwhile(s, &p.X_gradient, p.n_samples, s.start, s.n_rows, n_classes)
    for strip in range(strips_in(s)):
        feed_head(s, block, strip)
        score_strip(s, coef, strip)
        if not p.sigmoid:
            valid &= kernels.softmax_block(&s.head)
            continue
        valid &= kernels.sigmoid_block(&s.head, p.losses != NULL)
        if p.losses != NULL:
            losses = fr_lines(p.losses, p.n_classes)
            losses = lines_from(kernels, losses, s.start + strip * s.plan.strip, first)
            kernels.transpose(s.head.scores, n_classes, s.head.n_samples, losses, NULL)
    return valid


cdef inline void finish_softmax(Panel *s) noexcept nogil:
    """Once every block is scored."""
    cdef const Layer *p = s.layer
    cdef int64_t strip, size = p.kernels.real_size
    for strip in range(strips_in(s)):
        point_head(s, 0, strip)
        p.kernels.softmax_losses(&s.head, s.plan.n_blocks)
        if p.losses != NULL:
            memcpy(
                p.losses + (s.start + strip * s.plan.strip) * size,
                lines_from(p.kernels, s.head.totals, FR_HEAD_SUMS - 1, 0).data,
                s.head.n_samples * size,
            )


cdef inline void add_coef_gradient(Panel *s, int64_t block, fr_lines out, bint add) noexcept nogil:
    """out += residuals X"""
    cdef const Layer *p = s.layer
    cdef int64_t j = 0, strip
    while j < p.n_features:
        for strip in range(strips_in(s)):
            multiply(
                s,
                FR_COL_MAJOR,
                lines_from(p.kernels, out, 0, j),
                scores_of(s, block, strip),
                rows_of(s, strip, j),
                classes_in(s, block),
                samples_in(s, strip),
                min(s.plan.width, p.n_features - j),
                NULL if add or strip else s.zeros,
            )
        j += s.plan.width


cdef inline void add_X_gradient(Panel *s, int64_t block, fr_lines out, bint add) noexcept nogil:
    """out += residuals.T coef"""
    cdef const Layer *p = s.layer
    cdef const fr_kernels *kernels = p.kernels
    cdef int64_t n_classes = classes_in(s, block), j = 0, strip, width
    cdef fr_lines by_sample = lines_in(s.thread, s.at.by_sample), lines
    cdef fr_lines coef = read_rows(s, &p.coef, block * s.plan.block_classes, n_classes)
    for strip in range(strips_in(s)):
        lines = lines_from(kernels, by_sample, strip * s.plan.strip, 0)
        kernels.transpose(scores_of(s, block, strip), n_classes, samples_in(s, strip), lines, NULL)
    while j < p.n_features:
        width, lines = min(s.plan.width, p.n_features - j), coef
        if s.plan.packs and coef.stride > s.plan.width:
            lines = fr_lines(s.thread + s.at.packed_coef, s.plan.width)
            put_lines(kernels, lines_from(kernels, coef, 0, j), n_classes, width, lines, False)
        elif s.plan.packs:
            lines = lines_from(kernels, coef, 0, j)
        multiply(
            s,
            FR_COL_MAJOR,
            lines_from(kernels, out, 0, j),
            by_sample,
            lines,
            s.n_rows,
            n_classes,
            width,
            NULL if add else s.zeros,
        )
        j += width


cdef inline fr_lines partial_X_gradient(const Panel *s) noexcept nogil:
    if s.plan.writes_in_place:
        return output_lines(s.layer, &s.layer.X_gradient, s.start)
    return lines_in(s.slot if s.plan.by_classes else s.thread, s.at.X_gradient)


cdef inline void write_X_gradient(const Panel *s, bint add) noexcept nogil:
    cdef const Layer *p = s.layer
    cdef int64_t i, row
    if p.X_gradient.source.data == NULL or s.plan.writes_in_place:
        return
    cdef fr_lines partial = partial_X_gradient(s), out
    for i in range(s.n_rows):
        row = s.start + i if p.rows == NULL else p.rows[s.start + i]
        out = output_lines(p, &p.X_gradient, row)
        put_lines(p.kernels, lines_from(p.kernels, partial, i, 0), 1, p.n_features, out, add)


cdef inline bint differentiate_block(
    Panel *s, int64_t block, bint is_first_block, bint is_first_panel
) noexcept nogil:
    """The block's residuals and their products. A sigmoid's block is scored here too.

    The first block starts the partial gradient of X, and the first panel those of the parameters.
    """
    cdef const Layer *p = s.layer
    cdef const fr_kernels *kernels = p.kernels
    cdef int64_t first = block * s.plan.block_classes, n_classes = classes_in(s, block), strip
    cdef int64_t size = kernels.real_size, own_line = 0 if s.plan.by_classes else first
    cdef char *owner = s.thread if s.plan.by_classes else s.slot
    cdef bint adds = not (s.plan.by_classes or is_first_panel)
    cdef fr_lines lines, out

    if p.bias_gradient != NULL:
        s.head.bias_gradient = owner + s.at.bias_gradient + own_line * size
        if not adds:
            memset(s.head.bias_gradient, 0, n_classes * size)
    if p.sigmoid:
        if not score_block(s, block):
            return False
    else:
        for strip in range(strips_in(s)):
            feed_head(s, block, strip)
            kernels.softmax_residuals(&s.head)
    if p.bias_gradient != NULL and s.plan.by_classes:
        lines, out = fr_lines(s.head.bias_gradient, 0), fr_lines(p.bias_gradient + first * size, 0)
        put_lines(kernels, lines, 1, n_classes, out, not is_first_panel)

    if p.coef_gradient.source.data != NULL:
        lines = lines_from(kernels, lines_in(owner, s.at.coef_gradient), own_line, 0)
        if s.plan.by_classes:
            fetch_meanwhile(s, &p.coef_gradient, p.n_classes, first, n_classes, n_classes)
        elif block == s.plan.n_blocks - 1 and p.rows == NULL:
            fetch_meanwhile(s, &p.X, p.n_samples, s.start + s.n_rows, s.n_rows, n_classes)
        add_coef_gradient(s, block, lines, adds)
        if s.plan.by_classes:
            out = output_lines(p, &p.coef_gradient, first)
            put_lines(kernels, lines, n_classes, p.n_features, out, not is_first_panel)

    if p.X_gradient.source.data != NULL:
        if not p.sigmoid:
            fetch_meanwhile(s, &p.coef, p.n_classes, first + n_classes, n_classes, n_classes)
        add_X_gradient(s, block, partial_X_gradient(s), not is_first_block)
    return True
