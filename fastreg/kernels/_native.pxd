"""Declarations of the C layer; src_c/kernels.h and src_c/pool.h document them."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t


cdef extern from "stdbool.h":
    ctypedef bint c_bool "bool"


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *)


cdef extern from "kernels.h" nogil:
    ctypedef enum fr_type:
        FR_FLOAT32, FR_FLOAT64, FR_FLOAT16, FR_BFLOAT16, FR_LONG_DOUBLE, FR_BOOL
        FR_INT8, FR_INT16, FR_INT32, FR_INT64, FR_UINT8, FR_UINT16, FR_UINT32, FR_UINT64
        FR_CLASS_FLOAT64, FR_WEIGHT_FLOAT64
    ctypedef enum fr_layout:
        FR_COL_MAJOR, FR_ROW_MAJOR, FR_SPARSE, FR_SPARSE_BY_FEATURE
    ctypedef enum fr_loss:
        FR_SQUARED, FR_LOGISTIC, FR_SOFTMAX, FR_SOFTMAX_ROWS
    ctypedef enum fr_function:
        FR_SIGMOID, FR_LOG_SIGMOID, FR_EXP, FR_LOG1P
    enum:
        FR_CHAIN, FR_PANEL, FR_SQUARED_COST, FR_EXP_LOG_COST, FR_TRANSPOSE_COST, FR_REDUCE_COST
        FR_CACHE_LINE, FR_PACE_UNIT, FR_STRIP, FR_HEAD_SUMS
    const double FR_ROW_SUM_TOLERANCE

    ctypedef struct fr_strided:
        const char *data
        int64_t line_step, element_step
        fr_type type
        c_bool swapped

    ctypedef struct fr_lines:
        void *data
        int64_t stride

    ctypedef struct fr_indices:
        const void *data
        c_bool wide

    ctypedef struct fr_ahead:
        uintptr_t run, end
        int64_t at, run_bytes, run_step, pace, credit
        const fr_strided *column
        const fr_strided *last_column
        int64_t start, n_rows
        c_bool is_steady
        int64_t forward_bytes, backward_bytes

    ctypedef struct fr_factor:
        const char *codes
        int64_t step, code_size, first_column
        uint64_t lowest, n_codes
        const int32_t *table
        uint32_t first_level, n_levels, n_heavy, first_slot, log_copies

    ctypedef enum fr_slot_layout:
        FR_BY_OUTPUT, FR_BY_SLOT, FR_IN_PLACE

    ctypedef struct fr_levels:
        const fr_factor *factors
        int64_t n_factors, n_slots, stride, gram_stride, gram_size
        uint32_t *slots
        fr_slot_layout forward, backward
        fr_lines coef, gradient
        double *grams

    ctypedef struct fr_block:
        int64_t n_samples, n_features, n_outputs
        fr_lines X[2]
        fr_type X_type
        const void *values
        int64_t *row_starts
        void *terms
        double *score_sums
        fr_lines coef, y, offset, scores, by_sample, gradient
        const void *intercept
        const void *weight
        int64_t weight_stride
        void *loss_lanes
        void *weight_lanes
        void *intercept_lanes
        fr_levels levels
        fr_ahead ahead

    ctypedef struct fr_cells:
        const void *data
        int64_t stride
        c_bool by_sample

    ctypedef struct fr_head:
        int64_t n_samples, n_classes, first_class
        fr_lines scores, sums, totals
        const int64_t *labels
        fr_cells target, weight, pos_weight, upstream
        double kept, spread, scale, loss
        void *bias_gradient

    ctypedef void (*block_kernel)(fr_block *) noexcept nogil
    ctypedef c_bool (*checking_kernel)(fr_block *) noexcept nogil
    ctypedef void (*elementwise_kernel)(const void *, void *, int64_t) noexcept nogil

    ctypedef struct fr_kernels:
        fr_type type
        int64_t real_size, lanes
        c_bool (*reads)(fr_type) noexcept nogil
        void (*convert)(const fr_strided *, int64_t, int64_t, fr_lines) noexcept nogil
        void (*transpose)(fr_lines, int64_t, int64_t, fr_lines, fr_ahead *) noexcept nogil
        void (*subtract_centre)(
            fr_lines, int64_t, int64_t, fr_layout, const void *, fr_lines, fr_ahead *
        ) noexcept nogil
        void (*shift_values)(const fr_block *, const void *, void *) noexcept nogil
        void (*curvature)(fr_block *, fr_loss, c_bool) noexcept nogil
        void (*square)(fr_lines, int64_t, int64_t) noexcept nogil
        void (*gram)(fr_block *, fr_layout, c_bool) noexcept nogil
        void (*hessian_product)(fr_block *, fr_loss, int64_t, int64_t) noexcept nogil
        void (*dual_step)(fr_block *, fr_loss, int64_t, int64_t) noexcept nogil
        void (*top_outputs)(fr_lines, int64_t, int64_t, int64_t *) noexcept nogil
        c_bool (*locate_rows)(
            fr_block *, fr_indices, fr_indices, int64_t, int64_t, int64_t *
        ) noexcept nogil
        block_kernel forward[4]
        block_kernel finish_scores
        c_bool (*all_finite)(fr_lines, int64_t, int64_t) noexcept nogil
        checking_kernel loss[4]
        block_kernel backward[4]
        c_bool (*read_slots)(const fr_factor *, int64_t, int64_t, uint32_t *) noexcept nogil
        block_kernel forward_levels, backward_levels
        c_bool (*softmax_block)(fr_head *) noexcept nogil
        void (*softmax_losses)(fr_head *, int64_t) noexcept nogil
        void (*softmax_residuals)(fr_head *) noexcept nogil
        c_bool (*sigmoid_block)(fr_head *, c_bool) noexcept nogil
        void (*fold)(void *, double *, int64_t, c_bool) noexcept nogil
        void (*fold_row)(const fr_block *, fr_layout, int64_t, double *) noexcept nogil
        void (*merge)(const double *, double *, int64_t) noexcept nogil
        c_bool (*scale)(const double *, double, void *, int64_t) noexcept nogil
        void (*add_scaled)(double, const void *, void *, int64_t) noexcept nogil
        double (*dot)(const void *, const void *, int64_t) noexcept nogil
        void (*rotate)(double, double, void *, void *, int64_t) noexcept nogil
        elementwise_kernel apply[4]
        void (*softmax_across)(fr_lines, int64_t, int64_t, c_bool) noexcept nogil
        void (*softmax_along)(const void *, void *, int64_t, c_bool) noexcept nogil

    ctypedef struct fr_isa:
        const char *name
        const fr_kernels *kernels[2]

    const fr_isa *fr_supported_isas()
    const char *fr_compiler()


cdef extern from "pool.h" nogil:
    enum:
        FR_MAX_THREADS, FR_SLOTS_PER_THREAD

    ctypedef struct fr_job:
        void *context
        int64_t n_chunks
        double nanoseconds
        c_bool (*map)(void *, int64_t, int) noexcept nogil
        void (*merge)(void *, int64_t, int) noexcept nogil

    ctypedef void (*fr_parallel)(
        void (*)(void *) noexcept nogil, void *, unsigned, unsigned
    ) noexcept nogil
    ctypedef struct fr_team:
        fr_parallel parallel
        int size

    void fr_run(const fr_job *, int, c_bool (*)() noexcept nogil)
    void fr_run_on(fr_team, const fr_job *, int, c_bool (*)() noexcept nogil)
    int fastreg_get_num_threads()
    void fastreg_set_num_threads(int)
    void fr_set_cpu_quota(int)
