"""What each kind of sum does with one loaded block."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ._feed cimport double_lanes, round_up
from ._native cimport (
    FR_COL_MAJOR,
    FR_SOFTMAX,
    FR_SOFTMAX_ROWS,
    FR_SPARSE_BY_FEATURE,
    FR_SQUARED,
    fr_block,
    fr_kernels,
    fr_lines,
    fr_loss,
)
from ._plan cimport Plan
from ._problem cimport (
    CURVED_SQUARES,
    DUAL_STEP,
    GRADIENT,
    GRAM_AND_GRADIENT,
    HESSIAN_PRODUCT,
    PAIR_GRAMS,
    Y_TIMES_X,
    Problem,
    Summand,
    gradient_lines,
    outputs_per_model,
)


cdef struct Summing:
    const Problem *problem
    const Plan *plan
    fr_loss loss
    Summand summand
    int64_t n_grams


cdef inline int64_t outputs_per_loss(const Problem *p, fr_loss loss) noexcept nogil:
    """How many outputs the loss couples."""
    return outputs_per_model(p) if loss == FR_SOFTMAX or loss == FR_SOFTMAX_ROWS else 1


cdef inline void *line_of(const fr_kernels *kernels, fr_lines lines, int64_t i) noexcept nogil:
    return <char *>lines.data + i * lines.stride * kernels.real_size


cdef inline void forward(const Problem *p, const Plan *plan, fr_block *block) noexcept nogil:
    cdef int64_t n_features = block.n_features
    if p.has_zero_coef:  # a combination of no columns leaves the intercepts
        block.n_features = 0
        p.kernels.forward[<int>FR_COL_MAJOR](block)
        block.n_features = n_features
        return
    p.kernels.forward[<int>plan.forward](block)
    if p.factors != NULL:
        p.kernels.forward_levels(block)


cdef inline void backward(const Problem *p, const Plan *plan, fr_block *block) noexcept nogil:
    p.kernels.backward[<int>plan.backward](block)
    if p.factors != NULL:
        p.kernels.backward_levels(block)


cdef inline void forward_stack(const Summing *job, fr_block *block, int64_t first) noexcept nogil:
    """The scores of all outputs. Those from `first` on are models', and get the offset."""
    cdef const fr_kernels *kernels = job.problem.kernels
    cdef void *scores = block.scores.data
    cdef int64_t n_all = block.n_outputs
    forward(job.problem, job.plan, block)
    while first < n_all:
        block.scores.data = line_of(kernels, fr_lines(scores, block.scores.stride), first)
        block.n_outputs = outputs_per_model(job.problem) if block.offset.data else n_all - first
        kernels.finish_scores(block)
        first += block.n_outputs
    block.scores.data, block.n_outputs = scores, n_all


cdef inline void backward_stack(const Summing *job, fr_block *block) noexcept nogil:
    """The backward product of the outputs that are not held."""
    cdef const fr_kernels *kernels = job.problem.kernels
    cdef int64_t n_all = block.n_outputs, n = gradient_lines(job.problem)
    cdef int64_t line_size = block.scores.stride * kernels.real_size
    if n == 0:
        return
    block.n_outputs = n
    if n < n_all and job.plan.backward == FR_SPARSE_BY_FEATURE:  # it reads whole vectors of outputs
        block.n_outputs = min(n_all, round_up(n, double_lanes(kernels)))
        memset(line_of(kernels, block.scores, n), 0, (block.n_outputs - n) * line_size)
    backward(job.problem, job.plan, block)
    block.n_outputs = n_all


cdef inline const void *weight_of(
    const fr_kernels *kernels, const fr_block *block, int64_t model
) noexcept nogil:
    if not block.weight_stride:
        return block.weight
    return line_of(kernels, fr_lines(<void *>block.weight, block.weight_stride), model)


cdef inline bint add_losses(const Summing *job, fr_block *block) noexcept nogil:
    """Each loss has lanes of its own. That tells models apart, and keeps float32's chains short."""
    cdef const fr_kernels *kernels = job.problem.kernels
    cdef int64_t width = outputs_per_loss(job.problem, job.loss), first = 0, own = 0
    cdef int64_t model = 0
    cdef int64_t vector_size = kernels.lanes * kernels.real_size
    cdef bint valid = True
    if width == block.n_outputs:
        return kernels.loss[<int>job.loss](block)
    cdef fr_block part = block[0]
    part.n_outputs = width
    part.loss_lanes = <char *>block.intercept_lanes + block.n_outputs * vector_size
    while first < block.n_outputs:
        part.scores.data = line_of(kernels, block.scores, first)
        part.y.data = line_of(kernels, block.y, model if job.problem.has_y_by_model else own)
        part.weight = weight_of(kernels, block, model)
        part.intercept_lanes = <char *>block.intercept_lanes + first * vector_size
        valid &= kernels.loss[<int>job.loss](&part)
        part.loss_lanes = <char *>part.loss_lanes + vector_size
        part.weight_lanes = line_of(kernels, block.scores, block.n_outputs)  # the spare line
        first += width
        own = own + width if own + width < outputs_per_model(job.problem) else 0
        model += own == 0
    block.ahead = part.ahead
    return valid


