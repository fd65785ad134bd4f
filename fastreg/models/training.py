"""Reads the arguments of a fit, a path or a summary, by the estimator's parameters."""

from typing import Any

import numpy as np

from ..data.matrix import matrix_of
from ..data.samples import Samples
from ..data.training import Training
from ..inputs._compressed import is_sparse
from ..inputs.axes import check_row_order, column_labels, match_columns
from ..inputs.coding import Reader
from ..inputs.design import design_like, learn_design
from ..inputs.libraries import any_dask, is_dask
from ..inputs.numeric import Array
from ..inputs.tags import has_columns
from ..inputs.targets import OUTPUTS, require_y
from ..inputs.terms import Terms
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
    terms: Terms | None = None,
    takes_tags: bool = False,
) -> Training:
    """y and X are coded by the `classes` and `terms` of a fitted model, if those are given.
    `groups` is carried."""
    require_y(y, model)
    check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
    if model._is_classifier:
        if classes is not None:
            y = match_columns(y, model._target_labels, "y", OUTPUTS)
        columns, is_soft = column_labels(y) if has_columns(y) else None, bool(model.soft_labels)
        reader = Reader(True, model.class_weight, classes, columns, takes_tags, is_soft)
    else:
        reader = Reader(False, targets=column_labels(y))
    n_threads = thread_count(model.n_jobs)
    if any_dask(X, y, sample_weight, offset, groups):
        from ..data.dask.arguments import collected
        from ..data.dask.training import read_partitions

        others = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        if is_dask(X):
            return read_partitions(reader, X, others, n_threads, model.categorical_features, terms)
        *given, groups = collected(X, **others)
        groups = None if groups is None else np.asanyarray(groups)
        return read_training(
            model, X, *given, classes=classes, groups=groups, terms=terms, takes_tags=takes_tags
        )

    X, names, columns, terms = (
        design_like(X, terms) if terms else learn_design(X, model.categorical_features, model)
    )
    X, n_samples, labels = matrix_of(X), X.shape[0], reader.read_y(y)
    if labels.codes.shape[0] != n_samples:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"[{n_samples}, {labels.codes.shape[0]}]"
        )
    sample_weight = read_sample_weight(sample_weight, n_samples)
    coding = reader.settle(labels.classes, reader.tally(labels, sample_weight), n_samples)
    is_float32 = X.values.dtype == np.float32
    rows = Samples(X, *coding.encode(labels, sample_weight, offset, is_float32), n_threads, groups)
    tags = coding.tags
    if tags and is_sparse(labels.codes):
        tags = tags._replace(container=type(labels.codes).__name__)
    return Training(
        rows,
        names,
        columns,
        coding.targets,
        coding.classes,
        coding.is_present,
        labels.codes.ndim,
        sample_weight,
        terms,
        tags,
        coding.present_weights,
    )
