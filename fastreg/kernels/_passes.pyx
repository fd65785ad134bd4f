"""The fused loops over X. Each pass returns the trouble that it met, as flags."""

cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport UINT32_MAX, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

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
    place_scratch,
    release,
    scratch_size,
    start_worker,
    trouble_met,
    worker_of,
)
from ._level_sums cimport write_level_gradient, write_level_grams
from ._levels cimport (
    Levels,
    fold_levels,
    lay_out_levels,
    load_levels,
    place_levels,
    plan_levels,
    split_off_levels,
    start_levels,
)
from ._native cimport (
    FR_EXP_LOG_COST,
    FR_FLOAT32,
    FR_SIGMOID,
    FR_SOFTMAX,
    FR_SPARSE_BY_FEATURE,
    FR_SQUARED,
    FR_SQUARED_COST,
    c_bool,
    fr_block,
    fr_job,
    fr_kernels,
    fr_lines,
    fr_strided,
)
from ._plan cimport Plan, make_plan
from ._problem cimport (
    CURVED_SQUARES,
    DUAL_STEP,
    GRADIENT,
    GRAM,
    GRAM_AND_GRADIENT,
    HESSIAN_PRODUCT,
    PAIR_GRAMS,
    gradient_lines,
)
from ._runtime cimport allowed_threads, count_threads, run, run_to_the_end, usable_threads
from ._summands cimport Summing, add_summand, forward, line_of, outputs_per_loss, write_per_row
from ._sums cimport (
    Sums,
    add_up_lanes,
    add_up_losses,
    fold_recent,
    lay_out_sums,
    random_row,
    start_chunk,
    sums_of,
    write_gradient,
    write_grams,
)

cnp.import_array()

cdef enum:
    STACK_SCRATCH_BYTES = 16 * 1024

# Smaller weights could make tiny losses underflow.
cdef double SMALLEST_MEAN_WEIGHT = 2.0 ** -24


cdef struct Pass:
    Problem *problem  # beside factors, that of the numeric columns
    Levels levels
    Plan plan
    Scratch scratch

    Summing summing
    Sums sums

    fr_loss loss
    Prediction prediction
    char *predictions

    char stack[STACK_SCRATCH_BYTES]  # spares a small pass an allocation


cdef inline bint load(const Pass *job, Worker *worker, int64_t start, int64_t end) noexcept nogil:
    """False if the pass must stop."""
    if not load_block(worker, job.problem, &job.plan, start, end):
        return False
    if job.problem.factors == NULL or load_levels(&worker.block, job.problem, start):
        return True
    worker.trouble |= CORRUPT
    return False


cdef c_bool sum_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Pass *job = <Pass *>context
    cdef Worker *worker = worker_of(&job.scratch, slot)
    cdef fr_block *block = &worker.block
    cdef bint is_new = not worker.started
    cdef double *sums = start_chunk(&job.sums, chunk, slot)
    cdef int64_t start = chunk * job.plan.chunk_rows, until_fold = job.plan.fold_blocks
    cdef int64_t end = min(start + job.plan.chunk_rows, job.problem.n_samples)
    cdef double *level_sums = sums + job.sums.levels_at
    cdef bint is_first = True
    start_levels(&job.levels, worker, is_new, level_sums)
    while start < end:
        if not load(job, worker, start, end):
            return False
        if not add_summand(&job.summing, block):
            worker.trouble |= SUSPECT
        if job.problem.per_row != NULL:
            write_per_row(job.problem, block, start)
        start += block.n_samples
        until_fold -= 1
        if job.levels.recent_at:
            fold_levels(&job.levels, block, level_sums, random_row(block, start), start == end)
        if until_fold == 0 or start == end:
            fold_recent(&job.sums, block, sums, start, is_first, start == end)
            until_fold, is_first = job.plan.fold_blocks, False
    return True


cdef void merge_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef const Sums *sums = &(<Pass *>context).sums
    if chunk > 0:
        sums.problem.kernels.merge(sums_of(sums, chunk, slot), sums_of(sums, 0, 0), sums.size)


cdef inline void write_widened(const Pass *job, fr_block *block, int64_t start) noexcept nogil:
    """Scores, or softmax's results. In float64 those sum to 1, and the tiny ones are kept."""
    cdef const fr_kernels *wide = job.problem.wide_kernels
    cdef int64_t _, n = block.n_outputs
    cdef fr_strided row = fr_strided(<char *>block.score_sums, 0, sizeof(float), FR_FLOAT32, False)
    cdef double *out = <double *>job.predictions + start * n
    job.problem.kernels.transpose(
        block.scores, n, block.n_samples, fr_lines(block.score_sums, n), &block.ahead
    )
    for _ in range(block.n_samples):
        wide.convert(&row, 1, n, fr_lines(out, 0))
        if job.prediction != SCORES:
            wide.softmax_along(out, out, n, job.prediction == LOG_PROBA)
        row.data += n * sizeof(float)
        out += n


