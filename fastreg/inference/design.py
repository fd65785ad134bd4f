"""How a summary's terms lie in the user's X: for names in tests, and for new rows."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ..data.matrix import Matrix, matrix_of
from ..data.rows import Array
from ..inputs.axes import AxisLabels, check_row_order
from ..inputs.design import read_design
from ..inputs.diagnose import check_finite
from ..inputs.isolation import ignoring_float_errors
from ..inputs.libraries import is_dask
from ..inputs.messages import naming_columns
from ..inputs.targets import read_offset
from ..inputs.terms import Terms, naming_terms
from ..kernels._reductions import predict
from ..kernels._sparse import by_rows
from ..models.parameters import thread_count
from ..models.pipelines import transformed
from .contrasts import Contrasts
from .pipelines import REMEDY
from .prediction import Intervals


@dataclass(frozen=True)
class TableDesign:
    contrasts: Contrasts
    fit_intercept: bool
    has_offset: bool
    ignores_unknown: bool
    outputs: AxisLabels | None  # the labels that an offset's columns may have
    offset_weights: Array  # they take an offset's columns to those of the free outputs
    n_jobs: int | None
    transformers: list[Any] | None  # a pipeline's; None once a pickle has left them out

    def as_plain(self) -> dict[str, Any]:
        """Transformers may hold training rows, and classes that a reader lacks."""
        terms, *rest = self.contrasts
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        transformers: list[Any] | None = [] if self.transformers == [] else None
        return state | {"contrasts": (terms.state(), *rest), "transformers": transformers}

    @classmethod
    def from_plain(cls, state: dict[str, Any]) -> Self:
        terms, *rest = state["contrasts"]
        state = state | {"contrasts": Contrasts(Terms(**terms), *rest)}
        return cls(**state)

    def places(self, key: Any) -> list[Array]:
        """For each column, factor or level that the key names, its places among the terms."""
        terms, kept, _ = self.contrasts
        spans = terms.find(key) + [terms.span(j) for j in terms.levels if terms.titles[j] == key]
        ends = (kept.searchsorted((span.start, span.stop)) for span in spans)
        return [np.arange(*each) + self.fit_intercept for each in ends]

    def predict(self, intervals: Intervals, X: Any, offset: Any, width: int) -> Any:
        """The fields of `Prediction` side by side, each of that width; lazily for X on Dask."""
        if self.transformers is None:
            raise ValueError(
                "This summary of a Pipeline was pickled without the transformers, so it cannot "
                f"predict. Call summary again. Or, for a summary that can: {REMEDY}"
            )
        if self.has_offset != (offset is not None):
            raise ValueError(
                "The model has an offset, so predict needs one; pass zeros to leave it out"
                if self.has_offset
                else "The model has no offset, so predict cannot take one"
            )
        check_row_order(X=X, offset=offset)
        X, n_threads = transformed(self.transformers, X), thread_count(self.n_jobs)
        if not is_dask(X):
            offset = offset.compute() if is_dask(offset) else offset
            return self._in_memory(intervals, X, offset, n_threads)
        from ..data.dask.arguments import pair

        no_rows = np.zeros((0, 4 * width))

        def of_partition(parts: Any) -> Array:
            if not parts["X"].shape[0]:
                return no_rows
            return self._in_memory(intervals, parts["X"], parts.get("offset"), 1)

        pairing = pair(X, n_threads, is_for_lazy_result=True, offset=offset)
        return pairing.lazy_array(of_partition, no_rows)

    @ignoring_float_errors
    @naming_columns
    def _in_memory(self, intervals: Intervals, X: Any, offset: Any, n_threads: int | None) -> Array:
        terms = self.contrasts.terms
        with naming_terms(terms if terms.levels else None):
            matrix = matrix_of(by_rows(read_design(X, terms, self.ignores_unknown)))
            is_unknown = self._has_unknown_level(matrix, n_threads)
        n_rows, n_outputs = matrix.shape[0], len(self.offset_weights)
        offset = read_offset(offset, n_rows, n_outputs, self.outputs)
        check_finite(offset, "offset")
        if offset is not None:
            offset = offset.reshape(n_rows, -1).astype(float) @ self.offset_weights
        results = intervals(self.contrasts.matrix(matrix), offset, n_threads)
        results[is_unknown] = np.nan
        return results.reshape(n_rows, -1)

    def _has_unknown_level(self, X: Matrix, n_threads: int | None) -> Array:
        """For each row, whether it has a level that no training row had. This pass also checks X,
        while its columns have the caller's numbers."""
        terms, kept, references = self.contrasts
        is_known = np.zeros(terms.n_coefs, bool)
        is_known[[*kept, *references.values()]] = True
        coef = (is_known & terms.indicators()).astype(float)[None]
        return predict(X.operand, coef, np.zeros(1), "scores", None, n_threads) < len(terms.levels)


def term_places(
    given: Any, names: list[str], find: Callable[[Any], list[Array]] | None
) -> list[int]:
    """Of one key, or several: the names of terms, or whatever else `find` knows."""

    def meanings(key: Any) -> set[tuple[int, ...]]:
        if not isinstance(key, Hashable):
            return set()
        found = {tuple(each.tolist()) for each in find(key)} if find else set()
        return found | {(place,) for place in by_name.get(key, ())}

    by_name: dict[Any, list[int]] = {}
    for place, name in enumerate(names):
        by_name.setdefault(name, []).append(place)
    is_one = isinstance(given, str) or not isinstance(given, Iterable) or meanings(given)
    places: list[int] = []
    for key in [given] if is_one else given:
        found = meanings(key)
        if not found:
            raise ValueError(f"{key!r} is no term or factor of this table; see its `terms`")
        if len(found) > 1:
            raise ValueError(f"{key!r} names more than one term or factor; rename a column")
        if found == {()}:
            raise ValueError(
                f"{key!r} has no coefficient to test: it is a reference level, a level without "
                "rows, or a factor of one level"
            )
        places += found.pop()
    if not places:
        raise ValueError("wald_test needs at least one term")
    return places
