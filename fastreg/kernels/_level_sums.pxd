"""Writes the sums of a pass with factors, which lie by slot, in the order of X's columns."""

from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memset

from ._factors cimport Factors
from ._levels cimport Levels, cell_value, is_one_run, set_real, slot_of, steps_of
from ._native cimport FR_BY_SLOT, fr_factor, fr_levels
from ._problem cimport Problem, gradient_lines
from ._sums cimport Sums, sums_of


cdef struct Gram:
    const Problem *problem
    double *cells
    int64_t width
    bint finite


cdef inline double over_copies(
    const fr_factor *f, int64_t level, const double *sums, int64_t slot_step
) noexcept nogil:
    cdef double total = 0
    cdef int64_t slot
    for slot in range(slot_of(f, level), slot_of(f, level + 1)):
        total += sums[slot * slot_step]
    return total


cdef inline bint write_factor(
    const Levels *levels, const fr_factor *f, const double *sums, double factor, bint squared,
    char *out,
) noexcept nogil:
    cdef const Problem *p = levels.whole
    cdef const fr_levels *own = &levels.start
    cdef int64_t k, level, column, output_step, slot_step, size = p.kernels.real_size
    cdef double scale, value
    cdef bint finite = True
    output_step, slot_step = steps_of(own.backward == FR_BY_SLOT, own.gradient.stride)
    if is_one_run(p, f, slot_step):
        for k in range(gradient_lines(p)):
            finite &= p.kernels.scale(
                sums + k * output_step + slot_of(f, 0),
                factor,
                out + (k * p.n_features + f.first_column) * size,
                f.n_levels,
            )
        return finite
    for level in range(f.n_levels):
        column = f.first_column + level
        scale = factor * cell_value(p, column) * (cell_value(p, column) if squared else 1)
        for k in range(gradient_lines(p)):
            value = scale * over_copies(f, level, sums + k * output_step, slot_step)
            finite &= isfinite(value if size == 8 else <float>value) != 0
            set_real(out, k * p.n_features + column, size, value)
    return finite


cdef inline bint write_level_gradient(
    const Levels *levels, const Sums *s, int64_t first_line, double factor, bint squared, void *out
) noexcept nogil:
    """As `write_gradient`. The numeric columns' sums start at `first_line`."""
    cdef const Problem *p = levels.whole
    cdef const double *lines = sums_of(s, 0, 0) + s.n_lanes + first_line * s.stride
    cdef const double *sums = sums_of(s, 0, 0) + s.levels_at
    cdef int64_t k, j, at, size = p.kernels.real_size
    cdef bint finite = True
    for k in range(gradient_lines(p)):
        for j in range(p.factors.n_numeric):
            at = k * p.n_features + p.factors.numeric_columns[j]
            finite &= p.kernels.scale(lines + k * s.stride + j, factor, <char *>out + at * size, 1)
    for j in range(p.factors.n_factors):
        finite &= write_factor(levels, p.factors.each + j, sums, factor, squared, <char *>out)
    return finite


cdef inline void put(Gram *gram, int64_t row, int64_t column, double value) noexcept nogil:
    """In both triangles, as far as they are wanted."""
    cdef const Factors *factors = gram.problem.factors
    if factors.gram_places != NULL:
        row, column = factors.gram_places[row], factors.gram_places[column]
    if column < gram.width:
        gram.cells[row * gram.width + column] = value
    if row < gram.width:
        gram.cells[column * gram.width + row] = value
    gram.finite &= isfinite(value) != 0


cdef inline int64_t numeric_column(const Problem *p, int64_t j) noexcept nogil:
    """After them come the ones."""
    return p.factors.numeric_columns[j] if j < p.factors.n_numeric else p.n_features


cdef inline void put_slot_sums(
    Gram *gram, const fr_factor *f, const double *sums, int64_t stride
) noexcept nogil:
    cdef const Problem *p = gram.problem
    cdef int64_t level, column, j
    cdef double value = 0
    for level in range(f.n_levels):
        column = f.first_column + level
        for j in range(p.factors.n_numeric + 1):
            value = cell_value(p, column) * over_copies(f, level, sums + j, stride)
            put(gram, column, numeric_column(p, j), value)
        put(gram, column, column, cell_value(p, column) * value)


cdef inline const double *put_cross_table(
    Gram *gram, const fr_factor *f, const fr_factor *g, const double *cells
) noexcept nogil:
    """Return its end. Its first line and each line's first cell are for no level."""
    cdef int64_t level, other, n_others, row, column
    cdef double scale
    cells += g.n_levels + 1
    for level in range(f.n_levels):
        row, n_others = f.first_column + level, g.n_levels if level < f.n_heavy else g.n_heavy
        scale = cell_value(gram.problem, row)
        for other in range(n_others):
            column = g.first_column + other
            if cells[1 + other] != 0:  # as most are, in a large table
                put(gram, row, column, scale * cell_value(gram.problem, column) * cells[1 + other])
        cells += 1 + n_others
    return cells


cdef inline bint write_level_grams(
    const Levels *levels, const Sums *s, bint has_gradient, double *out
) noexcept nogil:
    """As `write_grams`."""
    cdef const Problem *p = levels.whole
    cdef const fr_levels *own = &levels.start
    cdef int64_t index, i, j, side = p.factors.n_numeric + 1, height = p.n_features + 1
    cdef Gram gram = Gram(p, out, p.factors.gram_width or height, True)
    cdef const double *lines
    cdef const double *sums
    memset(out, 0, (s.n_grams * height + has_gradient) * gram.width * sizeof(double))
    for index in range(s.n_grams):
        lines = sums_of(s, 0, 0) + s.n_lanes + index * side * s.stride
        for i in range(side):
            for j in range(i + 1):
                put(&gram, numeric_column(p, i), numeric_column(p, j), lines[i * s.stride + j])
        sums = sums_of(s, 0, 0) + s.levels_at + levels.gradient_size + index * own.gram_size
        for i in range(own.n_factors):
            put_slot_sums(&gram, own.factors + i, sums, own.gram_stride)
        sums += own.n_slots * own.gram_stride
        for i in range(own.n_factors):
            for j in range(i):
                sums = put_cross_table(&gram, own.factors + i, own.factors + j, sums)
        gram.cells += height * gram.width
    if has_gradient:
        gram.finite &= write_level_gradient(levels, s, side, 1, False, gram.cells)
    return gram.finite
