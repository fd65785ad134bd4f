"""The passes that solvers and fitted models use. coef always has one row for each output."""

cimport numpy as cnp
from cpython.object cimport PyObject

from ._arguments cimport Arguments, as_array, loss_named, model_arguments
from ._blocks cimport NOT_FINITE, ODD_WEIGHTS
from ._csc cimport with_scores_as_offset
from ._feed cimport Feed, open_columns
from ._native cimport FR_FLOAT64, FR_LOGISTIC
from ._passes cimport (
    CLASS,
    LOG_PROBA,
    PROBA,
    SCORES,
    Gradient,
    Prediction,
    prediction_pass,
    sum_pass,
)
from ._problem cimport (
    CURVED_SQUARES,
    CURVED_X,
    DUAL_STEP,
    GRADIENT,
    GRAM,
    GRAM_AND_GRADIENT,
    HESSIAN_PRODUCT,
    PAIR_GRAMS,
    RUN_ROWS,
    Y_TIMES_X,
    Problem,
    Summand,
    gradient_lines,
    stack_vectors,
)
from ._runtime cimport kernels_for

import numpy as np

cnp.import_array()

SAMPLED_RUN_ROWS = RUN_ROWS

cdef enum:
    # With fewer outputs float64 costs little more, and with fewer rows less than coef's copy.
    ROUNDED_OUTPUTS = 16
    ROUNDED_ROWS = 64
    # With fewer outputs, the forward product hides behind the reading of X.
    SKIPPED_OUTPUTS = 8

cdef dict PREDICTIONS = {"scores": SCORES, "proba": PROBA, "log_proba": LOG_PROBA, "class": CLASS}
cdef dict SUMMANDS = {
    "gradient": GRADIENT,
    "gradient_by_output": GRADIENT,
    "gradient_of_residuals": Y_TIMES_X,  # which y holds; the intercepts get no sums
    "curved_X": CURVED_X,
    "curved_squares": CURVED_SQUARES,
    "gram": GRAM,
    "pair_grams": PAIR_GRAMS,
    "gram_and_gradient": GRAM_AND_GRADIENT,
    "hessian_product": HESSIAN_PRODUCT,
    "dual_step": DUAL_STEP,
    "anchored_dual_step": DUAL_STEP,
}
cdef dict N_STACKED = {"dual_step": 2, "anchored_dual_step": 3}


