"""The columns of sparse X that store one value each."""

from typing import NamedTuple

import numpy as np

from fastreg.inputs.numeric import Array


class Singles(NamedTuple):
    """They come row after row, and each row's first stands for all of that row's."""

    columns: Array
    shares: Array  # each value over the length of its row's
    starts: Array  # of each row's columns

    def share_out(self, coef: Array) -> None:
        """Give each column its part of the coefficient of its row's first."""
        counts = np.diff(self.starts, append=len(self.columns))
        coef[self.columns] = coef[self.columns[self.starts]].repeat(counts) * self.shares
