"""The fused loops over X. Each returns the trouble that it met, as flags."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from ._blocks cimport (
    CORRUPT,
    NO_MEMORY,
    NOT_FINITE,
    ODD_WEIGHTS,
    SUSPECT,
    Scratch,
    Worker,
    allocate,
    lay_out,
    load_block,
    place_coef,
    release,
    start_worker,
    trouble_met,
    worker_of,
)
from ._feed cimport reserve, round_up
from ._native cimport (
    FR_EXP_LOG_COST,
    FR_LOGISTIC,
    FR_SIGMOID,
    FR_SLOTS_PER_THREAD,
    FR_SPARSE_BY_FEATURE,
    FR_SQUARED,
    FR_SQUARED_COST,
    c_bool,
    fr_block,
    fr_job,
    fr_kernels,
    fr_lines,
)
from ._plan cimport Plan, make_plan
from ._runtime cimport count_threads, run

cnp.import_array()

# This many rows may add into one float64 sum and stay within 1e-13.
cdef int64_t LONGEST_CHAIN = 2048
# Weights that sum to within this factor of 1 neither underflow nor overflow in float32.
cdef double WEIGHT_RANGE = 2.0 ** 50
cdef enum:
    STACK_SCRATCH_BYTES = 16 * 1024


# The sums have one form at all three levels (recent blocks, one chunk, the whole pass): a vector
# of lanes for the loss, one for the weight and one for each intercept, then the gradient's lines.
cdef struct Sums:
    int64_t n_lanes, stride, size
    bint gradient_is_recent  # else it adds straight into the chunk's sums
    int64_t recent_at, total_at
    int64_t slot_at[FR_SLOTS_PER_THREAD]


cdef struct Pass:
    Problem *problem
    fr_loss loss
    Plan plan
    Scratch scratch
    Sums sums
    char *probabilities


cdef c_bool loss_of_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Pass *job = <Pass *>context
    cdef const fr_kernels *kernels = job.problem.kernels
    cdef Worker *worker = worker_of(&job.scratch, slot)
    cdef fr_block *block = &worker.block
    cdef double *sums = start_sums(job, chunk, slot)
    cdef int64_t start = chunk * job.plan.chunk_rows, until_fold = job.plan.fold_blocks
    cdef int64_t end = min(start + job.plan.chunk_rows, job.problem.n_samples)
    cdef bint valid = True, is_first = True
    while start < end:
        if not load_block(worker, job.problem, &job.plan, start, end):
            return False
        kernels.forward[<int>job.plan.forward](block)
        kernels.finish_scores(block)
        valid &= kernels.loss[<int>job.loss](block)
        kernels.backward[<int>job.plan.backward](block)

        start += block.n_samples
        until_fold -= 1
        if until_fold == 0 or start == end:
            fold_recent(job, block, sums, start, is_first, start == end)
            until_fold, is_first = job.plan.fold_blocks, False
    worker.trouble |= 0 if valid else SUSPECT
    return True


cdef c_bool proba_of_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Pass *job = <Pass *>context
    cdef const fr_kernels *kernels = job.problem.kernels
    cdef Worker *worker = worker_of(&job.scratch, slot)
    cdef fr_block *block = &worker.block
    cdef int64_t start = chunk * job.plan.chunk_rows, n_outputs = job.problem.n_outputs
    cdef int64_t end = min(start + job.plan.chunk_rows, job.problem.n_samples)
    cdef char *out
    if not worker.started:
        start_worker(worker, &job.scratch, job.problem)
    while start < end:
        if not load_block(worker, job.problem, &job.plan, start, end):
            return False
        kernels.forward[<int>job.plan.forward](block)
        kernels.finish_scores(block)
        if not kernels.all_finite(block.scores, n_outputs, block.n_samples):
            worker.trouble |= NOT_FINITE
            return False
        out = job.probabilities + start * n_outputs * kernels.real_size
        if job.loss == FR_LOGISTIC:
            kernels.apply[<int>FR_SIGMOID](block.scores.data, out, block.n_samples)
        else:
            kernels.softmax_across(block.scores, n_outputs, block.n_samples, False)
            kernels.transpose(
                block.scores, n_outputs, block.n_samples, fr_lines(out, n_outputs), &block.ahead
            )
        start += block.n_samples
    return True


cdef inline double *sums_of(const Pass *job, int64_t chunk, int slot) noexcept nogil:
    """The first chunk's sums become the total; the others are merged into it."""
    if chunk == 0:
        return <double *>(job.scratch.shared + job.sums.total_at)
    cdef char *scratch = <char *>worker_of(&job.scratch, slot)
    return <double *>(scratch + job.sums.slot_at[slot % FR_SLOTS_PER_THREAD])


