"""The meat of a robust covariance: summed outer products of the rows' or clusters' gradients.

It is returned in the coordinates of the information's root, where the bread is the identity.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import expit

from ..data.rows import Array, Rows, add_each
from ..data.samples import Samples
from ..inputs.shares import class_shares
from ..problem.settings import Model
from ..solvers.panels import gram, product
from .information import Information
from .progress import OnStage

# Clusters are summed in as many passes as keep their sums within this share of X, within limits.
CLUSTER_SHARE, CLUSTER_CELLS = 1 / 64, (1 << 19, 1 << 24)
# Sparse X with a larger share of its cells stored is faster in dense blocks.
DENSE_SHARE = 0.1

ClusterSums = tuple[Array, Any]  # the clusters' codes, and a dense or sparse row for each


class RowGradients(NamedTuple):
    """Each row's gradient is its residuals times its design, [X - shift, 1]. Sparse X has only the
    columns shifted that are mostly stored anyway, and `root` makes up for the rest."""

    model: Model
    loss: str
    free: Array  # the outputs that have parameters
    shift: Array
    root: Array
    is_delicate: bool
    is_sparse: bool

    def design(self, block: Samples) -> Any:
        size = len(self.root) // len(self.free)
        if not self.is_sparse:
            design = np.ones((block.n_samples, size))
            np.subtract(block.matrix.to_dense(), self.shift, out=design[:, : block.n_features])
            return design
        ones = scipy.sparse.csr_array(np.ones((block.n_samples, 1)))
        shifted = block.matrix.to_array() - ones @ scipy.sparse.csr_array(self.shift[None])
        return scipy.sparse.hstack((shifted, ones), "csr") if size > block.n_features else shifted

    def derivatives(self, block: Samples) -> tuple[Array, Any]:
        """The residuals, one row for each free output, and for one output the curvature."""
        if self.loss == "softmax":
            proba = block.predict(*self.model, "proba")
            return (proba - class_shares(block.y, proba.shape[1])).T[self.free], None
        scores = block.predict(*self.model, "scores")
        if self.loss == "squared":
            return 2 * (scores - block.y)[None], 2.0
        above, below = expit(scores), expit(-scores)
        return ((1.0 - block.y) * above - block.y * below)[None], above * below

    def row_cells(self, rows: Rows) -> int:
        """What one row's gradient holds."""
        row_values = rows.row_values if self.is_sparse else rows.n_features
        return len(self.free) * (row_values + 2)

    def by_row(self, design: Any, residuals: Array) -> Any:
        """The gradients themselves, dense or sparse as the design is."""
        if not isinstance(design, np.ndarray):
            parts = [scipy.sparse.diags_array(each) @ design for each in residuals]
            return scipy.sparse.hstack(parts, "csr")
        return (residuals.T[:, :, None] * design[:, None]).reshape(len(design), -1)

    def outer_sum(self, gradients: Any) -> Array:
        """Totals of these then go through `whitened`, so each is whitened exactly once."""
        gradients = self.times_root(gradients) if self.is_delicate else gradients
        if isinstance(gradients, np.ndarray):
            return gram(gradients.T)
        return np.asarray((gradients.T @ gradients).toarray())

    def times_root(self, rows: Any) -> Array:
        return product(rows, self.root) if isinstance(rows, np.ndarray) else rows @ self.root

    def whitened(self, total: Array) -> Array:
        return total if self.is_delicate else product(self.root.T, total, self.root)


def row_gradients(information: Information, model: Model, free: Array) -> RowGradients:
    data, shift, root = information.data, information.data.centre, information.root
    is_sparse = data.samples.n_values < DENSE_SHARE * data.samples.n_samples * len(shift)
    if is_sparse and data.fit_intercept:
        shift = np.where(data.centre**2 > data.variance, data.centre, 0)
        by_output = root.reshape(len(free), len(shift) + 1, root.shape[1]).copy()
        by_output[:, -1] -= (data.centre - shift) @ by_output[:, :-1]
        root = by_output.reshape(root.shape)
    loss = information.objective.loss.name
    return RowGradients(model, loss, free, shift, root, information.is_delicate, is_sparse)