cdef inline bint add_gradient(const Summing *job, fr_block *block) noexcept nogil:
    forward_stack(job, block, 0)
    cdef bint valid = add_losses(job, block)
    backward_stack(job, block)
    return valid


cdef inline bint add_y_times_X(const Summing *job, fr_block *block) noexcept nogil:
    cdef const fr_kernels *kernels = job.problem.kernels
    memset(block.scores.data, 0, block.n_outputs * block.scores.stride * kernels.real_size)
    block.offset = block.y
    kernels.finish_scores(block)
    backward(job.problem, job.plan, block)
    return kernels.all_finite(block.scores, block.n_outputs, block.n_samples)


cdef inline void write_per_row(const Problem *p, fr_block *block, int64_t start) noexcept nogil:
    cdef int64_t k, size = p.kernels.real_size
    for k in range(p.n_outputs):
        memcpy(
            p.per_row + (k * p.n_samples + start) * size,
            <char *>block.scores.data + k * block.scores.stride * size,
            block.n_samples * size,
        )


cdef inline void add_curvature(const Summing *job, fr_block *block) noexcept nogil:
    cdef const fr_kernels *kernels = job.problem.kernels
    if job.loss != FR_SQUARED:
        forward(job.problem, job.plan, block)
        kernels.finish_scores(block)
    kernels.curvature(block, job.loss, job.summand == PAIR_GRAMS)
    if job.n_grams:
        kernels.gram(block, job.plan.backward, job.summand == PAIR_GRAMS)
        return
    if job.summand == CURVED_SQUARES:  # of the copy that `plan_sum` asked for
        if job.problem.sparse:
            kernels.square(fr_lines(<void *>block.values, 0), 1, block.row_starts[block.n_samples])
        elif job.plan.backward == FR_COL_MAJOR:
            kernels.square(block.X[<int>job.plan.backward], block.n_features, block.n_samples)
        else:
            kernels.square(block.X[<int>job.plan.backward], block.n_samples, block.n_features)
    backward(job.problem, job.plan, block)


cdef inline bint add_gram_and_gradient(const Summing *job, fr_block *block) noexcept nogil:
    cdef fr_block curved = block[0]
    cdef double *grams = <double *>block.gradient.data
    # The gradient alone counts the weight and the intercept's sum; these go to the spare line.
    curved.weight_lanes = curved.intercept_lanes = <double *>block.scores.data + block.scores.stride
    add_curvature(job, &curved)
    block.ahead = curved.ahead
    block.gradient.data = grams + (block.n_features + 1) * block.gradient.stride
    cdef bint valid = add_gradient(job, block)
    block.gradient.data = grams
    return valid


cdef inline void add_hessian_product(const Summing *job, fr_block *block) noexcept nogil:
    cdef int64_t n = gradient_lines(job.problem), width = outputs_per_loss(job.problem, job.loss)
    forward_stack(job, block, n)
    job.problem.kernels.hessian_product(block, job.loss, width, n // width)
    backward_stack(job, block)


cdef inline void add_dual_step(const Summing *job, fr_block *block) noexcept nogil:
    """With `model_losses`, the models' costs have lanes of their own, and then their counts."""
    cdef const Problem *p = job.problem
    cdef int64_t model, spacing = gradient_lines(p), n_models = spacing // p.model_size
    cdef int64_t vector_size = p.kernels.lanes * p.kernels.real_size
    cdef char *own_lanes = <char *>block.intercept_lanes + block.n_outputs * vector_size
    forward_stack(job, block, spacing)
    cdef fr_block part = block[0]
    for model in range(n_models):
        part.scores.data = line_of(p.kernels, block.scores, model * p.model_size)
        part.weight = weight_of(p.kernels, block, model)
        part.intercept_lanes = <char *>block.intercept_lanes + model * p.model_size * vector_size
        if p.model_losses != NULL:
            part.loss_lanes = own_lanes + model * vector_size
            part.weight_lanes = own_lanes + (n_models + model) * vector_size
        p.kernels.dual_step(&part, job.loss, p.model_size, spacing)
    backward_stack(job, block)


cdef inline bint add_summand(const Summing *job, fr_block *block) noexcept nogil:
    """False if an input looks invalid."""
    if job.summand == GRADIENT:
        return add_gradient(job, block)
    if job.summand == GRAM_AND_GRADIENT:
        return add_gram_and_gradient(job, block)
    if job.summand == Y_TIMES_X:
        return add_y_times_X(job, block)
    if job.summand == HESSIAN_PRODUCT:
        add_hessian_product(job, block)
    elif job.summand == DUAL_STEP:
        add_dual_step(job, block)
    else:
        add_curvature(job, block)
    return True
