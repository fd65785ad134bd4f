"""Whether a logistic problem lacks an optimum: some direction that neither a penalty nor a bound
holds back lowers no row's margin, and raises one. That is a linear programme."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from .problem import Problem

# Of the terms that a margin sums: it falls or rises if it changes by more than these shares.
FALLS, RISES = 1e-12, 1e-7
FIRST_ROWS, MAX_ROUNDS, MOST_VALUES = 300, 12, 300_000


def is_separated(model, X, y, sample_weight=None, offset=None):
    """True with a direction that was checked on all rows, False if the programme has none, and
    None if it is too large or its answer does not bear checking."""
    problem = Problem(model, X, y, sample_weight, offset)
    may_fall, may_rise = (
        (problem.is_unpenalised & np.isinf(bound)) for bound in (problem.lower, problem.upper)
    )
    columns = np.flatnonzero((may_fall | may_rise).any(axis=0))
    if not np.any(columns < problem.X.shape[1]):
        return False
    if _is_separated_by_fit(problem, may_fall, may_rise):
        return True
    margins = _margins(problem, columns)
    lower, upper = -1.0 * may_fall[:, columns].ravel(), 1.0 * may_rise[:, columns].ravel()
    sizes = abs(margins)
    total, total_size = margins.sum(axis=0), sizes.sum(axis=0)
    if ((total_size > 0) & (abs(total) == total_size) & (np.clip(total, lower, upper) != 0)).any():
        return True  # by one column alone

    # Rows join the programme as its answers fail on them.
    is_in = np.zeros(margins.shape[0], bool)
    is_in[:: max(1, len(is_in) // (FIRST_ROWS + 5 * len(lower)))] = True
    for _ in range(MAX_ROUNDS):
        rows = margins[np.flatnonzero(is_in)]
        if rows.nnz > MOST_VALUES:
            break
        best = linprog(-total, -rows, np.zeros(rows.shape[0]), bounds=np.c_[lower, upper])
        if not best.success:
            break
        direction = np.where(abs(best.x) > 1e-13, best.x, 0)
        changes, terms = margins @ direction, sizes @ abs(direction)
        falls = changes < -FALLS * terms
        if not (changes > RISES * terms).any():
            return False
        if not falls.any():
            return True
        if not (falls & ~is_in).any():
            break
        is_in[np.argsort(np.where(is_in, np.inf, changes))[: min(FIRST_ROWS, falls.sum())]] = True
    return None


def _is_separated_by_fit(problem, may_fall, may_rise):
    """Whether the free part of the fit itself puts every row clearly on its own side."""
    direction = problem.fitted * np.where(problem.fitted > 0, may_rise, may_fall)
    coef, intercept = np.split(direction.astype(float), [-1], axis=1)
    scores = (problem.X @ coef.T).T + intercept
    terms = ((abs(problem.X) @ abs(coef).T).T + abs(intercept)).sum(axis=0)
    rivals = problem.Loss.at(scores, problem.targets, problem.weight).margins
    return bool(((rivals < -FALLS * terms) | problem.targets).all())


def _margins(problem, columns):
    """A row for each sample and rival class, and a column for each output and column of X. Both
    are scaled, for the solver's absolute tolerances."""
    design = sp.csc_array(problem.design.columns(columns).matrix)
    values = np.split(abs(design.data), design.indptr[1:-1])
    design = sp.csr_array(design / [np.median(each) if len(each) else 1 for each in values])
    design = sp.csr_array(design / np.maximum(abs(design).sum(axis=1), 1e-300)[:, None])
    is_label, blocks = problem.targets, []
    for rival in range(len(is_label)):
        rows = np.flatnonzero(~is_label[rival])
        signs = is_label[:, rows] - np.eye(len(is_label))[rival][:, None]
        blocks.append([design[rows] * each[:, None] for each in signs[-len(problem.l1) :]])
    margins = sp.block_array(blocks, format="csr")
    margins.eliminate_zeros()
    return margins
