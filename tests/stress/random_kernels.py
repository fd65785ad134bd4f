"""One random call of a kernel, on any instruction set, checked against the long-double oracle."""

from functools import partial

import numpy as np
import pytest
from kernel_oracle import exact_scores, extended
from kernel_passes import MODELS, check_dual_step, check_predictions, check_summands
from kernel_problems import DTYPES, LOSSES, Problem, bits, moved
from kernel_storage import STORED_DTYPES, between_unreadable_pages, with_steps
from scipy import sparse, special

import fastreg
from fastreg.inputs.frames import Columns
from fastreg.kernels import _runtime

from .corruption import corrupt
from .draw import Draw


def draw_size(draw, most):
    """Mostly small, and often beside the edge of a vector, tile or block."""
    size = max(most, 1) ** (draw.rng.random() ** 1.3)
    if draw.rng.random() < 0.4:
        return max(1, 2 ** round(np.log2(size)) + draw.one_of(-1, 0, 1))
    return round(size)


def draw_shape(draw):
    """Samples, features and classes. One problem in 50 is large enough for several threads."""
    cells = 200_000 if draw.chance(0.02, "large") else 4000
    n_classes = draw_size(draw, 70)
    first = draw_size(draw, cells // n_classes)
    second = cells // n_classes // first if cells > 4000 else draw_size(draw, cells // first)
    return *draw.one_of((first, second + 1), (second, first)), n_classes


def draw_place(draw):
    if draw.rng.random() < 0.5:
        return np.copy  # where AddressSanitizer watches
    gap = draw.one_of(0, 0, 0, 1, 3)
    return partial(between_unreadable_pages, at_end=draw.one_of(True, True, False), gap=gap)


def stored(draw, array):
    """The same values in a random order, with random strides, at a random address."""
    if sparse.issparse(array):
        return moved(array, draw_place(draw))
    if not np.ndim(array):
        return array
    steps = [draw.one_of(1, 1, 1, 1, 1, -1, 2, -3) for _ in array.shape]
    return with_steps(array, draw.one_of("C", "F"), steps, draw_place(draw))


def draw_values(draw, shape, dtype, scale):
    """Values of about `scale`, as far as the dtype reaches."""
    values = draw.rng.standard_normal(shape)
    if dtype.kind == "f":
        largest = 1e200 if dtype.itemsize > 4 else float(np.finfo(dtype).max) / 16
        return (values * np.clip(scale, 1 / largest, largest)).astype(dtype)
    if dtype.kind == "b":
        return values > 0
    values = values * min(max(scale, 2), np.iinfo(dtype).max / 16)
    return (abs(values) if dtype.kind == "u" else values).astype(dtype)


def as_sparse(draw, X, by_columns=False):
    """CSR or CSC with either width of indices, which may be unsorted."""
    matrix = (sparse.csc_array if by_columns else sparse.csr_array)(X.shape)
    X = X.T if by_columns else X
    rows, columns = np.nonzero(X)
    if draw.chance(0.3, "unsorted"):
        columns = columns[np.lexsort([draw.rng.random(len(rows)), rows])]
    matrix.data, matrix.indices = X[rows, columns], columns.astype(draw.one_of("i4", "i8"))
    matrix.indptr = np.searchsorted(rows, np.arange(len(X) + 1)).astype(draw.one_of("i4", "i8"))
    return matrix


def draw_labels(draw, loss, n_samples, n_classes, dtype, scale):
    rng = draw.rng
    if loss == "squared":
        return draw_values(draw, n_samples, dtype, scale)
    if draw.chance(0.3, "soft labels"):
        y = rng.dirichlet(np.ones(n_classes if loss == "softmax" else 2), n_samples)
        return (y if loss == "softmax" else y[:, 0]).astype(dtype)
    y = rng.integers(n_classes if loss == "softmax" else 2, size=n_samples)
    return y.astype(draw.one_of(*STORED_DTYPES[loss == "softmax" :]))


def draw_problem(draw):
    """X is dense, and w has the dtype of the arithmetic."""
    rng, loss, dtype = draw.rng, draw.one_of(*LOSSES), np.dtype(draw.one_of(*DTYPES))
    n_samples, n_features, n_classes = draw_shape(draw)
    n_samples, classes = max(n_samples, 1), (n_classes,) * (loss == "softmax")
    X_dtype = draw.one_of(*STORED_DTYPES) if draw.chance(0.4, "converted") else dtype
    dtype = dtype if np.can_cast(X_dtype, dtype) else np.dtype(float)
    decades = (150 if dtype.itemsize == 8 else 18) * draw.chance(0.5, "scales")
    X_scale, score_scale, weight_scale = 10 ** rng.uniform(-decades, decades, 3)
    X = draw_values(draw, (n_samples, n_features), X_dtype, X_scale)
    X[rng.random(X.shape) < draw.one_of(0, 0.5, 0.95)] = 0
    score_scale = draw.one_of(1, 1, 30, score_scale)
    X_scale = float(np.abs(X).max(initial=0)) or 1.0
    values = partial(draw_values, draw, dtype=dtype)
    w = values((*classes, n_features), scale=score_scale / X_scale)
    y = draw_labels(draw, loss, n_samples, n_classes, dtype, score_scale)
    weight = offset = None
    if draw.chance(0.4, "weights"):
        weight = abs(values(n_samples, scale=weight_scale))
        weight[1:] *= rng.random(n_samples - 1) < 0.8
    if draw.chance(0.3, "offset"):
        offset = values((n_samples, *classes), scale=score_scale)
    b = np.asarray(values(classes, scale=score_scale))[()]
    return Problem(loss, X, y, w, b, weight, offset, draw.one_of("mean", "sum"))


def overflows(problem):
    largest = np.finfo(problem.w.dtype).max
    return any((abs(part.value) + part.allowed > largest).any() for part in problem.exact)


def check_proba(problem, given):
    scores, slack = exact_scores(problem.X, problem.w, problem.b, problem.offset, problem.w.dtype)
    if problem.loss == "logistic":
        scores, slack = (np.pad(part, [(0, 0), (1, 0)]) for part in (scores, slack))
    limits = np.finfo(problem.w.dtype)
    exact = np.exp(shifted := scores - scores.max(axis=1, keepdims=True))
    exact /= exact.sum(axis=1, keepdims=True)
    change = np.minimum(4 * slack.max(axis=1, keepdims=True) + 32 * limits.eps, 1e3)
    allowed = np.where(shifted > -2 * change - 1e4, exact * np.expm1(change), 0) + 2 * limits.tiny
    actual = problem.proba(**{name: given[name] for name in ("X", "w", "b", "offset")})
    actual = actual.reshape(len(exact), -1)
    assert (abs(actual - exact[:, -actual.shape[1] :]) <= allowed[:, -actual.shape[1] :]).all()


def check_loss(draw):
    problem = draw_problem(draw)
    given = {
        name: getattr(problem, name) for name in ("X", "y", "w", "b", "sample_weight", "offset")
    }
    if draw.chance(0.3, "sparse"):
        given["X"] = as_sparse(draw, problem.X, draw.chance(0.4, "by columns"))
    given = {name: stored(draw, array) for name, array in given.items()}
    if problem.X.shape[1] < 200 and draw.chance(0.1, "separate columns"):
        given["X"] = Columns([stored(draw, column) for column in problem.X.T])
    try:
        result = problem.run(**given, n_threads=1)
    except ValueError as error:
        if "overflows" not in str(error) or not overflows(problem):
            raise
    else:
        problem.check(result)
        assert bits(problem.run(**given, n_threads=3)) == bits(result)
    if problem.loss != "squared" and draw.chance(0.3, "proba"):
        check_proba(problem, given)


def check_bad_value(draw):
    problem = draw_problem(draw)
    arrays = {name: getattr(problem, name) for name in ("X", "y", "w", "sample_weight", "offset")}
    name = draw.one_of(*(name for name, array in arrays.items() if array is not None))
    array = arrays[name].astype(problem.w.dtype)
    array.flat[draw.rng.integers(array.size)] = draw.one_of(np.nan, np.inf, -np.inf)
    arrays[name] = array
    if draw.chance(0.3, "sparse"):
        arrays["X"] = as_sparse(draw, arrays["X"])
    with pytest.raises(ValueError, match=rf"(?i)^{name} contains (NaN|infinity)"):
        problem.run(**{name: stored(draw, array) for name, array in arrays.items()})


def check_corrupt_structure(draw):
    """Damage that leaves a valid matrix must give that matrix's result."""
    n_samples, n_features, n_classes = draw_shape(draw)
    X, meaning = corrupt(draw, (max(n_samples, 1), n_features), draw_place(draw))
    w = draw.rng.standard_normal((n_classes, n_features)).astype(X.dtype)
    problem = Problem("softmax", meaning, np.zeros(X.shape[0]), w, None)
    if meaning is not None:
        problem.check(X=X)
        return
    with pytest.raises(ValueError, match="corrupt sparse structure"):
        draw.one_of(problem.run, problem.proba)(X=X)


def check_solvers_passes(draw):
    (loss, n_outputs), dtype = draw.one_of(*MODELS), draw.one_of(*DTYPES)
    n_features = draw_size(draw, 70)
    shape = draw_size(draw, 5000 // n_features), n_features
    arguments = shape, draw.one_of(np.asarray, np.asarray, sparse.csr_array), dtype
    full, store = draw.chance(0.5, "weights, offset and centre"), partial(stored, draw)
    if draw.chance(0.3, "predictions"):
        check_predictions(n_outputs, *arguments, full, store)
    elif draw.chance(0.4, "dual step"):
        check_dual_step(loss, n_outputs, *arguments, full, draw.one_of(1, 1, 2, 3), store)
    else:
        check_summands(
            loss, n_outputs, *arguments, full, draw.one_of(1, 1, 2, 3), store, cancelled=1
        )


def check_activation(draw):
    name = draw.one_of("sigmoid", "log_sigmoid", "softmax", "log_softmax")
    shape = [draw_size(draw, most) for most in draw.rng.permutation([4, 20, 200])]
    shape = shape[: draw.one_of(1, 2, 2, 3)]
    scale = draw.one_of(1, 30, 10 ** draw.rng.uniform(-150, 150))
    x = draw_values(draw, shape, np.dtype(draw.one_of(*DTYPES, np.float16, ">f8")), scale)
    axes = (None, *range(len(shape)), (0, -1) if len(shape) > 1 else -1)
    options = {"axis": draw.one_of(*axes)} if "softmax" in name else {}
    actual = getattr(fastreg, name)(stored(draw, x), **options)
    exact = getattr(special, name.replace("sigmoid", "expit"))(extended(x), **options)
    limits = np.finfo(actual.dtype)
    allowed = 8 * limits.eps * abs(exact) + 2 * limits.tiny
    if name == "softmax":  # exp magnifies the rounding of a difference of scores
        allowed += limits.eps * abs(special.xlogy(exact.astype(float), exact.astype(float)))
    elif name == "log_softmax":  # SciPy's is only this close to 0
        allowed += np.finfo(np.longdouble).eps * x.size + 32 * limits.eps * abs(exact)
    assert (abs(actual - exact) <= allowed).all(), (name, shape, options)


CHECKS = (
    *[check_loss] * 13,
    *[check_corrupt_structure] * 3,
    *[check_activation] * 2,
    check_bad_value,
    check_solvers_passes,
)


def check(seed):
    before = _runtime.current_isa()
    with Draw(seed) as draw:
        _runtime.use_isa(draw.one_of(*_runtime.available_isas()))
        try:
            draw.one_of(*CHECKS)(draw)
        finally:
            _runtime.use_isa(before)
