"""The factors' part of a pass. The rest of the pass sees only the numeric columns, as dense X.

A level's cells hold 1 less its centre. That multiplies its coefficient before the pass and its
sums afterwards, so the rows need only lookups and additions.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy, memset

from ._blocks cimport Scratch, Worker, row_of
from ._factors cimport Factors
from ._feed cimport divide_up, double_lanes, reserve, round_up
from ._native cimport FR_BY_OUTPUT, FR_BY_SLOT, FR_IN_PLACE, fr_block, fr_factor, fr_levels
from ._plan cimport Plan, rows_per_chunk
from ._problem cimport Problem, gradient_lines


cdef enum:
    BLOCK_SLOTS = 2048  # they stay in L1, beside the block's columns and the small tables
    FEWEST_BLOCK_ROWS = 128
    # With this many outputs, a vector for each row beats a scalar for each output.
    FEWEST_OUTPUTS_BY_SLOT = 3
    # What a row's factor or cross table costs each way, and a cell of a chunk's sums.
    SLOT_PICOSECONDS = 250
    CELL_PICOSECONDS = 600


cdef struct Levels:
    const Problem *whole  # NULL if it has no factors
    Problem numeric
    fr_levels start  # what each worker's block starts as
    int64_t gradient_size, size  # doubles: the gradient's sums, and those with the Gram matrices'
    int64_t n_crossed  # cells of one Gram matrix's cross tables
    int64_t coef_at, numeric_coef_at, centre_at, slots_at
    int64_t recent_at  # 0 if the gradient adds straight into the chunk's sums


cdef inline double get_real(const void *reals, int64_t i, int64_t size) noexcept nogil:
    return (<const double *>reals)[i] if size == 8 else (<const float *>reals)[i]


cdef inline void set_real(void *reals, int64_t i, int64_t size, double value) noexcept nogil:
    if size == 8:
        (<double *>reals)[i] = value
    else:
        (<float *>reals)[i] = <float>value


cdef inline double cell_value(const Problem *whole, int64_t column) noexcept nogil:
    if whole.centre == NULL:
        return 1
    return 1 - get_real(whole.centre, column, whole.kernels.real_size)


cdef inline bint is_one_run(const Problem *p, const fr_factor *f, int64_t slot_step) noexcept nogil:
    """Whether an output's slots are its coefficients as they stand, which vector code can move."""
    cdef int64_t column
    if slot_step != 1 or f.log_copies:
        return False
    for column in range(f.first_column, f.first_column + f.n_levels * (p.centre != NULL)):
        if cell_value(p, column) != 1:
            return False
    return True


cdef inline int64_t slot_of(const fr_factor *f, int64_t level) noexcept nogil:
    """Its first copy."""
    return f.first_slot + (level + 1 << f.log_copies)


cdef inline (int64_t, int64_t) steps_of(bint by_slot, int64_t stride) noexcept nogil:
    """From one output to the next, and from one slot to the next."""
    if by_slot:
        return 1, stride
    return stride, 1


cdef inline Problem *split_off_levels(Levels *levels, Problem *p) noexcept nogil:
    """Return the problem on the numeric columns."""
    levels.size = levels.n_crossed = levels.recent_at = 0
    if p.factors == NULL:
        levels.whole = NULL
        return p
    levels.whole, levels.numeric = p, p[0]
    levels.numeric.n_features = p.factors.n_numeric
    return &levels.numeric


cdef inline int64_t count_crossed(const Factors *factors) noexcept nogil:
    """As `cross_cells` in factors.h lays them out."""
    cdef int64_t i, n_all, n_heavy, all_before = 0, heavy_before = 0, n_cells = 0
    for i in range(factors.n_factors):
        n_all, n_heavy = factors.each[i].n_levels + 1LL, factors.each[i].n_heavy + 1LL
        n_cells += n_heavy * all_before + (n_all - n_heavy) * heavy_before
        all_before, heavy_before = all_before + n_all, heavy_before + n_heavy
    return n_cells


