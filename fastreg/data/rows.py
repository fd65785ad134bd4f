"""All that a solver may ask of the training data, wherever it is held."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from fastreg.inputs.numeric import Array as Array
from fastreg.kernels._reductions import SAMPLED_RUN_ROWS

from .storage import Storage

if TYPE_CHECKING:
    from .samples import Samples

Result = TypeVar("Result")


class Sums(NamedTuple):
    loss: float
    weight: float
    for_coef: Array
    for_intercept: Array


class Row(NamedTuple):
    x: Array  # dense, and float64
    y: Any
    offset: Any


def add_each(first: Any, second: Any) -> Any:
    """Combines tuples of sums."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


class Rows(ABC):
    """X, y, weights and offsets. The weights are the caller's divided by `weight_unit`.

    Functions that are passed in may run in another process, so they must not hold the rows.
    """

    n_samples: int
    n_features: int
    n_values: int  # that X stores
    density: float  # the share of X's cells that a pass reads
    n_targets: int
    storage: Storage  # of X's blocks
    dtype: np.dtype[Any]
    is_float32: bool  # or a narrower float
    total_weight: float
    weight_unit: float
    has_offset: bool
    n_threads: int | None
    source_columns: Array | None = None  # if these are some of the caller's columns, which
    # In lockstep with other fits, this hands over a request for a pass, and waits for its answer.
    ask: Callable[[Any], Any] | None = None
    shared_centres: list[Array] | None = None  # that the others' passes subtract
    n_in_lockstep = 1

    @property
    def row_values(self) -> int:
        """How many values a row stores, on average and rounded down."""
        return self.n_values // self.n_samples

    @property
    def given_weight(self) -> float:
        """The total weight, in the caller's unit."""
        return self.total_weight * self.weight_unit

    def describe_as(self, some: "Rows", n_samples: int) -> None:
        """For constructors: this many rows that are like `some`."""
        self.n_samples, self.n_values = n_samples, some.n_values * n_samples // some.n_samples
        self.n_features, self.n_targets, self.dtype = some.n_features, some.n_targets, some.dtype
        self.storage, self.has_offset = some.storage, some.has_offset
        self.weight_unit, self.source_columns = some.weight_unit, some.source_columns
        self.density, self.is_float32 = some.density, some.is_float32
        self.n_threads = some.n_threads

    @abstractmethod
    def sum(
        self, summand: str, loss: str, coef: Array, intercept: Array, centre: Array | None = None
    ) -> Sums:
        """One pass, in coef's dtype: see `sum_over_rows`."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[["Samples"], Result],
        combine: Callable[[Result, Result], Result],
        row_cells: int,
        fewest_rows: int = 1,
    ) -> Result:
        """Apply a function, whose work takes `row_cells` for each row, to blocks of the rows that
        have a weight. The results are combined in the rows' order."""

    def reduce_parts(
        self,
        function: Callable[["Samples"], Result],
        combine: Callable[[Result, Result], Result],
        n_bytes: int = 0,
    ) -> Result:
        """Apply a function to each part as it is held, rows of weight 0 included: the whole in
        memory, a partition on Dask, and a block of rows that are made as they are read. The
        results, of about `n_bytes` each, are combined in the rows' order."""
        return self.reduce(function, combine, self.row_values)

    def with_groups(
        self, label: Callable[["Samples", Any], Array], notes: Sequence[Any] | None = None
    ) -> "Rows":
        """With `label(part, note)` as the `groups` of each part of `reduce_parts`, which may
        depend on the rows' positions. `notes` has one for each part."""
        raise NotImplementedError

    def reweighted(
        self, function: Callable[["Samples"], "Samples"], total_weight: float, n_weighted: int
    ) -> "Rows":
        """As `mapped`, for a caller who knows the new weights' sum and how many are not 0."""
        return self.mapped(function)

    @abstractmethod
    def mapped(self, function: Callable[["Samples"], "Samples"]) -> "Rows":
        """The same rows, changed by a function that treats each row by itself."""

    @abstractmethod
    def spread_rows(self, n_rows: int) -> "Samples":
        """About this many rows that have a weight, from all over."""

    @abstractmethod
    def row(self, from_middle: bool = False) -> Row:
        """A row that has a weight, or else any from the middle."""

    def serve(self, requests: list[Any]) -> dict[int, Any]:
        """Answers, by their places, to one or more of the requests that rows like these made."""
        raise NotImplementedError

    def subsampled(self, subsampling: int) -> "Rows":
        """About one row in that many, and the same ones each time; or all, if that is no dearer."""
        return self

    def in_memory(self, n_cells: int) -> "Samples | None":
        """The rows themselves, if they are at hand and that many cells may be copied from them."""
        return None

    def merge_duplicates(self) -> bool:
        """Go on with X that stores each cell once; False if nothing changes."""
        return False

    def column_sums(self, summand: str, origin: Array | None = None) -> Sums:
        """In float64, with each row's curvature twice its weight."""
        return self.sum(summand, "squared", np.zeros((1, self.n_features)), np.zeros(1), origin)

    def subsampling_for(self, n_rows: float) -> int:
        """The most that leaves this many rows, spread over all."""
        return max(1, int(self.n_samples // max(n_rows, 16 * SAMPLED_RUN_ROWS)))
