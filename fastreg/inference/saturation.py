"""Rows whose probabilities have run to 0 and 1, and the parameters that only they would bound."""

import numpy as np

from ..data.centred import Centred
from ..data.derived import Derived
from ..data.rows import Array, Rows
from ..data.samples import Samples
from ..problem.hessians import softmax_hessian
from ..problem.layout import uncentred_basis
from ..problem.settings import Model, score_cells
from ..solvers.factor import Factor, pivoted
from ..solvers.whitened import TOLERATED_ERROR, Whitened
from .information import collinear_parameters

# A row with less loss, or a direction with less mean curvature, has no say in Newton's steps.
LOST = 1e-13
# A class with less probability counts as impossible for its row, once those steps have ended.
IMPOSSIBLE = 1e-8


def unsaturated(whole: Whitened, model: Model, least_loss: float) -> Whitened | None:
    """On the rows with more loss, so that a saturated outlier sets no scale; None without any."""

    def has_say(block: Samples) -> Array:
        own = np.arange(block.n_samples), block.y.astype(np.intp)
        return np.asarray(block.predict(*model, "log_proba")[own] < -least_loss)

    def reweighted(part: Samples) -> Samples:
        is_kept = part.where(has_say, score_cells(model))
        return part.replacing(weight=is_kept if part.weight is None else is_kept * part.weight)

    rows = whole.data.samples.mapped(reweighted)
    if rows.total_weight == whole.data.samples.total_weight:
        return whole
    if not rows.total_weight:
        return None
    return Whitened(Centred(rows, whole.data.fit_intercept, rows_saturate=True))


def free_hessian(grams: Array, free: Array) -> Array:
    """From `curved_grams`, over the outputs whose parameters move."""
    if len(free) == 1:
        return np.asarray(grams[0])
    kept = (free[:, None] * grams.shape[-1] + np.arange(grams.shape[-1])).ravel()
    return np.asarray(softmax_hessian(grams, len(free) + 1)[np.ix_(kept, kept)])


def _least_curvature(whitened: Whitened) -> float:
    return min(max(LOST, whitened.error), TOLERATED_ERROR)


def curved_factor(
    whitened: Whitened, rows: Rows, loss: str, parameters: Array, free: Array
) -> Factor:
    """Of the whitened Hessian, less the directions that have lost their curvature."""
    hessian = np.zeros((0, 0))
    if whitened.factor.rank:
        hessian = free_hessian(whitened.grams(loss, parameters, rows), free)
    return pivoted(hessian, _least_curvature(whitened))


def flat_parameters(whitened: Whitened, factor: Factor, n_free: int) -> Array:
    """Which uncentred parameters take part in a direction that `curved_factor` left out."""
    size, width = whitened.basis.shape
    if factor.rank == n_free * width:
        return np.zeros((n_free, size), bool)
    null = np.linalg.qr(factor.null_space().T)[0].reshape(n_free, width, -1)
    basis = uncentred_basis(whitened.basis, whitened.data.centre)
    parts, lengths = np.linalg.norm(basis @ null, axis=2), np.linalg.norm(basis, axis=1)
    return np.asarray(parts > np.sqrt(_least_curvature(whitened)) * lengths)


def unbounded_parameters(whole: Whitened, model: Model, free: Array) -> tuple[Array, int]:
    """Those that the rows and classes which are still possible do not identify, and the number of
    directions that they do."""
    is_unbounded = np.zeros((len(free), len(whole.basis)), bool)
    whitened = unsaturated(whole, model, IMPOSSIBLE)
    if whitened is None:
        return ~is_unbounded, 0
    if whitened.factor.rank < whole.factor.rank:
        is_unbounded |= collinear_parameters(whitened)
    if len(free) == 1:
        return is_unbounded, whitened.factor.rank

    def equally_likely(block: Samples) -> Samples:
        """Then a direction has either no curvature or plenty."""
        is_possible = block.predict(*model, "proba") > IMPOSSIBLE
        return block.replacing(offset=np.where(is_possible, 0.0, -1000.0))

    rows, no_model = whitened.data.samples, np.zeros((len(free) + 1, len(whole.basis)))
    rows = Derived(rows, equally_likely, rows.total_weight)
    factor = curved_factor(whitened, rows, "softmax", no_model, free)
    return is_unbounded | flat_parameters(whitened, factor, len(free)), factor.rank