def sum_over_rows(
    str summand_name, str loss, X, y, weight, offset, cnp.ndarray coef, intercept,
    cnp.ndarray centre, Py_ssize_t subsampling, n_threads, list kept_scratch=None,
    cnp.ndarray per_row=None,
):
    """Return the loss, the weight, and the summand's sums for coef and for the intercepts.

    The loss is infinite if anything overflowed. `centre`, in coef's dtype, is subtracted from
    X's stored values. With `subsampling`, one run of SAMPLED_RUN_ROWS rows in that many is read.
    Passes may share a list, `kept_scratch`, which holds scratch memory that is not in use.
    `per_row` gets each output's residuals or curvatures, weighted, as a row.

    "gradient_by_output" gives the loss as an array, for outputs that have a loss each.
    For "dual_step", coef and the intercepts stack a step on a model; "anchored_dual_step" has an
    anchor between them. The loss is then the step's cost, and the weight counts the rows that it
    moves too far. For "hessian_product" they have one more axis, in front, which stacks any number
    of vectors on a model. The sums hold the products' rows, one vector after another.
    """
    cdef Summand summand = SUMMANDS[summand_name]
    cdef Py_ssize_t n_stacked = N_STACKED[summand_name] if summand == DUAL_STEP else 0
    cdef Py_ssize_t n_vectors = 1, n_lines = coef.shape[0] // max(n_stacked, 1)
    if summand == HESSIAN_PRODUCT:
        assert coef.ndim == 3 and coef.shape[0] > 1
        n_vectors, n_lines = coef.shape[0] - 1, coef.shape[1]
        n_stacked = n_vectors + (loss != "squared")
        coef = coef[:n_stacked].reshape(n_stacked * n_lines, coef.shape[2])
        intercept = intercept[:n_stacked].ravel()
    model = (coef[:n_lines], intercept[:n_lines]) if n_stacked else (coef, intercept)
    cdef Arguments arguments = model_arguments(
        loss_named(loss), n_lines > 1, X, model[0], model[1], offset
    )
    cdef Py_ssize_t n_samples = arguments.problem.n_samples
    cdef cnp.npy_intp n_outputs = coef.shape[0], size = coef.shape[1] + 1
    cdef cnp.npy_intp[3] grams = [1, size, size]
    cdef cnp.ndarray for_coef
    cdef bint has_grams = summand in (GRAM, PAIR_GRAMS, GRAM_AND_GRADIENT)
    assert summand != PAIR_GRAMS or n_outputs > 1
    if summand == GRAM_AND_GRADIENT:
        assert n_outputs == 1 and arguments.dtype == cnp.NPY_DOUBLE
        grams[1] += 1
    if summand in (GRADIENT, GRAM_AND_GRADIENT, Y_TIMES_X):
        arguments.set_labels(y, weight)
    elif weight is not None:
        arguments.weight = arguments.per_sample(weight, "sample_weight", True, False)
    if n_stacked:
        assert n_stacked * n_lines == n_outputs == len(intercept)
        arguments.w, arguments.b = coef, intercept
        stack_vectors(&arguments.problem, n_lines, n_vectors, n_stacked - n_vectors)
    arguments.bind(arguments.dtype)
    if centre is None and has_grams and not arguments.problem.sparse:
        centre = np.zeros(size - 1, coef.dtype)
    if per_row is not None:
        assert cnp.PyArray_TYPE(per_row) == arguments.dtype and cnp.PyArray_ISCARRAY(per_row)
        assert cnp.PyArray_SIZE(per_row) == n_outputs * n_samples and subsampling == 1
        arguments.problem.per_row = per_row.data
    choose_rows(arguments, centre, subsampling, kept_scratch)

    cdef cnp.npy_intp[2] lines = [gradient_lines(&arguments.problem), size - 1]
    if summand == PAIR_GRAMS:
        grams[0] = n_outputs * (n_outputs - 1) // 2
    if has_grams:
        for_coef = cnp.PyArray_SimpleNew(3, grams, cnp.NPY_DOUBLE)
    else:
        for_coef = cnp.PyArray_SimpleNew(2, lines, arguments.dtype)
    cdef cnp.ndarray for_intercept = cnp.PyArray_SimpleNew(1, &n_outputs, arguments.dtype)
    cdef Gradient out = Gradient(0, 0, cnp.PyArray_DATA(for_coef), cnp.PyArray_DATA(for_intercept))
    cdef cnp.ndarray losses = np.empty(n_outputs) if summand_name == "gradient_by_output" else None
    cdef Problem *p = &arguments.problem
    p.model_losses = NULL if losses is None else <double *>losses.data
    if summand == GRADIENT and n_outputs >= SKIPPED_OUTPUTS and not p.sparse:
        p.has_zero_coef = not coef[0].any() and not coef.any()
    cdef int trouble = sum_pass(p, arguments.loss, summand, False, &out, n_threads)
    if trouble & ~ODD_WEIGHTS:
        arguments.diagnose()
    if losses is not None:
        return losses + (np.inf if trouble & NOT_FINITE else 0), out.weight, for_coef, for_intercept
    if n_stacked:
        for_intercept = for_intercept[:lines[0]]
    return np.inf if trouble & NOT_FINITE else out.loss, out.weight, for_coef, for_intercept


