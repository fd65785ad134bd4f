"""The running sums of a pass, at three levels: recent blocks, one chunk, and the whole.

Each has the same form: a vector of lanes for the loss, one for the weight, one for each intercept
and one for each loss that is kept apart, then the lines of the gradient. Factors' sums come last.
"""

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from ._blocks cimport Scratch, Worker, start_worker, worker_of
from ._by_feature cimport transpose_model
from ._feed cimport double_lanes, reserve, round_up
from ._native cimport FR_SLOTS_PER_THREAD, FR_SPARSE_BY_FEATURE, fr_block, fr_kernels, fr_lines
from ._plan cimport Plan
from ._problem cimport Problem, gradient_lines, index_at


cdef enum:
    LONGEST_CHAIN = 2048  # rows that may add into one float64 sum, and stay within 1e-13


cdef struct Sums:
    const Problem *problem
    const Plan *plan
    Scratch *scratch
    int64_t n_losses  # kept apart; 0 if the first vector takes the whole loss
    int64_t n_grams, n_lanes, stride, levels_at, size
    bint gradient_is_recent  # else it adds straight into the chunk's sums
    int64_t recent_at, total_at
    int64_t slot_at[FR_SLOTS_PER_THREAD]


cdef inline int64_t recent_size(const Sums *s) noexcept nogil:
    return s.levels_at if s.gradient_is_recent else s.n_lanes


cdef inline void lay_out_sums(
    Sums *s, const Problem *p, const Plan *plan, Scratch *scratch, int64_t n_grams,
    int64_t n_losses, int64_t n_level_sums,
) noexcept nogil:
    cdef int64_t n_lines = gradient_lines(p)
    cdef int own
    s.problem, s.plan, s.scratch, s.n_grams, s.n_losses = p, plan, scratch, n_grams, n_losses
    s.stride = round_up(p.n_features + (n_grams > 0), p.kernels.lanes)
    if n_grams:
        n_lines = n_grams * (p.n_features + 1) + 1  # the last is for a gradient
    elif plan.backward == FR_SPARSE_BY_FEATURE:
        n_lines, s.stride = p.n_features, round_up(n_lines, double_lanes(p.kernels))
    s.n_lanes = (2 + p.n_outputs + n_losses) * p.kernels.lanes
    s.levels_at = s.n_lanes + n_lines * s.stride
    s.size = s.levels_at + n_level_sums
    if p.kernels.real_size == 8:
        s.gradient_is_recent = plan.chunk_rows > LONGEST_CHAIN and (p.folds_grams or not n_grams)
    else:
        s.gradient_is_recent = not p.sparse
    s.total_at = reserve(&scratch.shared_size, s.size * sizeof(double))
    s.recent_at = reserve(&scratch.thread_size, recent_size(s) * p.kernels.real_size)
    for own in range(min(plan.n_chunks - 1, FR_SLOTS_PER_THREAD)):
        s.slot_at[own] = reserve(&scratch.thread_size, s.size * sizeof(double))


cdef inline double *sums_of(const Sums *s, int64_t chunk, int slot) noexcept nogil:
    """The first chunk's sums become the total; the others are merged into it."""
    if chunk == 0:
        return <double *>(s.scratch.shared + s.total_at)
    return <double *>(<char *>worker_of(s.scratch, slot) + s.slot_at[slot % FR_SLOTS_PER_THREAD])


cdef inline double *start_chunk(const Sums *s, int64_t chunk, int slot) noexcept nogil:
    cdef const fr_kernels *kernels = s.problem.kernels
    cdef Worker *worker = worker_of(s.scratch, slot)
    cdef fr_block *block = &worker.block
    cdef char *recent = <char *>worker + s.recent_at
    cdef double *sums = sums_of(s, chunk, slot)
    cdef int64_t vector_size = kernels.lanes * kernels.real_size
    if not worker.started:
        start_worker(worker, s.scratch, s.problem)
        memset(recent, 0, recent_size(s) * kernels.real_size)
        block.loss_lanes = recent
        block.weight_lanes = recent + vector_size
        block.intercept_lanes = recent + 2 * vector_size
        block.gradient = fr_lines(recent + s.n_lanes * kernels.real_size, s.stride)
    if not s.gradient_is_recent:
        block.gradient.data = sums + s.n_lanes
    if s.problem.sparse or not s.gradient_is_recent:  # else the first fold overwrites them
        memset(sums, 0, s.levels_at * sizeof(double))
    return sums


cdef inline void fold_pairs(
    const Sums *s, int64_t row, double *recent, double *sums
) noexcept nogil:
    """As `fold_row` in sparse.h, for the cells of Gram matrices that one row of [X 1] adds to."""
    cdef const Problem *p = s.problem
    cdef int64_t begin = index_at(p.indptr, row), end = index_at(p.indptr, row + 1)
    cdef int64_t gram, first, second, line, at
    for gram in range(s.n_grams):
        for first in range(begin, end + 1):
            line = index_at(p.columns, first) if first < end else p.n_features
            for second in range(begin, first + 1):
                at = index_at(p.columns, second) if second < end else p.n_features
                at += (gram * (p.n_features + 1) + line) * s.stride
                sums[at] += recent[at]
                recent[at] = 0