cdef inline int64_t recent_size(const Sums *sums) noexcept nogil:
    return sums.size if sums.gradient_is_recent else sums.n_lanes


cdef inline double *start_sums(Pass *job, int64_t chunk, int slot) noexcept nogil:
    cdef const fr_kernels *kernels = job.problem.kernels
    cdef Worker *worker = worker_of(&job.scratch, slot)
    cdef fr_block *block = &worker.block
    cdef char *recent = <char *>worker + job.sums.recent_at
    cdef double *sums = sums_of(job, chunk, slot)
    cdef int64_t vector_size = kernels.lanes * kernels.real_size
    if not worker.started:
        start_worker(worker, &job.scratch, job.problem)
        memset(recent, 0, recent_size(&job.sums) * kernels.real_size)
        block.loss_lanes = recent
        block.weight_lanes = recent + vector_size
        block.intercept_lanes = recent + 2 * vector_size
        block.gradient = fr_lines(recent + job.sums.n_lanes * kernels.real_size, job.sums.stride)
    if not job.sums.gradient_is_recent:
        block.gradient.data = sums + job.sums.n_lanes
    if job.problem.sparse or not job.sums.gradient_is_recent:
        memset(sums, 0, job.sums.size * sizeof(double))
    return sums


cdef inline void fold_recent(
    const Pass *job, fr_block *block, double *sums, int64_t seed, bint is_first, bint is_last
) noexcept nogil:
    cdef const fr_kernels *kernels = job.problem.kernels
    cdef uint64_t scrambled = <uint64_t>seed * 0x9E3779B97F4A7C15ULL >> 32
    cdef int64_t row = scrambled * block.n_samples >> 32
    if is_last or not job.problem.sparse:
        kernels.fold(block.loss_lanes, sums, recent_size(&job.sums), job.problem.sparse or not is_first)
        return
    kernels.fold(block.loss_lanes, sums, job.sums.n_lanes, True)
    if job.sums.gradient_is_recent:
        kernels.fold_row(block, job.plan.backward, row, sums + job.sums.n_lanes)


cdef void merge_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Pass *job = <Pass *>context
    if chunk > 0:
        job.problem.kernels.merge(sums_of(job, chunk, slot), sums_of(job, 0, 0), job.sums.size)


cdef void lay_out_sums(Pass *job) noexcept nogil:
    cdef const Problem *p = job.problem
    cdef Sums *sums = &job.sums
    cdef int64_t *thread_size = &job.scratch.thread_size
    cdef int own
    sums.n_lanes = (2 + p.n_outputs) * p.kernels.lanes
    if job.plan.backward == FR_SPARSE_BY_FEATURE:
        sums.stride = job.scratch.coef_room.stride
        sums.size = sums.n_lanes + p.n_features * sums.stride
    else:
        sums.stride = round_up(p.n_features, p.kernels.lanes)
        sums.size = sums.n_lanes + p.n_outputs * sums.stride
    if p.kernels.real_size == 8:
        sums.gradient_is_recent = job.plan.chunk_rows > LONGEST_CHAIN
    else:
        sums.gradient_is_recent = not p.sparse
    sums.total_at = reserve(&job.scratch.shared_size, sums.size * sizeof(double))
    sums.recent_at = reserve(thread_size, recent_size(sums) * p.kernels.real_size)
    for own in range(min(job.plan.n_chunks - 1, FR_SLOTS_PER_THREAD)):
        sums.slot_at[own] = reserve(thread_size, sums.size * sizeof(double))


