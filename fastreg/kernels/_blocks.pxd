"""Each thread's scratch memory, and the loading of one block of samples into it."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from ._ahead cimport look_ahead
from ._by_feature cimport transpose_model
from ._feed cimport (
    Feed,
    Room,
    double_lanes,
    lines_and_length,
    lines_in,
    read_block,
    read_columns,
    reserve,
    reserve_feed,
    reserve_lines,
    round_up,
    transpose_block,
)
from ._native cimport (
    FR_CACHE_LINE,
    FR_COL_MAJOR,
    FR_PANEL,
    FR_SLOTS_PER_THREAD,
    FR_SPARSE_BY_FEATURE,
    fr_block,
    fr_kernels,
    fr_layout,
    fr_lines,
    fr_strided,
)
from ._plan cimport Plan
from ._problem cimport RUN_ROWS, Problem


# What a pass can run into, as flags.
cdef enum:
    SUSPECT = 1  # an invalid input, or a score that overflowed
    CORRUPT = 2
    NO_MEMORY = 4
    NOT_FINITE = 8
    ODD_WEIGHTS = 16  # they are too small or too large to be worked with


# The start of a thread's scratch.
cdef struct Worker:
    bint started
    int trouble
    # For a sparse block, whose number of values is not known beforehand.
    char *spare
    int64_t spare_size
    void (*free_spare)(void *) noexcept nogil
    fr_block block


# Where things are: first what the threads share, then `thread_size` bytes for each.
cdef struct Scratch:
    char *shared
    int64_t shared_size, thread_size
    int n_threads
    int n_transposing  # threads for coef and the gradient, which need no scratch of their own
    Room scores, by_sample, coef_room
    int64_t by_sample_size
    int64_t row_starts_at, score_sums_at
    fr_lines coef


cdef inline void reserve_columns(
    Feed *feed, const fr_kernels *kernels, int64_t *size, int64_t rows
) noexcept nogil:
    if feed.source.data != NULL:
        reserve_feed(feed, kernels, size, rows, feed.layout != FR_COL_MAJOR)


cdef inline void lay_out(Scratch *s, Problem *p, const Plan *plan) noexcept nogil:
    """Reserve what every pass needs. The caller may reserve more before it calls `allocate`."""
    cdef const fr_kernels *kernels = p.kernels
    cdef int64_t *size = &s.thread_size
    cdef int64_t rows = plan.block_rows, stride
    s.shared_size = s.thread_size = 0
    s.by_sample, s.by_sample_size = Room(0, 0), 0
    reserve(size, sizeof(Worker))
    s.scores = reserve_lines(kernels, size, p.n_outputs + 1, rows)  # one spare, for predictions
    cdef bint has_score_sums = p.n_features > FR_PANEL or p.wide_kernels != NULL
    s.score_sums_at = reserve(size, p.n_outputs * s.scores.stride * sizeof(double) * has_score_sums)
    if not p.sparse:
        p.X.in_place = (p.X.in_place or plan.is_narrow) and not plan.copies_X
        p.X.has_copy |= p.centre != NULL
        reserve_feed(
            &p.X, kernels, size, rows, plan.forward != p.X.layout or plan.backward != p.X.layout
        )
    else:
        p.X.in_place &= p.centre == NULL
        s.row_starts_at = reserve(size, (rows + 1) * sizeof(int64_t))
    if plan.aligns_coef:
        s.coef_room = reserve_lines(kernels, &s.shared_size, p.n_outputs, p.n_features)
    if plan.forward == FR_SPARSE_BY_FEATURE:
        s.by_sample = reserve_lines(kernels, size, rows, p.n_outputs)
        s.by_sample_size = rows * s.by_sample.stride * kernels.real_size
        stride = round_up(p.n_outputs, double_lanes(kernels))
        s.coef_room = Room(
            reserve(&s.shared_size, (p.n_features * stride + kernels.lanes) * kernels.real_size),
            stride,
        )
    reserve_columns(&p.y, kernels, size, rows)
    p.weight.in_place &= p.weight_factor == 0
    reserve_columns(&p.weight, kernels, size, rows)
    reserve_columns(&p.offset, kernels, size, rows)


cdef inline Worker *worker_at(const Scratch *s, int thread) noexcept nogil:
    return <Worker *>(s.shared + s.shared_size + thread * s.thread_size)


cdef inline int64_t scratch_size(const Scratch *s, int n_threads) noexcept nogil:
    return FR_CACHE_LINE + s.shared_size + n_threads * s.thread_size


cdef inline void place_scratch(Scratch *s, int n_threads, char *memory) noexcept nogil:
    cdef int thread
    s.shared, s.n_threads = <char *>round_up(<uintptr_t>memory, FR_CACHE_LINE), n_threads
    s.n_transposing = n_threads
    for thread in range(n_threads):
        worker_at(s, thread).started = False


cdef inline object allocate(Scratch *s, int n_threads, char *stack, int64_t stack_size, list kept):
    """Use the caller's stack, or else return an array: NumPy gives large ones huge pages.

    An array is taken out of `kept`, if there is one, so that the pass meets no fresh pages.
    """
    cdef cnp.npy_intp size = scratch_size(s, n_threads)
    memory = None
    if size > stack_size:
        if kept is not None:
            with cython.critical_section(kept):  # other threads may share the list
                memory = kept.pop() if kept else None
        if memory is None or cnp.PyArray_SIZE(<cnp.ndarray>memory) < size:
            memory = None  # freed before the next is made
            memory = cnp.PyArray_SimpleNew(1, &size, cnp.NPY_UINT8)
    place_scratch(s, n_threads, stack if memory is None else cnp.PyArray_BYTES(<cnp.ndarray>memory))
    return memory


cdef inline void place_coef(Scratch *s, const Problem *p, const Plan *plan) noexcept nogil:
    cdef int64_t size = p.kernels.real_size
    cdef fr_lines given = fr_lines(<void *>p.coef, p.n_features)
    cdef fr_strided rows = fr_strided(<char *>p.coef, p.n_features * size, size, p.kernels.type, 0)
    s.coef = given
    if plan.aligns_coef:
        s.coef = lines_in(s.shared, s.coef_room)
        p.kernels.convert(&rows, p.n_outputs, p.n_features, s.coef)
    elif plan.forward == FR_SPARSE_BY_FEATURE:
        s.coef = lines_in(s.shared, s.coef_room)
        transpose_model(p.kernels, p.n_outputs, given, s.coef, NULL, 1, s.n_transposing)


cdef inline int trouble_met(const Scratch *s) noexcept nogil:
    cdef int thread, trouble = 0
    for thread in range(s.n_threads):
        if worker_at(s, thread).started:
            trouble |= worker_at(s, thread).trouble
    return trouble


cdef inline void release(Scratch *s) noexcept nogil:
    cdef int thread
    for thread in range(s.n_threads):
        if worker_at(s, thread).started and worker_at(s, thread).spare != NULL:
            worker_at(s, thread).free_spare(worker_at(s, thread).spare)


cdef inline Worker *worker_of(const Scratch *s, int slot) noexcept nogil:
    return worker_at(s, slot // FR_SLOTS_PER_THREAD)


cdef inline void start_worker(Worker *worker, const Scratch *s, const Problem *p) noexcept nogil:
    cdef fr_block *block = &worker.block
    worker.started, worker.trouble, worker.spare, worker.spare_size = True, 0, NULL, 0
    block.n_features, block.n_outputs = p.n_features, p.n_outputs
    block.coef, block.intercept = s.coef, p.intercept
    block.X[<int>FR_COL_MAJOR] = s.coef  # any valid address, for a product with no columns
    block.scores = lines_in(<char *>worker, s.scores)
    memset(&block.ahead, 0, sizeof(block.ahead))
    block.X_type = p.X.source.type if p.X.in_place else p.kernels.type
    block.score_sums = <double *>(<char *>worker + s.score_sums_at)
    if p.sparse:
        worker.free_spare = free if p.avoids_python else PyMem_RawFree
        block.row_starts = <int64_t *>(<char *>worker + s.row_starts_at)
        block.by_sample = lines_in(<char *>worker, s.by_sample)
        memset(block.by_sample.data, 0, s.by_sample_size)  # its padding reaches the gradient's


cdef inline int load_sparse(Worker *worker, const Problem *p, int64_t start) noexcept nogil:
    cdef fr_block *block = &worker.block
    cdef fr_strided values = p.X.source
    cdef int64_t first, n_values, size, n_bytes
    if not p.kernels.locate_rows(block, p.indptr, p.columns, p.n_stored, start, &first):
        return CORRUPT
    n_values = block.row_starts[block.n_samples]
    size = round_up((n_values + 2 * p.kernels.lanes) * p.kernels.real_size, FR_CACHE_LINE)
    if size > worker.spare_size:
        worker.free_spare(worker.spare)
        worker.spare_size = size + size // 4
        n_bytes = FR_CACHE_LINE + (2 - p.X.in_place) * worker.spare_size
        worker.spare = <char *>(malloc(n_bytes) if p.avoids_python else PyMem_RawMalloc(n_bytes))
        if worker.spare == NULL:
            return NO_MEMORY
    block.terms = <void *>round_up(<uintptr_t>worker.spare, FR_CACHE_LINE)
    values.data += first * p.X.row_step
    block.values = values.data if p.X.in_place else <char *>block.terms + size
    if not p.X.in_place:
        p.kernels.convert(&values, 1, n_values, fr_lines(<void *>block.values, 0))
    if p.centre != NULL:
        p.kernels.shift_values(block, p.centre, <void *>block.values)
    return 0


cdef inline void load_dense(
    Worker *worker, const Problem *p, const Plan *plan, int64_t start
) noexcept nogil:
    cdef fr_block *block = &worker.block
    cdef char *scratch = <char *>worker
    cdef fr_layout own = p.X.layout
    cdef int64_t rows = block.n_samples, n_lines, length
    cdef fr_lines lines = read_block(&p.X, p.kernels, scratch, start, rows), copy
    cdef bint uses_own = plan.forward == own or plan.backward == own
    n_lines, length = lines_and_length(&p.X, rows)
    if p.centre != NULL and uses_own:
        copy = lines_in(scratch, p.X.converted)
        p.kernels.subtract_centre(lines, n_lines, length, own, p.centre, copy, &block.ahead)
        lines = copy
    block.X[<int>own] = lines
    if plan.forward != own or plan.backward != own:
        copy = transpose_block(&p.X, p.kernels, scratch, lines, rows, &block.ahead)
        block.X[1 - <int>own] = copy
        if p.centre != NULL and not uses_own:
            p.kernels.subtract_centre(
                copy, length, n_lines, plan.forward, p.centre, copy, &block.ahead
            )


cdef inline int64_t row_of(const Problem *p, int64_t sample) noexcept nogil:
    return sample + (sample & -RUN_ROWS) * (p.subsampling - 1) if p.subsampling > 1 else sample


cdef inline bint load_block(
    Worker *worker, const Problem *p, const Plan *plan, int64_t start, int64_t chunk_end
) noexcept nogil:
    """Point the worker's block at the samples from `start` on. False if the pass must stop."""
    cdef const fr_kernels *kernels = p.kernels
    cdef fr_block *block = &worker.block
    cdef char *scratch = <char *>worker
    cdef int64_t rows = min(plan.block_rows, chunk_end - start), ahead, next_rows
    cdef int trouble
    if p.subsampling > 1:
        rows = min(rows, RUN_ROWS - start % RUN_ROWS)
    next_rows = min(rows, chunk_end - start - rows)
    start, ahead = row_of(p, start), row_of(p, start + rows)
    block.n_samples = rows
    if p.sparse:
        trouble = load_sparse(worker, p, start)
        if trouble:
            worker.trouble |= trouble
            return False
    else:
        if plan.ahead_cost:
            look_ahead(&block.ahead, p, plan, ahead, next_rows)
        load_dense(worker, p, plan, start)
    block.y = read_columns(&p.y, kernels, scratch, start, rows)
    cdef fr_lines weights = read_columns(&p.weight, kernels, scratch, start, rows)
    block.weight, block.weight_stride = weights.data, weights.stride * (p.weight.n_columns > 1)
    if p.weight_factor:
        kernels.scale(<double *>block.weight, p.weight_factor, <void *>block.weight, rows)
    block.offset = read_columns(&p.offset, kernels, scratch, start, rows)
    return True
