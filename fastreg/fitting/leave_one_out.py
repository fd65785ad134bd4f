"""Ridge's exact leave-one-out errors: residual / (1 - leverage), at many penalties."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data.blas import serial_blas
from ..data.centred import Centred
from ..data.rows import Array, Rows, add_each
from ..data.samples import Samples
from ..inputs.slabs import slices
from ..inputs.targets import squeezed
from ..problem.losses import SQUARED
from ..problem.settings import Fit, Settings
from ..solvers.fit import fit_each_strength, fit_path
from .hat import TallHat
from .wide_hat import WideHat

# The side of the square matrices, which take 2 GB each at this size; more if X is larger still.
LARGEST_SIDE = 16_384
# A scorer needs all rows' predictions. This many may be held, or half as many as X has values.
HELD_PREDICTIONS = 1 << 22

Scorer = Callable[[Array], Array]  # from (n_targets, n_rows) predictions to one score or one each


class LeftOut(NamedTuple):
    """`alphas` and `best_scores` have one entry, or one for each target."""

    fit: Fit
    alphas: Array
    best_scores: Array
    results: Array | None  # (n_alphas, n_targets, n_samples)


def ridge_fits(rows: Rows, settings: Settings, alphas: Array) -> list[Fit]:
    """By the solvers, in the order given."""
    fits: list[Fit] = []
    order = np.argsort(-alphas, kind="stable")
    fit_path(rows, SQUARED, settings, 2 * alphas[order], fits.append)
    return [fits[k] for k in order.argsort()]


def best_of(scores: Array) -> Array:
    """For each column, the first row with the highest score."""
    if not np.isfinite(scores).any(axis=0).all():
        raise ValueError("No penalty has a finite score")
    return np.asarray(np.nanargmax(scores, axis=0))


def leave_one_out(
    given: Rows,
    settings: Settings,
    alphas: Array,
    scorer: Scorer | None,
    per_target: bool,
    keeps_results: bool,
) -> LeftOut:
    """Without a scorer, which sees the rows that have a weight, the score is minus the mean of
    weight x error². The results are those terms or, with a scorer, the predictions. Scorers and
    results need the rows in memory."""
    with serial_blas(given, len(alphas) * given.n_targets), np.errstate(all="ignore"):
        search = (
            _SearchInMemory(given, settings, alphas, scorer, keeps_results)
            if isinstance(given, Samples)
            else _Search(given, settings, alphas, _reduced_elsewhere(given, settings.fit_intercept))
        )
        scores = search.scores()
        scores = scores if per_target else scores.mean(axis=1, keepdims=True)
        best = best_of(scores)
        fit = search.fit(np.broadcast_to(best, given.n_targets))
    return LeftOut(fit, alphas[best], scores[best, np.arange(len(best))], search.results)


class _Search:
    """By squared error alone, for rows that are held elsewhere."""

    results: Array | None = None

    def __init__(
        self, given: Rows, settings: Settings, alphas: Array, reduced: tuple[Rows, Array, Array]
    ) -> None:
        self.given, self.settings, self.alphas = given, settings, alphas
        rows, self.means, self.used = reduced
        self.scaled = alphas / given.weight_unit
        data = Centred(rows, settings.fit_intercept).in_float64()
        is_wide = isinstance(rows, Samples) and rows.n_samples <= rows.n_features + 1
        kind: Any = WideHat if is_wide else TallHat
        self.hats: list[tuple[TallHat | WideHat, Array]] = []  # each with the penalties it serves
        left = np.argsort(alphas, kind="stable")
        while len(left):
            hat = kind(rows, data, self.scaled[left])
            n_served = max(1, int(hat.reaches(self.scaled[left]).sum()))
            self.hats.append((hat, left[:n_served]))
            left = left[n_served:]

    def scores(self) -> Array:
        """(n_alphas, n_targets)."""
        scores = np.empty((len(self.alphas), self.given.n_targets))
        for hat, points in self.hats:
            scores[points] = self._summed_squares(hat, points) / -self.given.n_samples
        return scores

    def _summed_squares(self, hat: Any, points: Array) -> Array:
        sums: Array = hat.summed_squares(self.scaled[points])
        if (is_unknown := np.isnan(sums).any(axis=1)).any():
            raise ValueError(
                f"At alpha={self.alphas[points][is_unknown].max():g}, some row all but decides its "
                "own prediction, which leave-one-out on Dask cannot undo exactly. Try larger "
                "alphas, or set cv, such as cv=5"
            )
        return sums

    def fit(self, best: Array) -> Fit:
        """At the penalty of that index, for each target."""
        for hat, points in self.hats:
            if np.isin(best, points).all() and (fit := hat.fit(self.scaled[best])):
                coef = np.zeros((len(best), self.given.n_features))
                coef[:, self.used] = fit.coef
                return fit._replace(coef=coef, intercept=fit.intercept + self.means)
        return fit_each_strength(self.given, self.settings, (2 * self.alphas[best]).tolist())


class _SearchInMemory(_Search):
    given: Samples

    def __init__(
        self, given: Samples, settings: Settings, alphas: Array, scorer: Scorer | None, keeps: bool
    ) -> None:
        reduced = _reduced(given, settings.fit_intercept)
        super().__init__(given, settings, alphas, reduced)
        self.rows, self.scorer = reduced[0], scorer
        if keeps:
            shape = len(alphas), given.n_targets, given.n_samples
            self.results = np.full(shape, 0.0 if scorer is None else np.nan)

    def scores(self) -> Array:
        """(n_alphas, n_targets); a scorer of all targets gives each the same."""
        if self.scorer is None and self.results is None:
            return super().scores()
        given = self.given
        scores = np.empty((len(self.alphas), given.n_targets))
        kept = slice(None) if given.weight is None else np.flatnonzero(given.weight)
        for point, errors in self._errors():
            if self.scorer is None:
                results = errors * errors * self._weights(slice(None))
                scores[point] = results.sum(axis=1) / -given.n_samples
            else:
                results = given.y[kept].T - errors
                scores[point] = self.scorer(results)
            if self.results is not None:
                self.results[point][:, kept] = results
        return scores

    def _weights(self, part: slice) -> Array | float:
        """In the caller's unit."""
        weight = self.rows.weight
        return 1.0 if weight is None else weight[part] * np.float64(self.rows.weight_unit)

    def _summed_squares(self, hat: TallHat | WideHat, points: Array) -> Array:
        def of_block(part: slice, errors: Array) -> tuple[Array, slice, Array]:
            squares, weights = errors * errors, self._weights(part)
            return squares @ weights if np.ndim(weights) else squares.sum(axis=2), part, errors

        total = np.zeros((len(points), self.rows.n_targets))
        for sums, part, errors in hat.errors(self.scaled[points], of_block):
            if np.isnan(sums).any():  # in this thread, which hears Ctrl-C
                self._refit_unknown(points, part, errors)
                total += of_block(part, errors)[0]
            else:
                total += sums
        return total

    def _errors(self) -> Iterator[tuple[int, Array]]:
        """Each penalty's index and errors, (n_targets, n_rows), made for a few at a time."""
        rows = self.rows
        n_held = max(max(HELD_PREDICTIONS, rows.n_values // 2) // rows.y.size, 1)
        for hat, served in self.hats:
            for points in (served[some] for some in slices(len(served), n_held)):
                errors = np.empty((len(points), rows.n_targets, rows.n_samples))
                for part, block in hat.errors(self.scaled[points], lambda *both: both):
                    self._refit_unknown(points, part, block)
                    errors[..., part] = block
                yield from zip(points.tolist(), errors, strict=True)

    def _refit_unknown(self, points: Array, part: slice, errors: Array) -> None:
        """Fill in the errors that are NaN, each from a fit without its row."""
        rows, is_unknown = self.rows, np.isnan(errors[:, 0])
        for at in np.flatnonzero(is_unknown.any(axis=0)):
            weight = np.ones(rows.n_samples) if rows.weight is None else rows.weight.copy()
            weight[i := part.start + at] = 0
            (own,) = is_unknown[:, at].nonzero()
            fits = ridge_fits(
                rows.replacing(weight=weight), self.settings, self.alphas[points[own]]
            )
            x = rows.matrix.row(i)
            errors[own, :, at] = [rows.y[i] - fit.coef @ x - fit.intercept for fit in fits]


def _reduced(given: Samples, fit_intercept: bool) -> tuple[Samples, Array, Array]:
    """The rows that have a weight, on the columns that store a value, and with targets less their
    offsets and means; then those means, and those columns."""
    given.check_targets()
    given.merge_duplicates()
    rows = given.weighted_rows()
    assert rows is not None
    if rows.n_samples < given.n_samples:
        given.column_sums("curved_X")  # names a bad cell by the caller's row
    _check_rows(rows.n_samples)
    used = np.flatnonzero(rows.matrix.stored_columns())
    if not len(used):
        used = np.zeros(1, int)
    if len(used) < rows.n_features:
        rows = rows.columns(used)
    _check_side(rows, min(rows.n_samples, len(used)), "rows or columns in use")
    y = _targets(rows)
    means = np.average(y, axis=0, weights=rows.weight) * fit_intercept
    y -= means
    return rows.replacing(y=squeezed(y), offset=None), means, used


def _reduced_elsewhere(given: Rows, fit_intercept: bool) -> tuple[Rows, Array, Array]:
    """As `_reduced`, but with all the rows and columns."""

    def sums(block: Samples) -> tuple[Array, int]:
        block.check_targets()
        mean = np.average(_targets(block), axis=0, weights=block.weight)
        return mean * block.total_weight, block.n_samples

    def centred(part: Samples) -> Samples:
        return part.replacing(y=squeezed(_targets(part) - means), offset=None)

    _check_side(given, given.n_features, "columns on Dask")
    given.merge_duplicates()
    totals, n_rows = given.reduce(sums, add_each, given.n_targets)
    _check_rows(n_rows)
    means = totals / given.total_weight * fit_intercept
    return given.mapped(centred), means, np.arange(given.n_features)


def _targets(rows: Samples) -> Array:
    y = np.array(rows.y, float, order="C").reshape(rows.n_samples, -1)
    if rows.offset is not None:
        y -= rows.offset.reshape(len(y), -1)
    return y


def _check_rows(n_rows: int) -> None:
    if n_rows == 1:
        raise ValueError("Leave-one-out needs at least 2 rows that have a weight, but got 1 sample")


def _check_side(rows: Rows, side: int, of_what: str) -> None:
    limit = max(LARGEST_SIDE, int(rows.n_values**0.5) if isinstance(rows, Samples) else 0)
    if side > limit:
        raise ValueError(
            f"Leave-one-out takes X with at most {limit:,} {of_what}, but it has "
            f"{rows.n_samples:,} rows and {rows.n_features:,} columns. Set cv, such as cv=5"
        )
