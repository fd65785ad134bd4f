"""The rows of a fit, with the labels of their columns, classes and targets."""

from typing import NamedTuple

import numpy as np

from fastreg.inputs.axes import AxisLabels
from fastreg.inputs.coding import count_outputs
from fastreg.inputs.shares import is_soft
from fastreg.inputs.tags import Tags
from fastreg.inputs.terms import Terms

from .rows import Array, Rows


class Training(NamedTuple):
    """`rows` holds class codes, shares or real targets, and sample weights times class weights.

    Its codes and offsets are those of the present classes, the ones that have weight.
    """

    rows: Rows
    names: list[str] | None
    columns: AxisLabels | None  # a frame's labels, which unlike `names` need not be text
    targets: AxisLabels | None  # the labels of a frame of real targets or tags
    classes: Array | None  # every label of y; None for least squares
    is_present: Array | None  # for each class; None if all are
    y_ndim: int
    sample_weight: Array | None = None  # as given, without the class weights
    terms: Terms | None = None  # if X has factors; `rows` has a column for each of their levels
    tags: Tags | None = None  # if y is multi-label; `rows` holds its indicator, which may be CSR
    class_weights: Array | None = None  # of the present classes

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_present(self) -> int:
        return self.n_classes if self.is_present is None else int(self.is_present.sum())

    @property
    def n_outputs(self) -> int:
        """The rows of `coef_`."""
        if self.classes is None or self.tags:
            return self.rows.n_targets
        return count_outputs(len(self.classes))

    @property
    def n_targets(self) -> int:
        """The models that y asks for: one, but for several real targets or tags."""
        return self.rows.n_targets if self.classes is None or self.tags else 1

    @property
    def is_soft(self) -> bool:
        """Whether `rows` holds shares of the classes."""
        has_classes = self.classes is not None and not self.tags
        return has_classes and is_soft(np.asarray(self.rows.row().y)[None], self.n_present)

    @property
    def n_fitted_outputs(self) -> int:
        """The rows of the solver's coefficients."""
        return self.n_outputs if self.is_present is None else count_outputs(self.n_present)

    @property
    def column_titles(self) -> AxisLabels | None:
        """Of the columns of `rows`."""
        return self.terms.names if self.terms else self.names or self.columns

    def without_absent_classes(self) -> "Training":
        """As if y had never held them."""
        if self.classes is None or self.is_present is None:
            return self
        return self._replace(classes=self.classes[self.is_present], is_present=None)
