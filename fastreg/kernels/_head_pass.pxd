"""Shares the pass of a last layer among threads, by rows or by classes, and merges their sums."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from ._feed cimport divide_up, reserve
from ._head_panel cimport Panel, output_lines
from ._head_plan cimport (
    BLOCK_CLASSES,
    Layer,
    LayerPlan,
    Places,
    has_gradient,
    lay_out_layer,
    plan_layer,
)
from ._head_steps cimport (
    differentiate_block,
    finish_softmax,
    pack_strip,
    score_block,
    write_X_gradient,
)
from ._native cimport FR_CACHE_LINE, FR_MAX_THREADS, FR_SLOTS_PER_THREAD, c_bool, fr_job, fr_team
from ._runtime cimport run_on


cdef enum:
    # A shorter pass ends before a team of threads has gathered.
    WORTH_SHARING_NANOSECONDS = 30 * 1000

ctypedef c_bool (*Step)(void *, int64_t, int) noexcept nogil


cdef struct Pass:
    Layer layer
    LayerPlan plan
    Places at
    fr_team team
    int n_threads
    char *zeros
    char *panel  # the one that threads share, if they own classes
    char *threads
    int64_t thread_size
    double *coef_sums
    int64_t start  # of the shared panel
    double loss
    bint is_invalid


cdef inline void open_panel(Panel *s, const Pass *w, int slot) noexcept nogil:
    memset(s, 0, sizeof(Panel))
    s.layer, s.plan, s.at, s.zeros = &w.layer, &w.plan, &w.at, w.zeros
    s.thread = w.threads + slot // FR_SLOTS_PER_THREAD * w.thread_size
    s.slot = s.thread + w.at.thread_size + slot % FR_SLOTS_PER_THREAD * w.at.slot_size
    s.memory = w.panel if w.plan.by_classes else s.thread + w.thread_size - w.at.panel_size
    s.start, s.n_rows = w.start, min(w.plan.panel_rows, w.layer.n_samples - w.start)
    s.product.score_sums = <double *>(s.thread + w.at.score_sums)
    s.head.kept, s.head.spread = 1 - w.layer.smoothing, w.layer.smoothing / w.layer.n_classes
    s.head.scale = w.layer.scale


cdef inline c_bool conclude(Pass *w, const Panel *s, bint valid) noexcept nogil:
    (<double *>s.slot)[0] = s.head.loss
    if not valid:
        w.is_invalid = True
    return valid


cdef inline bint has_second_sweep(const Layer *p) noexcept nogil:
    """Softmax scores all classes in a first sweep; a sigmoid needs only the second."""
    return p.sigmoid or has_gradient(p)


cdef inline c_bool rows_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Pass *w = <Pass *>context
    cdef int64_t first = chunk * w.plan.chunk_size, strip, block
    cdef int64_t end = min(first + w.plan.chunk_size, w.layer.n_samples)
    cdef bint valid = True
    cdef Panel s
    open_panel(&s, w, slot)
    s.start = first
    while valid and s.start < end:
        s.n_rows = min(w.plan.panel_rows, end - s.start)
        for strip in range(divide_up(s.n_rows, w.plan.strip)):
            pack_strip(&s, strip)
        if not w.layer.sigmoid:
            for block in range(w.plan.n_blocks):
                valid &= score_block(&s, block)
            finish_softmax(&s)
        if has_second_sweep(&w.layer):
            for block in range(w.plan.n_blocks):
                valid &= differentiate_block(&s, block, block == 0, s.start == first)
            write_X_gradient(&s, False)
        s.start += s.n_rows
    return conclude(w, &s, valid)


cdef inline c_bool pack_chunk(void *context, int64_t strip, int slot) noexcept nogil:
    cdef Panel s
    open_panel(&s, <Pass *>context, slot)
    pack_strip(&s, strip)
    return True


cdef inline c_bool sweep_classes(Pass *w, int64_t chunk, int slot, bint is_second) noexcept nogil:
    cdef int64_t first = chunk * w.plan.chunk_size, block
    cdef bint valid = True
    cdef Panel s
    open_panel(&s, w, slot)
    for block in range(first, min(first + w.plan.chunk_size, w.plan.n_blocks)):
        if is_second:
            valid &= differentiate_block(&s, block, block == first, s.start == 0)
        else:
            valid &= score_block(&s, block)
    return conclude(w, &s, valid)


cdef inline c_bool first_sweep_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    return sweep_classes(<Pass *>context, chunk, slot, False)


cdef inline c_bool second_sweep_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    return sweep_classes(<Pass *>context, chunk, slot, True)


cdef inline void merge_chunk(void *context, int64_t chunk, int slot) noexcept nogil:
    cdef Pass *w = <Pass *>context
    cdef Panel s
    open_panel(&s, w, slot)
    w.loss += (<double *>s.slot)[0]
    if w.plan.by_classes:
        write_X_gradient(&s, chunk > 0)
    else:
        w.layer.kernels.fold(s.slot + FR_CACHE_LINE, w.coef_sums, w.at.coef_sums_size, chunk > 0)


cdef inline void write_coef_sums(const Pass *w) noexcept nogil:
    """They are laid out as a slot is, after its loss."""
    cdef const Layer *p = &w.layer
    cdef int64_t k, size = p.kernels.real_size
    cdef const double *sums
    if p.coef_gradient.source.data != NULL:
        sums = w.coef_sums + (w.at.coef_gradient.at - FR_CACHE_LINE) // size
        for k in range(p.n_classes):
            p.kernels.scale(sums, 1, output_lines(p, &p.coef_gradient, k).data, p.n_features)
            sums += w.at.coef_gradient.stride
    if p.bias_gradient != NULL:
        sums = w.coef_sums + (w.at.bias_gradient - FR_CACHE_LINE) // size
        p.kernels.scale(sums, 1, p.bias_gradient, p.n_classes)


cdef inline int run_step(Pass *w, Step step, int64_t n_chunks, bint merges) except -1:
    cdef fr_job job = fr_job(w, n_chunks, w.plan.nanoseconds, step, NULL)
    if merges:
        job.merge = merge_chunk
    return 0 if w.is_invalid else run_on(w.team, &job, min(w.n_threads, n_chunks))


cdef inline int run_by_classes(Pass *w) except -1:
    cdef Panel s
    while w.start < w.layer.n_samples and not w.is_invalid:
        open_panel(&s, w, 0)
        run_step(w, pack_chunk, divide_up(s.n_rows, w.plan.strip), False)
        if not w.layer.sigmoid:
            run_step(w, first_sweep_chunk, w.plan.n_chunks, False)
            finish_softmax(&s)
            w.loss += s.head.loss
        if has_second_sweep(&w.layer):
            run_step(w, second_sweep_chunk, w.plan.n_chunks, True)
        PyErr_CheckSignals()
        w.start += s.n_rows
    return 0


cdef inline cnp.ndarray aligned(
    int ndim, cnp.npy_intp *shape, int dtype, int64_t size, bint zeroed
):
    """An array that starts on a cache line. NumPy's large ones lie in huge pages, which cost far
    less to touch for the first time."""
    cdef cnp.npy_intp n_bytes = size * cnp.PyArray_MultiplyList(shape, ndim) + FR_CACHE_LINE
    cdef cnp.ndarray memory, array
    if zeroed:
        memory = cnp.PyArray_ZEROS(1, &n_bytes, cnp.NPY_UINT8, 0)
    else:
        memory = cnp.PyArray_EMPTY(1, &n_bytes, cnp.NPY_UINT8, 0)
    cdef char *start = memory.data + (-<uintptr_t>memory.data & (FR_CACHE_LINE - 1))
    array = cnp.PyArray_SimpleNewFromData(ndim, shape, dtype, start)
    cnp.set_array_base(array, memory)
    return array


cdef inline int run_pass(Pass *w) except -1:
    """`w` has its layer and its team, and is otherwise zeros. Look at `is_invalid` afterwards."""
    plan_layer(&w.plan, &w.layer)
    lay_out_layer(&w.at, &w.layer, &w.plan)
    w.n_threads = min(w.team.size, w.plan.n_chunks, FR_MAX_THREADS)
    if w.plan.nanoseconds < WORTH_SHARING_NANOSECONDS:
        w.n_threads = 1
    w.thread_size = w.at.thread_size + FR_SLOTS_PER_THREAD * w.at.slot_size
    w.thread_size += 0 if w.plan.by_classes else w.at.panel_size

    cdef int64_t size = 0
    reserve(&size, max(w.plan.panel_rows, BLOCK_CLASSES) * w.layer.kernels.real_size)
    cdef int64_t panel = reserve(&size, w.at.panel_size if w.plan.by_classes else 0)
    cdef int64_t coef_sums = reserve(&size, w.at.coef_sums_size * sizeof(double))
    cdef int64_t threads = reserve(&size, w.n_threads * w.thread_size)
    cdef cnp.ndarray scratch = aligned(0, NULL, cnp.NPY_UINT8, size, False)
    w.zeros, w.panel, w.threads = scratch.data, scratch.data + panel, scratch.data + threads
    w.coef_sums = <double *>(scratch.data + coef_sums)
    memset(w.zeros, 0, panel)
    if w.plan.by_classes:
        return run_by_classes(w)
    run_step(w, rows_chunk, w.plan.n_chunks, True)
    write_coef_sums(w)
    return 0