cdef inline int64_t random_row(const fr_block *block, int64_t seed) noexcept nogil:
    return (<uint64_t>seed * 0x9E3779B97F4A7C15ULL >> 32) * block.n_samples >> 32


cdef inline void fold_recent(
    const Sums *s, fr_block *block, double *sums, int64_t end, bint is_first, bint is_last
) noexcept nogil:
    cdef const fr_kernels *kernels = s.problem.kernels
    cdef int64_t row = random_row(block, end)
    if is_last or not s.problem.sparse:
        kernels.fold(block.loss_lanes, sums, recent_size(s), s.problem.sparse or not is_first)
        return
    kernels.fold(block.loss_lanes, sums, s.n_lanes, True)
    if s.gradient_is_recent and s.n_grams:
        fold_pairs(s, end - block.n_samples + row, <double *>block.gradient.data, sums + s.n_lanes)
    elif s.gradient_is_recent:
        block.n_outputs = gradient_lines(s.problem)
        kernels.fold_row(block, s.plan.backward, row, sums + s.n_lanes)
        block.n_outputs = s.problem.n_outputs


cdef inline double *add_up_lanes(const Sums *s) noexcept nogil:
    """Return the total, which now starts with one number for each vector of lanes."""
    cdef double *total = sums_of(s, 0, 0)
    cdef int64_t k, i, lanes = s.problem.kernels.lanes
    cdef double even, odd
    if lanes == 1:
        return total
    for k in range(2 + s.problem.n_outputs + s.n_losses):
        even = odd = 0
        for i in range(k * lanes, (k + 1) * lanes, 2):
            even += total[i]
            odd += total[i + 1]
        total[k] = even + odd
    return total


cdef inline double pairwise_sum(const double *terms, int64_t n) noexcept nogil:
    if n == 1:
        return terms[0]
    return pairwise_sum(terms, n // 2) + pairwise_sum(terms + n // 2, n - n // 2)


cdef inline double add_up_losses(const Sums *s, double divisor) noexcept nogil:
    """After `add_up_lanes`: return the whole loss, and write each model's if that is wanted."""
    cdef const Problem *p = s.problem
    cdef const double *total = sums_of(s, 0, 0)
    cdef const double *losses = total + 2 + p.n_outputs if s.n_losses else total
    cdef int64_t n_models = p.n_outputs // max(p.model_size, 1) if p.model_losses != NULL else 1
    cdef int64_t model, n_each = s.n_losses // n_models if s.n_losses else 1
    cdef double whole = 0, own
    for model in range(n_models):
        own = pairwise_sum(losses + model * n_each, n_each) / divisor
        whole += own
        if p.model_losses != NULL:
            p.model_losses[model] = own
    return whole


cdef inline bint write_gradient(const Sums *s, double factor, void *out) noexcept nogil:
    """Write it as reals, shaped as coef, and say whether it is finite."""
    cdef const Problem *p = s.problem
    cdef const double *lines = sums_of(s, 0, 0) + s.n_lanes
    cdef int64_t k, line_size = p.n_features * p.kernels.real_size
    cdef fr_lines by_feature = fr_lines(s.scratch.coef.data, s.stride)
    cdef bint finite = True
    if s.plan.backward == FR_SPARSE_BY_FEATURE:  # the transposed coef has served, and has the room
        return transpose_model(
            p.kernels, gradient_lines(p), fr_lines(out, p.n_features), by_feature, lines, factor,
            s.scratch.n_transposing,
        )
    for k in range(gradient_lines(p)):
        finite &= p.kernels.scale(
            lines + k * s.stride, factor, <char *>out + k * line_size, p.n_features
        )
    return finite


cdef inline bint write_grams(const Sums *s, bint has_gradient, double *out) noexcept nogil:
    """Write them as doubles, with both triangles, and say whether they are finite."""
    cdef int64_t size = s.problem.n_features + 1, _gram, band, row, column
    cdef const double *lines = sums_of(s, 0, 0) + s.n_lanes
    cdef double value
    cdef bint finite = True
    for _gram in range(s.n_grams):
        for band in range(0, size, 32):  # keeps the transposed accesses in cache
            for row in range(band, size):
                for column in range(band, min(band + 32, row + 1)):
                    value = lines[row * s.stride + column]
                    if s.problem.sparse:
                        value += lines[column * s.stride + row]
                    out[row * size + column] = out[column * size + row] = value
        for row in range(size):
            finite &= isfinite(out[row * size + row]) != 0
        lines += size * s.stride
        out += size * size
    if has_gradient:
        finite &= s.problem.kernels.scale(lines, 1, out, size)
    return finite
