/* The function table that each (instruction set, dtype) build of kernels.c fills in.
 *
 * Pointers to `void` hold the table's own `real`. Strides count elements; steps count bytes. */
#ifndef FASTREG_KERNELS_H
#define FASTREG_KERNELS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    FR_FLOAT32, FR_FLOAT64, FR_FLOAT16, FR_BFLOAT16, FR_LONG_DOUBLE, FR_BOOL,
    FR_INT8, FR_INT16, FR_INT32, FR_INT64, FR_UINT8, FR_UINT16, FR_UINT32, FR_UINT64,
    /* float64 that stays invalid where rounding to float32 would make it valid */
    FR_CLASS_FLOAT64, FR_WEIGHT_FLOAT64
} fr_type;
typedef enum {
    FR_COL_MAJOR,
    FR_ROW_MAJOR,
    FR_SPARSE,
    FR_SPARSE_BY_FEATURE,
    FR_N_LAYOUTS
} fr_layout;
typedef enum { FR_SQUARED, FR_LOGISTIC, FR_SOFTMAX, FR_SOFTMAX_ROWS, FR_N_LOSSES } fr_loss;
typedef enum { FR_SIGMOID, FR_LOG_SIGMOID, FR_EXP, FR_LOG1P, FR_N_FUNCTIONS } fr_function;

enum {
    /* The most float32 terms added in sequence. Longer chains are faster, but n equal terms
     * err by about n / 4 roundings, and the gradient is promised to 1e-6. */
    FR_CHAIN = 32,
    /* The most features that one float32 score adds up, before it moves to a double. */
    FR_PANEL = 256,
    /* Rough costs in vector operations, for planning and for pacing the read-ahead. */
    FR_SQUARED_COST = 6,
    FR_EXP_LOG_COST = 36,
    FR_TRANSPOSE_COST = 6,
    FR_REDUCE_COST = 3,
    FR_CACHE_LINE = 64,
    FR_PACE_UNIT = 1 << 20,
    /* The most samples in an fr_head, and the lines of its `sums` and of its `totals`. */
    FR_STRIP = 64,
    FR_HEAD_SUMS = 4
};

/* How far a row of probabilities may sum from 1: two roundings to bfloat16. */
#define FR_ROW_SUM_TOLERANCE 0.0078125

/* Numbers of any type and byte order, in lines of evenly spaced elements. */
typedef struct {
    const char *data;
    int64_t line_step, element_step;
    fr_type type;
    bool swapped;
} fr_strided;

/* Lines (rows or columns) of contiguous reals. */
typedef struct {
    void *data;
    int64_t stride;
} fr_lines;

typedef struct {
    const void *data;
    bool wide; /* int64, else int32 */
} fr_indices;

/* A cursor over the memory that the next block will read: runs of `run_bytes`, `run_step` apart. */
typedef struct {
    uintptr_t run, end;
    int64_t at, run_bytes, run_step;
    int64_t pace; /* bytes per FR_PACE_UNIT vector operations */
    int64_t credit;
    /* If not NULL, the runs are rows `start` to `start + n_rows` of separate columns. */
    const fr_strided *column, *last_column;
    int64_t start, n_rows;
    bool is_steady; /* tiles may prefetch at each step, and not only in bursts */
    /* For X that is read in place: if not 0, each load also prefetches this many bytes on. */
    int64_t forward_bytes, backward_bytes;
} fr_ahead;

/* A factor's codes. Its sums and coefficients lie in slots: first one for the rows with no level,
 * then one for each level, and each of them in 2^log_copies copies. */
typedef struct {
    const char *codes;
    int64_t step, code_size;
    uint64_t lowest, n_codes; /* the valid ones */
    const int32_t *table;     /* their levels, or -1 for none; NULL: from first_level on */
    uint32_t first_level, n_levels;
    uint32_t n_heavy; /* Gram matrices pair the later levels only with other factors' heavy ones */
    uint32_t first_slot, log_copies;
    int64_t first_column;
} fr_factor;

/* A line for each output, a line for each slot, or the caller's coef. */
typedef enum { FR_BY_OUTPUT, FR_BY_SLOT, FR_IN_PLACE } fr_slot_layout;

/* A block's factors. Their sums are doubles. */
typedef struct {
    const fr_factor *factors;
    int64_t n_factors, n_slots;
    uint32_t *slots; /* a line for each factor */
    int64_t stride;
    fr_slot_layout forward, backward;
    fr_lines coef, gradient;
    double *grams;
    int64_t gram_stride, gram_size;
} fr_levels;

/* A few samples on their way through forward product, loss and backward product.
 * Every line that a kernel writes is padded to whole vectors. */
