"""Reads the arguments of a fit into what the solvers take. Every fit, path and summary uses it."""

from typing import Any, NamedTuple

import numpy as np

from ..data.rows import Rows
from ..data.samples import Samples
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

NO_WEIGHT_LEFT = "class_weight leaves every row with a weight of zero"


class Training(NamedTuple):
    """`rows` holds class codes or real targets, and sample weights times class weights."""

    rows: Rows
    names: list[str] | None
    classes: Array | None  # None for least squares
    y_ndim: int = 1
    sample_weight: Array | None = None  # as given, without the class weights
    columns: Any = None  # a frame's labels, which unlike `names` need not be text

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_outputs(self) -> int:
        return self.rows.n_targets if self.classes is None else outputs_for(self.classes)


def outputs_for(classes: Array) -> int:
    return 1 if len(classes) == 2 else len(classes)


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
    columns = getattr(X, "columns", None)
    if any_dask(X, y, sample_weight, offset, groups):
        from .dask_training import read_dask_training

        training = read_dask_training(model, X, y, sample_weight, offset, classes, groups)
        return training._replace(columns=columns)
    X, names = read_features(X, model)
    n_samples = X.shape[0]
    y_ndim = 1
    if model._is_classifier:
        labels = encode_labels(y)
        check_length(X, labels.codes)
        sample_weight = read_sample_weight(sample_weight, n_samples)
        weighed, weight = weigh_classes(
            labels, sample_weight, model.class_weight, X.dtype == np.float32
        )
        if classes is None:
            classes, y = weighed
            check_classes(classes, len(labels.classes), n_samples)
        else:
            y = codes_among(classes, weighed)
        n_outputs = outputs_for(classes)
    else:
        y = read_targets(y)
        check_length(X, y)
        weight = sample_weight = read_sample_weight(sample_weight, n_samples)
        y_ndim, n_outputs = y.ndim, y.size // n_samples
        y = squeezed(y)
    offset = read_offset(offset, n_samples, n_outputs)
    rows = Samples(X, y, weight, offset, thread_count(model.n_jobs), groups)
    return Training(rows, names, classes, y_ndim, sample_weight, columns)


def squeezed(array: Any) -> Any:
    """The solvers take one target as a vector."""
    return array[:, 0] if array is not None and array.shape[1:] == (1,) else array


def check_classes(classes: Array, n_in_y: int, n_samples: int) -> None:
    if not len(classes):
        raise ValueError(NO_WEIGHT_LEFT)
    if len(classes) == 1:
        where = "y contains only one class" if n_in_y == 1 else "only one class has any weight"
        raise ValueError(f"A fit needs at least 2 classes, but {where}: {label_list(classes)[0]!r}")
    if n_samples > 20 and len(classes) > round(n_samples / 2):  # scikit-learn's rule
        warn(
            "The number of unique classes is greater than 50% of the number of samples. "
            "`y` could represent a regression problem, not a classification problem."
        )


def codes_among(classes: Array, labels: Labels) -> Array:
    """The position of each label in `classes`."""
    if not len(labels.classes):
        raise ValueError(NO_WEIGHT_LEFT)
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    table = [code_of.get(label) for label in labels.classes.tolist()]
    if None in table:
        unknown = label_list(labels.classes)[table.index(None)]
        raise ValueError(f"y holds {unknown!r}, but the model's classes are {label_list(classes)}")
    return recode(labels.codes, np.array(table))