cdef inline double sum_of_pairs(const double *values, int64_t n) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef int64_t i
    for i in range(0, n, 2):
        even += values[i]
        odd += values[i + 1]
    return even + odd


cdef int write_gradient(const Pass *job, bint mean, Gradient *out) noexcept nogil:
    cdef const Problem *p = job.problem
    cdef const fr_kernels *kernels = p.kernels
    cdef double *total = sums_of(job, 0, 0)
    cdef double *lines = total + job.sums.n_lanes
    cdef double factor
    cdef int64_t k, lanes = kernels.lanes
    for k in range(2 + p.n_outputs):
        total[k] = sum_of_pairs(total + k * lanes, lanes)

    factor = 1 / total[1] if mean else 1
    out.loss = total[0] / total[1] if mean else total[0]
    cdef bint finite = isfinite(out.loss) != 0
    finite &= kernels.scale(total + 2, factor, out.intercept, p.n_outputs)
    if job.plan.backward == FR_SPARSE_BY_FEATURE:  # the transposed coef has served, and has the right size
        finite &= kernels.scale(lines, factor, job.scratch.coef.data, p.n_features * job.sums.stride)
        kernels.transpose(
            job.scratch.coef, p.n_features, p.n_outputs, fr_lines(out.coef, p.n_features), NULL
        )
    else:
        for k in range(p.n_outputs):
            finite &= kernels.scale(
                lines + k * job.sums.stride,
                factor,
                <char *>out.coef + k * p.n_features * kernels.real_size,
                p.n_features,
            )
    cdef bint weights_fit = 1 / WEIGHT_RANGE < total[1] < WEIGHT_RANGE
    return (0 if finite else NOT_FINITE) | (0 if weights_fit else ODD_WEIGHTS)


cdef int run_pass(Pass *job, fr_job *work, bint mean, Gradient *out, object n_threads) except -1:
    cdef int trouble
    cdef char stack[STACK_SCRATCH_BYTES]
    work.context, work.n_chunks, work.nanoseconds = job, job.plan.n_chunks, job.plan.nanoseconds
    _memory = allocate(&job.scratch, count_threads(work, n_threads), stack, sizeof(stack))
    place_coef(&job.scratch, job.problem, &job.plan)
    try:
        run(work, job.scratch.n_threads)
        trouble = trouble_met(&job.scratch)
        if trouble & NO_MEMORY:
            raise MemoryError("no room to convert a block of X")
        if out != NULL and not trouble & CORRUPT:
            trouble |= write_gradient(job, mean, out)
        return trouble
    finally:
        release(&job.scratch)


cdef int loss_pass(Problem *p, fr_loss loss, bint mean, Gradient *out, object n_threads) except -1:
    cdef Pass job
    cdef fr_job work
    job.problem, job.loss = p, loss
    make_plan(&job.plan, p, FR_SQUARED_COST if loss == FR_SQUARED else FR_EXP_LOG_COST, True)
    lay_out(&job.scratch, p, &job.plan)
    lay_out_sums(&job)
    work.map, work.merge, work.flush_subnormals = loss_of_chunk, merge_chunk, True
    return run_pass(&job, &work, mean, out, n_threads)


cdef int proba_pass(Problem *p, fr_loss loss, void *out, object n_threads) except -1:
    cdef Pass job
    cdef fr_job work
    job.problem, job.loss, job.probabilities = p, loss, <char *>out
    make_plan(&job.plan, p, FR_EXP_LOG_COST, False)
    lay_out(&job.scratch, p, &job.plan)
    work.map, work.merge, work.flush_subnormals = proba_of_chunk, NULL, False
    return run_pass(&job, &work, False, NULL, n_threads)
