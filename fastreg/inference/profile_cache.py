"""Firth's tests and intervals: computed on first use while the rows are at hand, and pickled
without them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from ..data.rows import Array, Rows
from ..inputs.isolation import ignoring_float_errors
from ..inputs.messages import warn
from ..problem.settings import Model
from .display import PRINTED_LEVEL
from .profile import Profile

# In order of importance. A pickle gets as many as fit its budget.
USUAL_LEVELS = PRINTED_LEVEL, 0.9, 0.99, 0.8
# In the unit of `profile_cost`: printing should take seconds, and pickling under a minute.
PRINTING_BUDGET, PICKLING_BUDGET = 1, 10
# Up to this many values the rows are copied, so that the caller is free to change them.
COPIED_VALUES = 1 << 21


class LostRowsError(ValueError):
    """A profile is needed, but its rows are gone or have changed."""


def changed_rows() -> LostRowsError:
    return LostRowsError(
        "The data has changed since summary was called, and profile likelihoods are computed from "
        "it on first use; call summary again"
    )


def private_if_small(rows: Rows) -> Rows:
    samples = rows.in_memory(rows.n_values) if rows.n_values <= COPIED_VALUES else None
    return samples.taken(np.arange(rows.n_samples)) if samples else rows


def while_unchanged(profile: Profile, model: Model) -> Callable[[], Profile]:
    """For a profile whose rows may be the caller's."""
    recorded = _fingerprint(profile.rows, model)

    @ignoring_float_errors
    def checked() -> Profile:
        try:
            found = _fingerprint(profile.rows, model)
        except ValueError as error:  # such as NaN, or a sparse index out of range
            raise changed_rows() from error
        if not np.allclose(found, recorded, rtol=1e-12, atol=0):
            raise changed_rows()
        return profile

    return checked


def _fingerprint(rows: Rows, model: Model) -> Array:
    """The model's loss, and sums that also show the rows which it saturates."""
    sums = rows.sum("gradient", "squared", np.zeros_like(model[0]), np.array([0.3]))
    return np.append(sums.for_coef, (sums.loss, rows.sum("gradient", "logistic", *model).loss))


@dataclass
class ProfileCache:
    """Threads may share it: they compute the same values, and store each in one step."""

    open_profile: Callable[[], Profile] | None = None
    cost: float = np.inf
    roots: Array | None = None
    intervals: dict[float, Array] = field(default_factory=dict)
    verbose: int = 0

    def signed_roots(self) -> Array:
        if self.roots is None:
            self.roots = self._profile("its tests").signed_roots(self.verbose)
        return self.roots.copy()

    def conf_int(self, level: float) -> Array:
        if level not in self.intervals:
            profile = self._profile(f"intervals at level {level}")
            self.intervals[level] = profile.intervals(-float(ndtri((1 - level) / 2)), self.verbose)
        return self.intervals[level].copy()

    def _profile(self, wanted: str) -> Profile:
        if self.open_profile is None:
            held = f" It has intervals at {sorted(self.intervals)}." if self.intervals else ""
            raise LostRowsError(
                f"This Firth summary was pickled without {wanted}, and a pickle holds no rows to "
                f"compute them from.{held} Call summary again, and to_frame(level) before pickling"
            )
        return self.open_profile()

    def fill(self, budget: float) -> bool:
        """Compute what the budget allows. Return whether the printed tests and level are known."""
        with suppress(LostRowsError):
            for count, level in enumerate(USUAL_LEVELS, 1):
                if count * self.cost <= budget:
                    self.conf_int(level)
            if PRINTED_LEVEL in self.intervals:  # which took longer than the tests do
                self.signed_roots()
        return self.roots is not None and PRINTED_LEVEL in self.intervals

    def is_printable(self) -> bool:
        return self.fill(min(self.cost, PRINTING_BUDGET))

    def as_plain(self) -> dict[str, Any]:
        """The keywords of a cache without rows."""
        if not self.fill(PICKLING_BUDGET) and self.open_profile:
            warn(
                "This Firth summary is pickled without its profile tests or 95% intervals, as they "
                "take long or the data has changed. Call to_frame() first to include them."
            )
        return {"roots": self.roots, "intervals": self.intervals.copy()}

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # it hands out only copies