typedef struct {
    int64_t n_samples, n_features, n_outputs;

    fr_lines X[2]; /* by fr_layout; only those in use are set */
    fr_type X_type; /* for one output, X may hold any type that the table `reads`, and not reals */
    const void *values;
    fr_indices columns;
    int64_t *row_starts; /* n_samples + 1 positions in `values` and `columns` */
    void *terms;         /* room for as many reals as `values`, and two vectors more */

    fr_lines coef; /* one line per output; for FR_SPARSE_BY_FEATURE, per feature */
    const void *intercept;
    fr_lines y, offset; /* one line per output; class indices take one line */
    const void *weight; /* NULL, as `offset.data`, when not given */
    int64_t weight_stride; /* between the models' weights; 0 if they share them */

    fr_lines scores;    /* one line per output; the loss turns them into residuals */
    double *score_sums; /* room for as many doubles, if there are over FR_PANEL features */
    fr_lines by_sample; /* FR_SPARSE_BY_FEATURE: room for the scores, one line per sample */

    /* Running sums, as vectors whose lanes are added up at the end of the pass. */
    void *loss_lanes, *weight_lanes, *intercept_lanes;
    fr_lines gradient; /* laid out as `coef`; doubles for sparse X */
    fr_levels levels;  /* X and n_features are then those of the numeric columns */

    fr_ahead ahead;
} fr_block;

/* A number for each class and sample. It is 1 if `data` is NULL. */
typedef struct {
    const void *data;
    int64_t stride; /* between classes; 0 if they share a number */
    bool by_sample; /* else the samples share one */
} fr_cells;

/* A few samples and a block of classes, in the last layer of a network. */
typedef struct {
    int64_t n_samples, n_classes, first_class;
    fr_lines scores;       /* one line per class */
    const int64_t *labels; /* NULL if `target` holds probabilities */
    fr_cells target, weight, pos_weight;
    double kept, spread; /* a smoothed target is kept * target + spread */
    fr_cells upstream;   /* times `scale`, the derivative by each loss */
    double scale;
    fr_lines sums, totals; /* softmax: over the block, and over all classes; the last is the loss */
    void *bias_gradient;   /* NULL, or running sums */
    double loss;           /* a running sum */
} fr_head;

typedef struct {
    fr_type type;
    int64_t real_size, lanes;

    bool (*reads)(fr_type);
    void (*convert)(const fr_strided *from, int64_t n_lines, int64_t length, fr_lines to);
    void (*transpose)(fr_lines from, int64_t n_lines, int64_t length, fr_lines to, fr_ahead *);
    void (*subtract_centre)(fr_lines from, int64_t n_lines, int64_t length, fr_layout,
                            const void *centre, fr_lines to, fr_ahead *);
    void (*shift_values)(const fr_block *, const void *centre, void *out);
    bool (*locate_rows)(fr_block *, fr_indices indptr, fr_indices columns, int64_t n_stored,
                        int64_t start, int64_t *first);

    void (*forward[FR_N_LAYOUTS])(fr_block *);
    void (*finish_scores)(fr_block *);
    bool (*all_finite)(fr_lines, int64_t n_lines, int64_t length);
    bool (*loss[FR_N_LOSSES])(fr_block *); /* false if an input looks invalid */
    void (*backward[FR_N_LAYOUTS])(fr_block *);

    bool (*read_slots)(const fr_factor *, int64_t start, int64_t n, uint32_t *slots);
    void (*forward_levels)(fr_block *);
    void (*backward_levels)(fr_block *);

    void (*curvature)(fr_block *, fr_loss, bool by_pairs);
    void (*square)(fr_lines, int64_t n_lines, int64_t length);
    void (*gram)(fr_block *, fr_layout, bool by_pairs);
    void (*hessian_product)(fr_block *, fr_loss, int64_t n_outputs, int64_t n_vectors);
    void (*dual_step)(fr_block *, fr_loss, int64_t n_outputs, int64_t spacing);

    bool (*softmax_block)(fr_head *); /* false if a target is invalid, as for `sigmoid_block` */
    void (*softmax_losses)(fr_head *, int64_t n_blocks);
    void (*softmax_residuals)(fr_head *);
    bool (*sigmoid_block)(fr_head *, bool keeps_losses);

    void (*fold)(void *recent, double *sums, int64_t n, bool add);
    void (*fold_row)(const fr_block *, fr_layout, int64_t row, double *sums);
    void (*merge)(const double *part, double *sums, int64_t n);
    bool (*scale)(const double *sums, double factor, void *out, int64_t n);

    void (*add_scaled)(double factor, const void *x, void *y, int64_t n);
    double (*dot)(const void *x, const void *y, int64_t n);
    void (*rotate)(double cosine, double sine, void *x, void *y, int64_t n);

    void (*apply[FR_N_FUNCTIONS])(const void *x, void *out, int64_t n);
    void (*softmax_across)(fr_lines scores, int64_t n_classes, int64_t n_samples, bool log);
    void (*top_outputs)(fr_lines scores, int64_t n_outputs, int64_t n_samples, int64_t *out);
    void (*softmax_along)(const void *scores, void *out, int64_t n_classes, bool log);
} fr_kernels;

typedef struct {
    const char *name;
    const fr_kernels *kernels[2]; /* by fr_type */
} fr_isa;

/* The instruction sets that this CPU runs, best first, ending with a NULL name. */
const fr_isa *fr_supported_isas(void);
const char *fr_compiler(void);

/* Puts this thread's floating-point unit in one known mode, and returns the mode to restore.
 * On x86-64 it flushes subnormal results to 0, which spares saturated scores a slow path. */
uint64_t fr_enter_float_mode(void);
void fr_leave_float_mode(uint64_t saved);

#endif