cdef inline void write_predictions(const Pass *job, fr_block *block, int64_t start) noexcept nogil:
    cdef const fr_kernels *kernels = job.problem.kernels
    cdef int64_t n = block.n_samples, n_columns = block.n_outputs, size = kernels.real_size
    cdef char *scores = <char *>block.scores.data
    cdef void *line
    cdef int64_t k
    if n_columns == 1 and job.prediction == POSITIVE_PROBA:
        kernels.apply[<int>FR_SIGMOID](scores, job.predictions + start * size, n)
        return
    if n_columns == 1 and job.prediction == SCORES:
        memcpy(job.predictions + start * size, scores, n * size)
        return
    if n_columns == 1 and job.loss != FR_SOFTMAX:  # the first class has the score 0
        memcpy(scores + block.scores.stride * size, scores, block.scores.stride * size)
        memset(scores, 0, block.scores.stride * size)
        n_columns = 2
    if job.prediction == CLASS:
        kernels.top_outputs(block.scores, n_columns, n, <int64_t *>job.predictions + start)
        return
    if job.problem.wide_kernels != NULL:
        write_widened(job, block, start)
        return
    if job.prediction == POSITIVE_PROBA:
        for k in range(n_columns):
            line = line_of(kernels, block.scores, k)
            kernels.apply[<int>FR_SIGMOID](line, line, n)
    elif job.prediction != SCORES:
        kernels.softmax_across(block.scores, n_columns, n, job.prediction == LOG_PROBA)
    cdef fr_lines rows = fr_lines(job.predictions + start * n_columns * size, n_columns)
    kernels.transpose(block.scores, n_columns, n, rows, &block.ahead)


cdef c_bool predict_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Pass *job = <Pass *>context
    cdef const fr_kernels *kernels = job.problem.kernels
    cdef Worker *worker = worker_of(&job.scratch, slot)
    cdef fr_block *block = &worker.block
    cdef int64_t start = chunk * job.plan.chunk_rows
    cdef int64_t end = min(start + job.plan.chunk_rows, job.problem.n_samples)
    if not worker.started:
        start_worker(worker, &job.scratch, job.problem)
        start_levels(&job.levels, worker, True, NULL)
    while start < end:
        if not load(job, worker, start, end):
            return False
        forward(job.problem, &job.plan, block)
        kernels.finish_scores(block)
        if not kernels.all_finite(block.scores, block.n_outputs, block.n_samples):
            worker.trouble |= NOT_FINITE
            return False
        write_predictions(job, block, start)
        start += block.n_samples
    return True


cdef int write_sums(const Pass *job, bint mean, Gradient *out) noexcept nogil:
    cdef const Problem *p = job.problem
    cdef const double *total = add_up_lanes(&job.sums)
    cdef double factor = 1 / total[1] if mean else 1
    out.loss, out.weight = add_up_losses(&job.sums, total[1] if mean else 1), total[1]
    cdef bint finite = isfinite(out.loss) != 0
    finite &= p.kernels.scale(total + 2, factor, out.intercept, p.n_outputs)
    cdef bint has_gradient = job.summing.summand == GRAM_AND_GRADIENT
    cdef bint squared = job.summing.summand == CURVED_SQUARES
    if job.summing.n_grams and p.factors != NULL:
        finite &= write_level_grams(&job.levels, &job.sums, has_gradient, <double *>out.coef)
    elif job.summing.n_grams:
        finite &= write_grams(&job.sums, has_gradient, <double *>out.coef)
    elif p.factors != NULL:
        finite &= write_level_gradient(&job.levels, &job.sums, 0, factor, squared, out.coef)
    elif gradient_lines(p):
        finite &= write_gradient(&job.sums, factor, out.coef)
    cdef bint weights_fit = p.n_samples * SMALLEST_MEAN_WEIGHT < out.weight < INFINITY
    return (0 if finite else NOT_FINITE) | (0 if weights_fit else ODD_WEIGHTS)


cdef inline void share_out(Pass *job, fr_job *work) noexcept nogil:
    work.context, work.n_chunks, work.nanoseconds = job, job.plan.n_chunks, job.plan.nanoseconds


cdef inline void place_model(Pass *job) noexcept nogil:
    if job.problem.factors != NULL:
        place_levels(&job.levels, &job.scratch)
    place_coef(&job.scratch, job.problem, &job.plan)


cdef inline int conclude(const Pass *job, bint mean, Gradient *out) noexcept nogil:
    cdef int trouble = trouble_met(&job.scratch)
    if out != NULL and not trouble & (CORRUPT | NO_MEMORY):
        trouble |= write_sums(job, mean, out)
    return trouble