cdef inline void plan_levels(
    Levels *levels, Plan *plan, int64_t n_lines, int64_t n_grams
) noexcept nogil:
    """Choose the layouts for `n_lines` of a gradient, and amend the numeric columns' plan."""
    cdef const Problem *p = &levels.numeric
    cdef fr_levels *own = &levels.start
    cdef int64_t n_factors = p.factors.n_factors, width = double_lanes(p.kernels)
    cdef int64_t forward_loads = p.n_outputs, backward_loads = n_lines
    memset(own, 0, sizeof(fr_levels))
    own.factors, own.n_factors, own.n_slots = p.factors.each, n_factors, p.factors.n_slots
    own.forward = own.backward = FR_BY_OUTPUT
    own.coef.stride = own.gradient.stride = round_up(own.n_slots, width)
    levels.gradient_size = n_lines * own.gradient.stride
    if p.centre == NULL and 4 * p.n_samples * n_factors < own.n_slots:  # not worth a table
        own.forward = FR_IN_PLACE
    elif p.n_outputs >= FEWEST_OUTPUTS_BY_SLOT:
        own.forward, own.coef.stride = FR_BY_SLOT, round_up(p.n_outputs, width)
        forward_loads = 1 + divide_up(p.n_outputs, p.kernels.lanes)
    if n_lines >= FEWEST_OUTPUTS_BY_SLOT:
        own.backward, own.gradient.stride = FR_BY_SLOT, round_up(n_lines, width)
        levels.gradient_size = own.n_slots * own.gradient.stride
        backward_loads = 1 + own.gradient.stride // width
    if n_grams:
        levels.n_crossed = count_crossed(p.factors)
        own.gram_stride = round_up(p.n_features + 1, width)
        own.gram_size = own.n_slots * own.gram_stride + round_up(levels.n_crossed, width)
        backward_loads += n_grams * (1 + own.gram_stride // width + n_factors // 2)
    levels.size = levels.gradient_size + n_grams * own.gram_size

    cdef int64_t n_loads = p.n_samples * n_factors * (forward_loads + backward_loads)
    cdef int64_t n_cells = levels.size + p.n_features * (n_lines + n_grams * p.n_features)
    cdef int64_t most_rows = max(BLOCK_SLOTS // max(n_factors, 1), FEWEST_BLOCK_ROWS)
    plan.nanoseconds += 1e-3 * SLOT_PICOSECONDS * n_loads
    plan.chunk_rows = rows_per_chunk(
        p.n_samples, plan.nanoseconds, 1e-3 * CELL_PICOSECONDS * n_cells, p.kernels.lanes
    )
    plan.n_chunks = divide_up(p.n_samples, plan.chunk_rows)
    plan.block_rows = min(plan.block_rows, plan.chunk_rows, most_rows & -64)


cdef inline void lay_out_levels(
    Levels *levels, Scratch *s, bint has_recent, int64_t block_rows
) noexcept nogil:
    cdef const Problem *p = &levels.numeric
    cdef fr_levels *own = &levels.start
    cdef int64_t size = p.kernels.real_size, n_lines = p.n_outputs
    if own.forward != FR_BY_OUTPUT:
        n_lines = own.n_slots if own.forward == FR_BY_SLOT else 0
    levels.coef_at = reserve(&s.shared_size, (n_lines * own.coef.stride + p.kernels.lanes) * size)
    levels.numeric_coef_at = reserve(&s.shared_size, p.n_outputs * p.n_features * size)
    levels.centre_at = reserve(&s.shared_size, p.n_features * size)
    own.stride = round_up(block_rows, 16) | 16  # odd in cache lines, as for other lines
    levels.slots_at = reserve(&s.thread_size, own.n_factors * own.stride * sizeof(uint32_t))
    levels.recent_at = reserve(&s.thread_size, 8 * levels.gradient_size) if has_recent else 0


cdef inline void *numeric_part(
    const Problem *whole, const void *lines, int64_t n_lines, void *out
) noexcept nogil:
    cdef int64_t k, j, at, size = whole.kernels.real_size, n = whole.factors.n_numeric
    for k in range(n_lines):
        for j in range(n):
            at = k * whole.n_features + whole.factors.numeric_columns[j]
            set_real(out, k * n + j, size, get_real(lines, at, size))
    return out


cdef inline void fill_table(const Levels *levels, const fr_factor *f) noexcept nogil:
    cdef const Problem *p = levels.whole
    cdef char *table = <char *>levels.start.coef.data
    cdef int64_t k, level, slot, column, output_step, slot_step, size = p.kernels.real_size
    cdef double value
    output_step, slot_step = steps_of(levels.start.forward == FR_BY_SLOT, levels.start.coef.stride)
    if is_one_run(p, f, slot_step):
        for k in range(p.n_outputs):
            memcpy(
                table + (k * output_step + slot_of(f, 0)) * size,
                <const char *>p.coef + (k * p.n_features + f.first_column) * size,
                f.n_levels * size,
            )
        return
    for level in range(f.n_levels):
        column = f.first_column + level
        for k in range(p.n_outputs):
            value = get_real(p.coef, k * p.n_features + column, size) * cell_value(p, column)
            for slot in range(slot_of(f, level), slot_of(f, level + 1)):
                set_real(table, k * output_step + slot * slot_step, size, value)


cdef inline void place_levels(Levels *levels, const Scratch *s) noexcept nogil:
    """Deal coef out to the numeric columns and the own."""
    cdef const Problem *p = levels.whole
    cdef fr_levels *own = &levels.start
    cdef int64_t i
    levels.numeric.coef = numeric_part(p, p.coef, p.n_outputs, s.shared + levels.numeric_coef_at)
    if p.centre != NULL:
        levels.numeric.centre = numeric_part(p, p.centre, 1, s.shared + levels.centre_at)
    if own.forward == FR_IN_PLACE:
        own.coef.data, own.coef.stride = <void *>p.coef, p.n_features
        return
    own.coef.data = memset(s.shared + levels.coef_at, 0, levels.numeric_coef_at - levels.coef_at)
    for i in range(own.n_factors):
        fill_table(levels, own.factors + i)


cdef inline void start_levels(
    const Levels *levels, Worker *worker, bint is_new, double *sums
) noexcept nogil:
    """For a chunk with those sums, or for predictions."""
    cdef fr_levels *own = &worker.block.levels
    if levels.whole == NULL:
        own.n_factors = 0
        return
    own[0] = levels.start
    own.slots = <uint32_t *>(<char *>worker + levels.slots_at)
    if sums != NULL:
        own.gradient.data, own.grams = memset(sums, 0, 8 * levels.size), sums + levels.gradient_size
    if levels.recent_at:
        own.gradient.data = <char *>worker + levels.recent_at
        memset(own.gradient.data, 0, 8 * levels.gradient_size * is_new)


cdef inline bint load_levels(fr_block *block, const Problem *p, int64_t start) noexcept nogil:
    """False if a code is invalid."""
    cdef const fr_levels *own = &block.levels
    cdef int64_t i, row = row_of(p, start), n = block.n_samples
    for i in range(own.n_factors):
        if not p.kernels.read_slots(own.factors + i, row, n, own.slots + i * own.stride):
            return False
    return True


cdef inline void fold_levels(
    const Levels *levels, fr_block *block, double *sums, int64_t row, bint is_last
) noexcept nogil:
    """As `fold_row` in sparse.h, move the recent sums of a random row's slots, or at last all."""
    cdef const fr_levels *own = &block.levels
    cdef double *recent = <double *>own.gradient.data
    cdef int64_t i, k, at, output_step, slot_step
    if is_last:
        levels.numeric.kernels.fold(recent, sums, levels.gradient_size, True)
        return
    output_step, slot_step = steps_of(own.backward == FR_BY_SLOT, own.gradient.stride)
    for i in range(own.n_factors):
        for k in range(gradient_lines(&levels.numeric)):
            at = own.slots[i * own.stride + row] * slot_step + k * output_step
            sums[at] += recent[at]
            recent[at] = 0