def row_meat(
    information: Information, gradients: RowGradients, power: int, weighs_rows: bool
) -> tuple[Array, Array]:
    """Each observation's share is divided by (1 - leverage) ** power. Also returns the projection
    onto the directions that rest on rows of leverage 1, whose variance no residual shows."""
    rows, (n_parameters, rank) = information.data.samples, gradients.root.shape
    unit, rounding = rows.weight_unit, max(10 * information.error, 1e-12)

    # For one output the meat is a weighted Gram matrix, which the kernels sum in place.
    is_gram = len(gradients.free) == 1 and not gradients.is_delicate
    data = information.data.on(None)  # type: ignore[arg-type]  # `of_block` must not hold the rows

    def of_block(block: Samples) -> tuple[Array, Any]:
        design = None if is_gram and not power else gradients.design(block)
        residuals, curvature = gradients.derivatives(block)
        weight = block.full_weights()
        # The weight of one observation: of the row, or of one of the copies that it stands for.
        own_weight = weight if weighs_rows else 1 / unit
        shares, blind = weight * own_weight, np.zeros(())
        if power:
            spread = gradients.times_root(design)
            lengths = np.einsum("ij,ij->i", spread, spread)
            room = 1 - curvature * lengths * own_weight
            if room.min() < -rounding and not weighs_rows:
                raise ValueError(
                    "Frequency weights are counts of repeated rows, and those below 1 give a row a "
                    f"leverage of {1 - room.min():.3g}; use another weight_type, or HC0"
                )
            if (is_full := room <= rounding).any():
                blind = spread[is_full].T @ (spread[is_full] / lengths[is_full, None])
            shares /= np.where(is_full, np.inf, room) ** power
        if not is_gram:
            return gradients.outer_sum(gradients.by_row(design, residuals * np.sqrt(shares))), blind
        weighted = data.on(block.replacing(weight=residuals[0] ** 2 * shares / 2, offset=None))
        return weighted.squares_gram()[:n_parameters, :n_parameters], blind

    row_cells = 2 if is_gram else gradients.row_cells(rows)
    row_cells = n_parameters if power or gradients.is_delicate else row_cells
    total, blind = rows.reduce(of_block, add_each, row_cells, n_parameters)
    root = information.root
    meat = product(root.T, total, root) if is_gram else gradients.whitened(total)
    return meat, np.zeros((rank, rank)) + blind


def cluster_meat(
    information: Information, gradients: RowGradients, n_clusters: int, on_stage: OnStage
) -> Array:
    rows, n_parameters = information.data.samples, len(gradients.root)
    row_cells = gradients.row_cells(rows)
    n_cells = min(n_clusters * n_parameters, rows.n_samples * row_cells)
    allowed = int(np.clip(CLUSTER_SHARE * rows.n_values, *CLUSTER_CELLS))
    n_passes = -(-n_cells // allowed)

    def gathered(first: list[ClusterSums], second: list[ClusterSums]) -> list[ClusterSums]:
        parts = first + second
        is_large = sum(sums.size for _, sums in parts[1:]) > allowed
        return [_merged(parts)] if is_large else parts

    def share_of(turn: int) -> Any:
        def of_block(block: Samples) -> list[ClusterSums]:
            assert block.groups is not None
            weight = 1.0 if block.weight is None else block.weight
            is_in_turn = block.groups % n_passes == turn
            part = block.replacing(weight=is_in_turn * weight).weighted_rows()
            if part is None:
                return []
            residuals = gradients.derivatives(part)[0] * part.weight
            return [_by_cluster(part.groups, gradients.by_row(gradients.design(part), residuals))]

        on_stage("clusters")
        parts = rows.reduce(of_block, gathered, row_cells // min(n_passes, 4))
        return gradients.outer_sum(_merged(parts)[1]) if parts else 0.0

    return gradients.whitened(sum(map(share_of, range(n_passes))))


def _by_cluster(codes: Any, gradients: Any) -> ClusterSums:
    clusters, places = np.unique(codes, return_inverse=True)
    members = scipy.sparse.csr_array((np.ones(len(codes)), (places, np.arange(len(codes)))))
    return clusters, members @ gradients


def _merged(parts: list[ClusterSums]) -> ClusterSums:
    codes, sums = zip(*parts, strict=True)
    is_sparse = scipy.sparse.issparse(sums[0])
    stacked = scipy.sparse.vstack(sums, "csr") if is_sparse else np.vstack(sums)
    return _by_cluster(np.concatenate(codes), stacked)