cdef int run_pass(Pass *job, fr_job *work, bint mean, Gradient *out, object n_threads) except -1:
    cdef int trouble
    share_out(job, work)
    cdef list kept = <list>job.problem.kept_scratch if job.problem.kept_scratch else None
    memory = allocate(
        &job.scratch, count_threads(work, n_threads), job.stack, sizeof(job.stack), kept
    )
    if job.plan.forward == FR_SPARSE_BY_FEATURE:
        job.scratch.n_transposing = allowed_threads(n_threads)
    place_model(job)
    try:
        run(work, job.scratch.n_threads)
        trouble = conclude(job, mean, out)
        if trouble & NO_MEMORY:
            raise MemoryError("no room for a block of X")
        return trouble
    finally:
        release(&job.scratch)
        if kept is not None and memory is not None:  # only now, as other threads may share the list
            kept.append(memory)


cdef inline void plan_sum(
    Pass *job, fr_job *work, Problem *p, fr_loss loss, Summand summand
) noexcept nogil:
    cdef int loss_cost = FR_SQUARED_COST if loss == FR_SQUARED else FR_EXP_LOG_COST
    cdef int64_t n_grams = summand in (GRAM, GRAM_AND_GRADIENT), n_losses = 0, n_lines
    cdef bint has_recent
    if summand == PAIR_GRAMS:
        n_grams = p.n_outputs * (p.n_outputs - 1) // 2
    elif summand == GRADIENT and p.n_outputs > outputs_per_loss(p, loss):
        n_losses = p.n_outputs // outputs_per_loss(p, loss)
    elif summand == DUAL_STEP and p.model_losses != NULL:
        n_losses = p.n_outputs // p.model_size
    elif summand == HESSIAN_PRODUCT:  # only the models take exponentials
        loss_cost = FR_SQUARED_COST + (loss_cost - FR_SQUARED_COST) * p.n_held // p.n_outputs
    p = split_off_levels(&job.levels, p)
    job.problem, job.summing = p, Summing(p, &job.plan, loss, summand, n_grams)
    if summand == CURVED_SQUARES and p.centre == NULL:
        p.X.in_place, p.X.has_copy = False, True
    make_plan(&job.plan, p, loss_cost, gradient_lines(p) > 0, n_grams)
    if p.factors != NULL:
        n_lines = summand == GRAM_AND_GRADIENT if n_grams else gradient_lines(p)
        plan_levels(&job.levels, &job.plan, n_lines, n_grams)
    lay_out(&job.scratch, p, &job.plan)
    lay_out_sums(&job.sums, p, &job.plan, &job.scratch, n_grams, n_losses, job.levels.size)
    if p.factors != NULL:
        has_recent = job.sums.gradient_is_recent and p.kernels.real_size == 8 and not n_grams
        lay_out_levels(&job.levels, &job.scratch, has_recent, job.plan.block_rows)
    work.map, work.merge = sum_chunk, merge_chunk


cdef int sum_pass(
    Problem *p, fr_loss loss, Summand summand, bint mean, Gradient *out, object n_threads
) except -1:
    cdef Pass job
    cdef fr_job work
    plan_sum(&job, &work, p, loss, summand)
    if job.levels.n_crossed > UINT32_MAX:
        raise MemoryError("no room for the cross tables of X's factors")
    return run_pass(&job, &work, mean, out, n_threads)


cdef int gradient_pass_nogil(
    Problem *p, fr_loss loss, bint mean, Gradient *out, int n_threads
) noexcept nogil:
    """Never takes the GIL, so Ctrl-C does not stop it. 0 threads are all that are allowed."""
    cdef Pass job
    cdef fr_job work
    p.avoids_python = True
    plan_sum(&job, &work, p, loss, GRADIENT)
    share_out(&job, &work)
    n_threads = usable_threads(&work, n_threads)
    cdef size_t size = scratch_size(&job.scratch, n_threads)
    cdef char *memory = <char *>job.stack if size <= sizeof(job.stack) else <char *>malloc(size)
    if memory == NULL:
        return NO_MEMORY
    place_scratch(&job.scratch, n_threads, memory)
    place_model(&job)
    run_to_the_end(&work, n_threads)
    cdef int trouble = conclude(&job, mean, out)
    release(&job.scratch)
    if memory != job.stack:
        free(memory)
    return trouble


cdef int prediction_pass(
    Problem *p, fr_loss loss, Prediction kind, void *out, object n_threads
) except -1:
    cdef Pass job
    cdef fr_job work
    p = split_off_levels(&job.levels, p)
    job.problem, job.loss, job.prediction, job.predictions = p, loss, kind, <char *>out
    cdef int cost = FR_SQUARED_COST if kind in (SCORES, CLASS) else FR_EXP_LOG_COST
    make_plan(&job.plan, p, cost, False, 0)
    if p.factors != NULL:
        plan_levels(&job.levels, &job.plan, 0, 0)
    lay_out(&job.scratch, p, &job.plan)
    if p.factors != NULL:
        lay_out_levels(&job.levels, &job.scratch, False, job.plan.block_rows)
    work.map, work.merge = predict_chunk, NULL
    return run_pass(&job, &work, False, NULL, n_threads)
