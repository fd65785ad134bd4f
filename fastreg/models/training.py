"""Reads the arguments of a fit, a path or a summary, by the estimator's parameters."""

from typing import Any

import numpy as np

from ..data.matrix import matrix_of
from ..data.samples import Samples
from ..data.training import Training
from ..inputs.axes import check_row_order, column_labels
from ..inputs.coding import Reader
from ..inputs.features import read_features
from ..inputs.libraries import any_dask, is_dask
from ..inputs.numeric import Array
from ..inputs.targets import require_y
from ..inputs.weights import read_sample_weight
from .parameters import thread_count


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
    if model._is_classifier:
        reader = Reader(True, model.class_weight, classes)
    else:
        reader = Reader(False, targets=column_labels(y))
    n_threads = thread_count(model.n_jobs)
    if any_dask(X, y, sample_weight, offset, groups):
        from ..data.dask.arguments import collected
        from ..data.dask.training import read_partitions

        others = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        if is_dask(X):
            return read_partitions(reader, X, others, n_threads)
        *given, groups = collected(X, **others)
        groups = None if groups is None else np.asanyarray(groups)
        return read_training(model, X, *given, classes=classes, groups=groups)

    X, names, columns = read_features(X, model)
    X, n_samples, labels = matrix_of(X), X.shape[0], reader.read_y(y)
    if len(labels.codes) != n_samples:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"[{n_samples}, {len(labels.codes)}]"
        )
    sample_weight = read_sample_weight(sample_weight, n_samples)
    coding = reader.settle(labels.classes, reader.tally(labels, sample_weight), n_samples)
    is_float32 = X.values.dtype == np.float32
    rows = Samples(X, *coding.encode(labels, sample_weight, offset, is_float32), n_threads, groups)
    return Training(
        rows,
        names,
        columns,
        coding.targets,
        coding.classes,
        coding.is_present,
        labels.codes.ndim,
        sample_weight,
    )
