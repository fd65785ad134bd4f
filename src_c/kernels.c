/* Compiled once per (instruction set, dtype), as the table named FR_TABLE. */
#include "kernels.h"

/* A universal build for macOS also compiles x86-64's wide tables for arm64, and gets nothing. */
#if FR_VECTOR_BITS <= 128 || defined(__x86_64__)

#include "activations.h"
#include "curvature.h"
#include "dense.h"
#include "dual_step.h"
#include "head.h"
#include "factors.h"
#include "losses.h"
#include "pack.h"
#include "scores.h"
#include "sparse.h"
#include "sums.h"
#include "vectors.h"

const fr_kernels FR_TABLE = {
    .type = OWN_TYPE,
    .real_size = sizeof(real),
    .lanes = LANES,
    .reads = is_narrow,
    .convert = convert,
    .transpose = transpose,
    .subtract_centre = subtract_centre,
    .shift_values = shift_values,
    .locate_rows = locate_rows,
    .forward = {[FR_COL_MAJOR] = forward_col_major,
                [FR_ROW_MAJOR] = forward_row_major,
                [FR_SPARSE] = forward_sparse,
                [FR_SPARSE_BY_FEATURE] = forward_sparse_by_feature},
    .finish_scores = finish_scores,
    .all_finite = all_finite,
    .loss = {[FR_SQUARED] = squared_loss,
             [FR_LOGISTIC] = logistic_loss,
             [FR_SOFTMAX] = softmax_indices_loss,
             [FR_SOFTMAX_ROWS] = softmax_rows_loss},
    .backward = {[FR_COL_MAJOR] = backward_col_major,
                 [FR_ROW_MAJOR] = backward_row_major,
                 [FR_SPARSE] = backward_sparse,
                 [FR_SPARSE_BY_FEATURE] = backward_sparse_by_feature},
    .read_slots = read_slots,
    .forward_levels = forward_levels,
    .backward_levels = backward_levels,
    .curvature = curvature,
    .square = square,
    .gram = gram,
    .hessian_product = hessian_product,
    .dual_step = dual_step,
    .softmax_block = softmax_block,
    .softmax_losses = softmax_losses,
    .softmax_residuals = softmax_residuals,
    .sigmoid_block = sigmoid_block,
    .fold = fold,
    .fold_row = fold_row,
    .merge = merge,
    .scale = scale,
    .add_scaled = add_scaled,
    .dot = dot,
    .rotate = rotate,
    .apply = {[FR_SIGMOID] = apply_sigmoid,
              [FR_LOG_SIGMOID] = apply_log_sigmoid,
              [FR_EXP] = apply_exp_to_zero,
              [FR_LOG1P] = apply_log1p_nonnegative},
    .softmax_across = softmax_across,
    .top_outputs = top_outputs,
    .softmax_along = softmax_along,
};

#endif