def sum_for_models(
    str summand_name, str loss, X, list labels, list weights, offset, cnp.ndarray coef, intercept,
    cnp.ndarray centre, Py_ssize_t subsampling, n_threads, list kept_scratch=None,
):
    """`sum_over_rows` for several models in one pass, with an axis for them in every result. None
    if the pass met any trouble.

    The summand is "loss", "gradient", or a dual step. coef and the intercepts have an axis for the
    models in front. `labels` and `weights` hold a vector for each model, or else one entry for all.
    """
    cdef Py_ssize_t n_stacked = N_STACKED.get(summand_name, 1), n_models = coef.shape[0]
    cdef Py_ssize_t n_lines = coef.shape[1] // n_stacked, n_features = coef.shape[2]
    assert len(labels) in (1, n_models) and len(weights) in (1, n_models)
    cdef Arguments arguments = model_arguments(
        loss_named(loss), n_lines > 1, X, coef[0, :n_lines], intercept[0, :n_lines], offset
    )
    cdef Problem *p = &arguments.problem
    if n_stacked == 1:
        arguments.set_labels(labels[0], weights[0])
    else:  # a dual step needs no labels
        labels = [None]
        if weights[0] is not None:
            arguments.weight = arguments.per_sample(weights[0], "sample_weight", True, False)
    stacked = n_models, n_stacked, n_lines
    arguments.w = coef.reshape(*stacked, n_features).swapaxes(0, 1)
    arguments.b = intercept.reshape(stacked).swapaxes(0, 1)
    stack_vectors(p, n_lines, n_models, n_models * (n_stacked - 1))
    if summand_name == "loss":
        p.n_held = p.n_outputs
    arguments.bind(arguments.dtype)
    p.has_y_by_model = len(labels) > 1
    _y_sources = open_vectors(&p.y, p, labels)
    _weight_sources = open_vectors(&p.weight, p, weights)
    choose_rows(arguments, centre, subsampling, kept_scratch)

    cdef cnp.ndarray losses = np.empty((n_stacked, n_models))
    cdef cnp.ndarray for_intercept = np.empty((n_stacked, n_models, n_lines), coef.dtype)
    cdef cnp.ndarray for_coef = np.empty(
        (n_models, gradient_lines(p) // n_models, n_features), coef.dtype
    )
    cdef Gradient out = Gradient(0, 0, for_coef.data, for_intercept.data)
    p.model_losses = <double *>losses.data
    cdef Summand summand = DUAL_STEP if n_stacked > 1 else GRADIENT
    if sum_pass(p, arguments.loss, summand, False, &out, n_threads) & ~ODD_WEIGHTS:
        return None
    return losses[0], losses[1] if n_stacked > 1 else np.zeros(n_models), for_coef, for_intercept[0]


cdef object open_vectors(Feed *feed, const Problem *p, list vectors):
    if len(vectors) == 1:
        return None
    assert all([each.shape == (p.n_samples,) for each in vectors])
    return open_columns(feed, p.kernels, vectors)


cdef int choose_rows(
    Arguments arguments, cnp.ndarray centre, Py_ssize_t subsampling, list kept_scratch
) except -1:
    """Say how a bound problem's rows are read."""
    cdef Problem *p = &arguments.problem
    cdef Py_ssize_t period = subsampling * RUN_ROWS
    assert subsampling >= 1
    if centre is not None:
        assert cnp.PyArray_TYPE(centre) == arguments.dtype
        assert cnp.PyArray_SIZE(centre) == p.n_features
        p.centre = cnp.PyArray_DATA(centre)
    p.subsampling, p.kept_scratch = subsampling, <PyObject *>kept_scratch
    p.n_samples = p.n_samples // period * RUN_ROWS + min(p.n_samples % period, RUN_ROWS)
    return 0


def predict(X, coef, intercept, str kind, offset=None, n_threads=None, bint may_round=False):
    """Return "scores", "proba", "log_proba" or the "class" index, in float64.

    One output gives a vector of scores, and stands for two classes. With `may_round`, a large
    product with dense float32 X is made in float32, which errs by a few roundings of X.
    """
    cdef Prediction prediction = PREDICTIONS[kind]
    cdef cnp.ndarray rows = as_array(coef, "coef")
    if rows.ndim != 2:
        raise ValueError("coef must have one row for each output")
    cdef Arguments arguments = model_arguments(
        FR_LOGISTIC, rows.shape[0] > 1, X, rows, intercept, offset
    )
    cdef cnp.npy_intp[2] shape = [arguments.problem.n_samples, max(rows.shape[0], 2)]
    cdef bint is_vector = prediction == CLASS or prediction == SCORES and rows.shape[0] == 1
    cdef cnp.ndarray out = cnp.PyArray_SimpleNew(
        2 - is_vector, shape, cnp.NPY_INT64 if prediction == CLASS else cnp.NPY_DOUBLE
    )
    if arguments.is_csc:
        arguments = with_scores_as_offset(arguments, cnp.NPY_DOUBLE, n_threads) or arguments
    cdef void *data = cnp.PyArray_DATA(out)
    cdef Problem *p = &arguments.problem
    may_round &= arguments.fits_float32 and not p.sparse and offset is None
    if may_round and p.n_outputs >= ROUNDED_OUTPUTS and p.n_samples >= ROUNDED_ROWS:
        arguments.bind(cnp.NPY_FLOAT)
        p.wide_kernels = kernels_for(FR_FLOAT64)
        if not prediction_pass(p, FR_LOGISTIC, prediction, data, n_threads):
            return out
        p.wide_kernels = NULL
    arguments.bind(cnp.NPY_DOUBLE)
    if prediction_pass(&arguments.problem, FR_LOGISTIC, prediction, data, n_threads):
        arguments.diagnose()
        raise ValueError("the scores overflow float64; X holds values far too large for the model")
    return out
