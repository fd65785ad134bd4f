"""The columns [X - centre, 1], dense or sparse, and their products.

Parameters have a row for each output, with the intercept last. Any axes before those are a batch.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

MEDIAN_ROWS = 101


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


class Design:
    def __init__(self, matrix, centre):
        self.matrix, self.centre = matrix, centre

    @classmethod
    def of(cls, X, has_intercept):
        """The centre is a median, which no outlier moves and which leaves rare columns sparse."""
        n_samples, centre = X.shape[0], np.zeros(X.shape[1] + 1)
        some_rows, ones = X[:: max(1, n_samples // MEDIAN_ROWS)], np.ones((n_samples, 1))
        if not sp.issparse(X):
            centre[:-1] = has_intercept * np.median(some_rows, axis=0)
            return cls(np.hstack([X - centre[:-1], ones]), centre)
        common = np.flatnonzero(np.bincount(X.indices) > n_samples / 2)
        centre[common] = has_intercept * np.median(some_rows[:, common].toarray(), axis=0)
        ones = sp.csr_array(ones)
        return cls(sp.hstack([X - ones @ sp.csr_array(centre[None, :-1]), ones], "csr"), centre)

    def columns(self, indices):
        """Those columns, whose indices ascend."""
        if len(indices) == len(self.centre):
            return self
        return Design(self.matrix[:, indices], self.centre[indices])

    @cached_property
    def sizes(self):
        return Design(abs(self.matrix), abs(self.centre))

    @cached_property
    def squares(self):
        return Design(self.matrix * self.matrix, self.centre**2)

    @cached_property
    def _transposed(self):
        return self.matrix.T

    def times(self, parameters):
        return _product(self.matrix, parameters)

    def transposed_times(self, residual):
        return _product(self._transposed, residual)

    def gram(self, weight, first, second):
        """Between two lists of columns."""
        left, right = self.columns(first).matrix, self.columns(second).matrix
        return dense(left.T @ (right * weight[:, None]))

    def uncentred(self, step):
        """The same step for [X, 1], in extended precision."""
        step = step.astype(np.longdouble)
        step[:, -1] -= step @ self.centre
        return step


def _product(matrix, vectors):
    rows = vectors.reshape(-1, vectors.shape[-1])
    products = np.ascontiguousarray((matrix @ rows.T).T) if sp.issparse(matrix) else rows @ matrix.T
    return products.reshape(*vectors.shape[:-1], -1)
