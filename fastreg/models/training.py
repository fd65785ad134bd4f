"""Reads the arguments of a fit into what the solvers take. Every fit, path and summary uses it."""

from typing import Any, NamedTuple

import numpy as np

from ..data.rows import Rows
from ..data.samples import Samples
from ..kernels._axes import AxisLabels, check_row_order, column_labels, plain_labels
from .absent_classes import count_outputs, narrow_offset, present_codes
from .inputs import (
    Array,
    any_dask,
    check_length,
    read_features,
    read_offset,
    read_targets,
    require_y,
)
from .labels import Labels, encode_labels, label_list, recode
from .parameters import thread_count
from .reporting import warn
from .weights import read_sample_weight, weigh_classes

OUTPUTS = "the model's classes or targets"


class Training(NamedTuple):
    """`rows` holds class codes or real targets, and sample weights times class weights.

    Its codes and offsets are those of the present classes, the ones that have weight.
    """

    rows: Rows
    names: list[str] | None
    classes: Array | None  # every label of y; None for least squares
    y_ndim: int = 1
    sample_weight: Array | None = None  # as given, without the class weights
    columns: AxisLabels | None = None  # a frame's labels, which unlike `names` need not be text
    is_present: Array | None = None  # for each class; None if all are
    targets: AxisLabels | None = None  # the labels of a frame of real targets

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_present(self) -> int:
        return self.n_classes if self.is_present is None else int(self.is_present.sum())

    @property
    def n_outputs(self) -> int:
        """The rows of `coef_`."""
        return self.rows.n_targets if self.classes is None else count_outputs(len(self.classes))

    @property
    def n_fitted_outputs(self) -> int:
        """The rows of the solver's coefficients."""
        return self.n_outputs if self.is_present is None else count_outputs(self.n_present)

    @property
    def column_titles(self) -> AxisLabels | None:
        return self.names or self.columns

    def without_absent_classes(self) -> "Training":
        """As if y had never held them."""
        if self.classes is None or self.is_present is None:
            return self
        return self._replace(classes=self.classes[self.is_present], is_present=None)


def read_training(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    classes: Array | None = None,
    groups: Array | None = None,
) -> Training:
    """With `classes`, those of a fitted model, y is encoded against them. `groups` is carried."""
    require_y(y, model)
    check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
    columns, targets = column_labels(X), None if model._is_classifier else column_labels(y)
    if any_dask(X, y, sample_weight, offset, groups):
        from .dask_training import read_dask_training

        training = read_dask_training(model, X, y, sample_weight, offset, classes, groups)
        return training._replace(columns=columns, targets=targets)
    X, names = read_features(X, model)
    n_samples = X.shape[0]
    y_ndim, is_present = 1, None
    if model._is_classifier:
        labels = encode_labels(y)
        check_length(X, labels.codes)
        sample_weight = read_sample_weight(sample_weight, n_samples)
        has_weight, weight = weigh_classes(
            labels, sample_weight, model.class_weight, X.dtype == np.float32
        )
        classes, is_present, table = settle_classes(labels.classes, has_weight, classes, n_samples)
        y = labels.codes if table is None else recode(labels.codes, table)
        n_outputs = count_outputs(len(classes))
    else:
        y = read_targets(y)
        check_length(X, y)
        weight = sample_weight = read_sample_weight(sample_weight, n_samples)
        y_ndim, n_outputs = y.ndim, y.size // n_samples
        y = squeezed(y)
    if offset is not None:
        offset = read_offset(offset, n_samples, n_outputs, output_labels(classes, targets))
        offset = narrow_offset(offset, is_present)
    rows = Samples(X, y, weight, offset, thread_count(model.n_jobs), groups)
    return Training(rows, names, classes, y_ndim, sample_weight, columns, is_present, targets)


def output_labels(classes: Array | None, targets: AxisLabels | None) -> AxisLabels | None:
    """What the columns of the scores stand for, if that is known."""
    if classes is None:
        return targets
    return plain_labels(classes) if len(classes) > 2 else None


def squeezed(array: Any) -> Any:
    """The solvers take one target as a vector."""
    return array[:, 0] if array is not None and array.shape[1:] == (1,) else array


def settle_classes(
    found: Array, has_weight: Array | None, known: Array | None, n_samples: int
) -> tuple[Array, Array | None, Array | None]:
    """The classes, `Training.is_present`, and the solver's code for each label found in y.

    `known` is a fitted model's classes. None for `has_weight` means that every label has, and
    for the codes that they are the labels' positions.
    """
    if known is None:
        _check_classes(found, n_samples)
    if has_weight is not None and not has_weight.any():
        raise ValueError("class_weight leaves every row with a weight of zero")
    codes = None if has_weight is None else present_codes(has_weight)
    if known is None:
        return found, has_weight, codes
    weighted = found if has_weight is None else found[has_weight]
    is_present = np.zeros(len(known), bool)
    is_present[codes_among(known, Labels(weighted, np.arange(len(weighted))))] = True
    return known, None if is_present.all() else is_present, codes


def _check_classes(classes: Array, n_samples: int) -> None:
    if len(classes) == 1:
        raise ValueError(
            "A fit needs at least 2 classes, but y contains only one class: "
            f"{label_list(classes)[0]!r}"
        )
    if n_samples > 20 and len(classes) > round(n_samples / 2):  # scikit-learn's rule
        warn(
            "The number of unique classes is greater than 50% of the number of samples. "
            "`y` could represent a regression problem, not a classification problem."
        )


def codes_among(classes: Array, labels: Labels) -> Array:
    """The position of each label in `classes`."""
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    table = [code_of.get(label) for label in labels.classes.tolist()]
    if None in table:
        unknown = label_list(labels.classes)[table.index(None)]
        raise ValueError(f"y holds {unknown!r}, but the model's classes are {label_list(classes)}")
    return recode(labels.codes, np.array(table))
