"""Tells which of each row's rival classes some directions rule out, and weighs rows without them.

`known` directions each rule out the rivals whose margins they raise. Rivals whose margins all the
`tests` raise are candidates.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.problem.losses import Loss
from fastreg.problem.settings import Model, score_cells

# A handicap that leaves a class no probability at all, whatever its score.
RULED_OUT = 1e30
# Where the other rivals leave a choice, a projection keeps these rivals' margins as well as it can.
# For that they count exp(-this) as much: less would cost digits, and more would cost products.
FAINT = 9.0


class Direction(NamedTuple):
    model: Model
    least_rise: float  # of the margins that it rules out; the others are 0, but for rounding


class Rivals(NamedTuple):
    loss: Loss
    known: tuple[Direction, ...] = ()
    tests: tuple[Direction, ...] = ()

    def left_in(self, rows: Rows, handicap: float = RULED_OUT) -> Rows:
        """The rows without the rivals that are out, and with that handicap for the candidates."""
        if not (self.known or self.tests):
            return rows
        return rows.mapped(partial(self._handicapped, handicap))

    def least_rise(self, rows: Rows, model: Model) -> float:
        """The least margin of the candidates; or without tests, of all that are not out."""
        return rows.reduce(partial(self._least_rise, model), min, score_cells(model))

    def _marked(self, directions: tuple[Direction, ...], combine: np.ufunc, rows: Samples) -> Array:
        rises = [self.loss.margins(rows, model, False) > least for model, least in directions]
        return np.asarray(combine.reduce(rises), bool)

    def _handicapped(self, handicap: float, part: Samples) -> Samples:
        def handicaps(block: Samples) -> Array:
            found: Array | float = handicap
            if self.tests and handicap < RULED_OUT:  # each margin is kept to the same share
                (model, least), *_ = self.tests
                found = found + 2 * np.log(np.fmax(self.loss.margins(block, model) / least, 1))
            found = self._marked(self.tests, np.logical_and, block) * found if self.tests else 0
            is_out = self._marked(self.known, np.logical_or, block)
            return np.where(is_out, RULED_OUT, found).astype(np.float32)

        cells = score_cells((self.known or self.tests)[0].model)
        return self.loss.handicapped(part, part.for_each_row(handicaps, cells))

    def _least_rise(self, model: Model, block: Samples) -> float:
        margins = self.loss.margins(block, model, False)
        counts = ~np.isnan(margins) & self._marked(self.tests, np.logical_and, block)
        counts &= ~self._marked(self.known, np.logical_or, block)
        return float(margins.min(where=counts, initial=np.inf))
