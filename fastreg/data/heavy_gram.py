"""The Gram matrix of a few heavy columns, with their products with many light ones."""

from operator import iadd
from typing import Any

import numpy as np
import scipy.sparse

from fastreg.inputs.slabs import slices

from .centred import Centred, centre_grams
from .rows import Array
from .samples import Samples

# A block's sums are large, so it is worth this many rows.
BLOCK_ROWS = 1 << 19
# With less of its cells in use, the light columns' part is quicker as a sparse matrix.
SPARSE_SHARE = 0.2
CENTRED_ROWS = 512  # at a time, which keeps the temporary small


class HeavyGram:
    """For one output, weighted by curvature. `square` is on [X_heavy - centre, 1], or without the
    1. The light columns' part is centred as it is applied, which keeps it sparse."""

    def __init__(
        self,
        data: Centred,
        loss: str,
        model: tuple[Array, Array],
        heavy: Array,
        light: Array,
        is_dense: bool = False,
    ) -> None:
        """`model` gives the scores on X itself."""
        n_heavy, size = len(heavy), len(heavy) + data.fit_intercept
        order = np.concatenate((heavy, [len(data.centre)], light))
        places = np.full(len(data.centre) + 1, -1, np.int32)
        places[order] = np.arange(len(order))
        shifts = np.append(data.shifts, 0)[order]
        rest = np.append(data.centre, 0)[order] - shifts

        def of_block(block: Samples) -> Array:
            curvatures = block.row_curvatures(loss, *model)[0]
            return block.matrix.heavy_gram(curvatures, shifts, places, n_heavy, block.n_threads)

        gram: Array = data.samples.reduce(of_block, iadd, 0, BLOCK_ROWS)
        gram *= data.scale
        square = gram[None, : n_heavy + 1].copy()
        centre_grams(square, rest[:n_heavy])
        self.square = np.ascontiguousarray(square[0, :size, :size])
        self._heavy_rest, self._light_rest = rest[:size], rest[n_heavy + 1 :]
        self._with_ones = square[0, -1, :size]
        self._light: Any = gram[n_heavy + 1 :, :size]  # an array, or sparse if that is cheaper
        some = self._light[::16]
        if not is_dense and np.count_nonzero(some) < SPARSE_SHARE * some.size:
            cells = np.flatnonzero(self._light != 0)
            rows, columns = np.divmod(cells, size)
            starts = np.searchsorted(rows, np.arange(len(light) + 1))
            arrays = self._light[rows, columns], columns.astype(np.int32), starts.astype(np.int32)
            self._light = scipy.sparse.csr_array(arrays, self._light.shape)
        self._transposed = self._light.T

    def take_light(self) -> Array:
        """The products of the light columns, as they are stored, with the centred heavy ones. They
        must be dense, and are changed in place, so nothing else may be asked afterwards."""
        light: Array = self._light
        for rows in slices(len(light), CENTRED_ROWS):
            light[rows] -= light[rows, -1:] * self._heavy_rest
        return light

    def light_times(self, of_heavy: Array) -> Array:
        uncentred = of_heavy.copy()
        uncentred[-1] -= self._heavy_rest @ of_heavy
        return np.asarray(self._light @ uncentred - self._light_rest * (self._with_ones @ of_heavy))

    def heavy_times(self, of_light: Array) -> Array:
        product = self._transposed @ of_light
        product -= self._heavy_rest * product[-1] + self._with_ones * (self._light_rest @ of_light)
        return np.asarray(product)
