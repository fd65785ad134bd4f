"""`read_training` for X on Dask: one round surveys the partitions, and one draws a sample."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.validation import column_or_1d

from ..data.dask_assembly import HELD, Parts
from ..data.partitions import Partitions
from ..data.samples import Samples
from ..kernels._axes import AxisLabels, column_labels
from ..kernels._coerce import is_dask
from ..kernels._diagnose import check_matrix, check_weights
from ..kernels._sparse import Csr, is_sparse
from .absent_classes import count_outputs, narrow_offset
from .dask_inputs import (
    collected,
    feature_names,
    fingerprint,
    pair,
    read_block,
    read_weights,
    scalar_weight,
)
from .inputs import Array, read_offset, read_targets
from .labels import Labels, encode_labels, recode
from .parameters import thread_count
from .training import Training, codes_among, output_labels, read_training, settle_classes, squeezed
from .weights import class_totals, row_weights, weigh_totals

ROWS_CHANGED = (
    "X or what goes with it holds other rows than when they were first read. A fit reads them "
    "several times, so persist data that is made at random, or by a shuffle"
)


class Seen(NamedTuple):
    """What the survey saw of one partition."""

    n_rows: int
    n_values: int
    shape: tuple[int, tuple[int, ...]]  # X's columns, and y's shape after its rows
    dtype: np.dtype[Any]
    is_sparse: bool
    has_weight: bool
    fingerprint: int | None  # None for data that is held, and so cannot change


class Survey(NamedTuple):
    partitions: dict[int, Seen]
    classes: Array  # none for real targets
    totals: Array  # their sample weights


class Reading(NamedTuple):
    """How to read any partition. The survey has only the first fields, and finds the others."""

    is_classifier: bool
    counts_classes: bool
    columns: AxisLabels | None
    outputs: AxisLabels | None  # what the columns of an offset stand for
    scalar_weight: Array | None
    is_held: bool
    n_threads: int
    dtype: Any = None
    is_sparse: bool = False
    n_outputs: int = 1
    found: Any = None  # the classes in y
    codes: Any = None  # of each of those, in the fit
    factors: Array | None = None  # their class weights
    is_present: Array | None = None


def read_dask_training(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, classes: Array | None, groups: Any
) -> Training:
    others = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
    if not is_dask(X):
        *given, groups = collected(X, **others)
        groups = None if groups is None else np.asanyarray(groups)
        return read_training(model, X, *given, classes=classes, groups=groups)
    pairing, names = pair(model, X, **others), feature_names(X)
    reading = Reading(
        is_classifier=model._is_classifier,
        counts_classes=getattr(model, "class_weight", None) == "balanced",
        columns=column_labels(X),
        outputs=column_labels(y),
        scalar_weight=scalar_weight(sample_weight),
        is_held=pairing.is_held,
        n_threads=pairing.kernel_threads,
    )
    survey = pairing.survey(partial(_survey, reading), _join)
    seen: dict[int, Seen] = survey.partitions
    n_features, y_shape = _common_shape(seen)
    n_samples = sum(each.n_rows for each in seen.values())
    if not any(each.has_weight for each in seen.values()):
        check_weights(np.zeros(1))
    dtype = np.result_type(*{each.dtype for each in seen.values()})
    any_sparse = any(each.is_sparse for each in seen.values())
    reading = reading._replace(
        dtype=np.dtype(np.float32) if any_sparse and dtype == np.float16 else dtype,  # for SciPy
        is_sparse=any_sparse,
        n_outputs=y_shape[0] if y_shape else 1,
    )
    n_parameters = 0
    if model._is_classifier:
        column_or_1d(np.zeros((1, *y_shape)), warn=True)  # here, not on each worker
        classes, reading = _settle_classes(model, survey, classes, reading, n_samples)
        is_present = reading.is_present
        n_fitted = count_outputs(len(classes) if is_present is None else int(is_present.sum()))
        n_parameters = n_fitted * (n_features + 1)

    pairing.partitions = {i: pairing.partitions[i]._replace(seen=seen[i]) for i in seen}
    if reading.is_held:  # otherwise y is read anew with X, and so stays paired with it
        pairing.hold(partial(_read_beside_X, reading))
    rows = Partitions(
        pairing,
        partial(_read_samples, reading),
        n_samples,
        sum(each.n_values for each in seen.values()),
        thread_count(model.n_jobs),
        n_parameters,
    )
    y_ndim = 1 if model._is_classifier else 1 + len(y_shape)
    return Training(rows, names, classes, y_ndim, is_present=reading.is_present)


def _common_shape(seen: dict[int, Seen]) -> tuple[int, tuple[int, ...]]:
    (first, ours), *others = seen.items()
    for i, theirs in others:
        for name, one, other in zip("Xy", ours.shape, theirs.shape, strict=True):
            if one != other:
                raise ValueError(
                    f"The columns of {name} differ: {one} in partition {first}, "
                    f"and {other} in partition {i}"
                )
    return ours.shape


def _settle_classes(
    model: Any, survey: Survey, classes: Array | None, reading: Reading, n_samples: int
) -> tuple[Array, Reading]:
    found = survey.classes
    has_weight, factors = weigh_totals(model.class_weight, found, survey.totals)
    classes, is_present, codes = settle_classes(found, has_weight, classes, n_samples)
    return classes, reading._replace(
        outputs=output_labels(classes, None),
        n_outputs=count_outputs(len(classes)),
        found=found,
        codes=np.arange(len(found)) if codes is None else codes,
        factors=factors,
        is_present=is_present,
    )


def _read_y(reading: Reading, y: Any) -> Labels:
    """Real targets stand in the place of the codes."""
    if not reading.is_classifier:
        return Labels(np.zeros(0), read_targets(y))
    if getattr(y, "shape", ())[1:] == (1,) and not is_sparse(y):
        y = y.iloc[:, 0] if hasattr(y, "iloc") else np.asanyarray(y)[:, 0]
    return encode_labels(y)


def _survey(reading: Reading, parts: Parts) -> Survey:
    X, labels = read_block(parts["X"], reading.columns), _read_y(reading, parts["y"])
    weight = read_weights(parts, reading.scalar_weight)
    if is_csr := isinstance(X, Csr):
        check_matrix(X)
    y_shape = getattr(parts["y"], "shape", ()) if reading.is_classifier else labels.codes.shape
    seen = Seen(
        X.shape[0],
        int(X.indptr[-1]) if is_csr else math.prod(X.shape),  # the stored values
        (X.shape[1], y_shape[1:]),
        (X.values if is_csr else X).dtype,
        is_csr,
        weight is None or bool(weight.any()),
        None if reading.is_held else fingerprint(X, labels.codes, parts),
    )
    if not reading.is_classifier:
        return Survey({parts.partition.number: seen}, labels.classes, np.zeros(0))
    is_counted = reading.counts_classes or weight is not None  # or each has some weight
    totals = class_totals(labels, weight) if is_counted else np.ones(len(labels.classes))
    return Survey({parts.partition.number: seen}, labels.classes, totals)


def _join(first: Survey, second: Survey) -> Survey:
    partitions = first.partitions | second.partitions
    if not len(first.classes):
        return first._replace(partitions=partitions)
    both = first.classes, second.classes
    # NumPy would spell numbers as text, to join them with text.
    is_mixed = len({"f" if each.dtype.kind in "biu" else each.dtype.kind for each in both}) > 1
    labels = encode_labels(np.concatenate(both, dtype=object if is_mixed else None))
    totals = np.concatenate((first.totals, second.totals))
    return Survey(partitions, labels.classes, class_totals(labels, totals))


def _read_beside_X(reading: Reading, parts: Parts, labels: Labels | None = None) -> tuple[Any, ...]:
    """y, the weights, the offset and the groups, as the solvers take them."""
    labels = labels or _read_y(reading, parts["y"])
    y, weight = labels.codes, read_weights(parts, reading.scalar_weight)
    if reading.is_classifier:
        places = codes_among(reading.found, Labels(labels.classes, np.arange(len(labels.classes))))
        if reading.factors is not None:
            weight = row_weights(reading.factors[places], y, weight, reading.dtype == np.float32)
        y = recode(y, reading.codes[places])
    offset = read_offset(parts.get("offset"), len(y), reading.n_outputs, reading.outputs)
    offset = narrow_offset(offset, reading.is_present)
    groups = np.asanyarray(parts["groups"]) if "groups" in parts else None
    return squeezed(y), weight, offset, groups


def _read_samples(reading: Reading, parts: Parts) -> Samples:
    seen: Seen = parts.partition.seen
    if parts["X"].shape[0] != seen.n_rows:
        raise ValueError(ROWS_CHANGED)
    X, labels = read_block(parts["X"], reading.columns), None
    if seen.fingerprint is not None:
        labels = _read_y(reading, parts["y"])
        if fingerprint(X, labels.codes, parts) != seen.fingerprint:
            raise ValueError(ROWS_CHANGED)
    y, weight, offset, groups = parts.get(HELD) or _read_beside_X(reading, parts, labels)
    if isinstance(X, Csr):
        X = X._replace(values=X.values.astype(reading.dtype, copy=False))
    elif reading.is_sparse or X.dtype != reading.dtype:
        X = X[:].astype(reading.dtype, copy=False)  # separate columns join as a slice
        X = csr_array(X) if reading.is_sparse else X
    return Samples(X, y, weight, offset, reading.n_threads, groups, weight_unit=1.0)
