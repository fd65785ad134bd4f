"""Reads a fit's arguments by partitions: one round scans them, and one draws a sample."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastreg.inputs._compressed import Csr, is_sparse
from fastreg.inputs.axes import AxisLabels
from fastreg.inputs.cells import Cells
from fastreg.inputs.coding import Coding, Reader, count_outputs
from fastreg.inputs.design import check_columns
from fastreg.inputs.diagnose import check_weights
from fastreg.inputs.factored import Factored
from fastreg.inputs.features import read_features
from fastreg.inputs.labels import Labels, as_vector, encode_labels
from fastreg.inputs.numeric import Array
from fastreg.inputs.terms import Terms, naming_terms
from fastreg.inputs.weights import class_totals

from ..matrix import is_half, matrix_of
from ..samples import Samples
from ..training import Training
from .arguments import (
    Matching,
    chosen_factors,
    fingerprint,
    learn_block,
    pair,
    read_block,
    read_weights,
    row_of_zeros,
    scalar_weight,
)
from .assembly import ENCODED, Parts
from .partitions import Partitions

ROWS_CHANGED = (
    "X or what goes with it holds other rows than when they were first read. A fit reads them "
    "several times, so persist data that is made at random, or by a shuffle"
)


class Metadata(NamedTuple):
    """What the scan finds out about one partition."""

    n_rows: int
    n_values: int
    shape: tuple[int, tuple[int, ...]]  # X's columns, and y's shape after its rows
    dtype: np.dtype[Any]
    is_sparse: bool
    has_weight: bool
    fingerprint: int | None  # None for data that is persisted, and so cannot change


class Scan(NamedTuple):
    partitions: dict[int, Metadata]
    classes: Array  # none for real targets
    totals: Array | None  # their tally
    terms: Terms | None


class Reading(NamedTuple):
    """How to read any partition. The scan has only the first fields, and finds the others."""

    reader: Reader
    columns: AxisLabels | None
    scalar_weight: Array | None
    is_persisted: bool
    n_threads: int
    chosen: Any  # the factors whose levels are to be found
    terms: Terms | None  # those of a fitted model; or else, after the scan, those found
    dtype: Any = None
    is_sparse: bool = False
    coding: Coding = Coding(None)


def read_partitions(
    reader: Reader,
    X: Any,
    others: dict[str, Any],
    n_threads: int | None,
    categorical_features: Any,
    terms: Terms | None,
) -> Training:
    """`others` holds y, sample_weight, offset and groups. X is coded by `terms`, if given."""
    row = row_of_zeros(X, terms.n_columns if terms else 1)
    _, names, columns = read_features(row)
    if terms:
        check_columns(row, row.shape[1], names, terms)
    chosen = None if terms else chosen_factors(X, columns, categorical_features)
    pairing = pair(X, n_threads, **others)
    scalar = scalar_weight(others["sample_weight"])
    reading = Reading(
        reader, columns, scalar, pairing.is_persisted, pairing.kernel_threads, chosen, terms
    )
    scan = pairing.scan(partial(_scan, reading), _join)
    metadata: dict[int, Metadata] = scan.partitions
    n_columns, y_shape = _common_shape(metadata)
    terms = terms or scan.terms
    has_factors = bool(terms and terms.levels)
    n_features = terms.n_coefs if terms else n_columns
    n_samples = sum(each.n_rows for each in metadata.values())
    if not any(each.has_weight for each in metadata.values()):
        check_weights(np.zeros(1))
    if reader.is_classifier and y_shape == (1,):
        y_shape = as_vector(np.zeros((1, *y_shape))).shape[1:]  # it warns here, not on each worker
    coding = reader.settle(scan.classes, scan.totals, n_samples)
    dtypes = {each.dtype for each in metadata.values()}
    any_sparse = any(each.is_sparse for each in metadata.values())
    if any_sparse or len(dtypes) > 1:  # SciPy lacks these, and NumPy cannot promote bfloat16
        dtypes = {np.dtype(np.float32) if is_half(each) else each for each in dtypes}
    dtype = np.result_type(*dtypes)
    reading = reading._replace(dtype=dtype, is_sparse=any_sparse, coding=coding, terms=terms)

    pairing.partitions = {i: pairing.partitions[i]._replace(metadata=metadata[i]) for i in metadata}
    if reading.is_persisted:  # otherwise y is read anew with X, and so stays paired with it
        pairing.persist(partial(_encode, reading))
        if has_factors:  # the codes are kept, so the levels need not travel again
            reading = reading._replace(terms=None)
    n_present = len(scan.classes) if coding.is_present is None else int(coding.is_present.sum())
    rows = Partitions(
        pairing,
        partial(_read_samples, reading),
        n_samples,
        sum(each.n_values for each in metadata.values()),
        n_threads,
        count_outputs(n_present) * (n_features + 1) if reader.is_classifier else 0,
    )
    labels = names, columns, coding.targets, coding.classes, coding.is_present
    terms = terms if has_factors else None
    return Training(
        rows, *labels, 1 + len(y_shape), None, terms, coding.tags, coding.present_weights
    )


def _common_shape(metadata: dict[int, Metadata]) -> tuple[int, tuple[int, ...]]:
    (first, ours), *others = metadata.items()
    for i, theirs in others:
        for name, one, other in zip("Xy", ours.shape, theirs.shape, strict=True):
            if one != other:
                raise ValueError(
                    f"The columns of {name} differ: {one} in partition {first}, "
                    f"and {other} in partition {i}"
                )
    return ours.shape


def _read_X(reading: Reading, parts: Parts) -> Any:
    return read_block(
        parts["X"], reading.columns, Matching(reading.terms) if reading.terms else None
    )


def _read_y(reading: Reading, y: Any) -> Labels:
    if reading.reader.is_classifier and getattr(y, "shape", ())[1:] == (1,) and not is_sparse(y):
        y = y.iloc[:, 0] if hasattr(y, "iloc") else np.asanyarray(y)[:, 0]
    return reading.reader.read_y(y)


def _scan(reading: Reading, parts: Parts) -> Scan:
    found = None
    if reading.terms:
        X = _read_X(reading, parts)
    else:
        X, found = learn_block(parts["X"], reading.columns, reading.chosen)
    labels, weight = _read_y(reading, parts["y"]), read_weights(parts, reading.scalar_weight)
    matrix, terms = matrix_of(X), reading.terms or found
    with naming_terms(terms if type(X) is Factored else None):
        matrix.checked()
    y_shape = getattr(parts["y"], "shape", labels.codes.shape)
    metadata = Metadata(
        X.shape[0],
        matrix.n_values,
        (terms.n_columns if type(X) is Factored and terms else X.shape[1], y_shape[1:]),
        matrix.values.dtype,
        type(X) is Csr,
        weight is None or bool(weight.any()),
        None if reading.is_persisted else fingerprint(X, terms, labels.codes, parts),
    )
    totals = reading.reader.tally(labels, weight)
    return Scan({parts.partition.number: metadata}, labels.classes, totals, found)


def _join(first: Scan, second: Scan) -> Scan:
    partitions = first.partitions | second.partitions
    terms = first.terms and second.terms and first.terms.joined(second.terms)
    if not len(first.classes):
        return first._replace(partitions=partitions, terms=terms)
    both = first.classes, second.classes
    # NumPy would spell numbers as text, to join them with text.
    is_mixed = len({"f" if each.dtype.kind in "biu" else each.dtype.kind for each in both}) > 1
    labels = encode_labels(np.concatenate(both, dtype=object if is_mixed else None))
    if first.totals is None or second.totals is None:
        return Scan(partitions, labels.classes, None, terms)
    if first.totals.ndim == 2 or second.totals.ndim == 2:  # of tags
        is_alike = first.totals.shape == second.totals.shape  # or else `_common_shape` will raise
        return Scan(
            partitions, labels.classes, first.totals + (second.totals if is_alike else 0), terms
        )
    totals = np.concatenate((first.totals, second.totals))
    return Scan(partitions, labels.classes, class_totals(labels, totals), terms)


def _read_beside_X(reading: Reading, parts: Parts, labels: Labels | None = None) -> tuple[Any, ...]:
    """y, the weights, the offset and the groups, as the solvers take them."""
    labels = labels or _read_y(reading, parts["y"])
    weight, is_float32 = read_weights(parts, reading.scalar_weight), reading.dtype == np.float32
    groups = np.asanyarray(parts["groups"]) if "groups" in parts else None
    return *reading.coding.encode(labels, weight, parts.get("offset"), is_float32), groups


def _encode(reading: Reading, parts: Parts) -> tuple[Any, ...]:
    """What is worth keeping beside X: its factors' codes and positions, and the other arguments."""
    X = _read_X(reading, parts) if reading.terms and reading.terms.levels else None
    return X and (X.factors, X.positions), _read_beside_X(reading, parts)


def _read_samples(reading: Reading, parts: Parts) -> Samples:
    metadata: Metadata = parts.partition.metadata
    if parts["X"].shape[0] != metadata.n_rows:
        raise ValueError(ROWS_CHANGED)
    (factors, beside), labels = parts.get(ENCODED) or (None, None), None
    if factors:
        X = Factored(Cells(parts["X"]).numbers_beside(factors[1]), *factors)
    else:
        X = _read_X(reading, parts)
    if metadata.fingerprint is not None:
        labels = _read_y(reading, parts["y"])
        if fingerprint(X, reading.terms, labels.codes, parts) != metadata.fingerprint:
            raise ValueError(ROWS_CHANGED)
    y, weight, offset, groups = beside or _read_beside_X(reading, parts, labels)
    if isinstance(X, Csr):
        X = X._replace(values=X.values.astype(reading.dtype, copy=False))
    elif isinstance(X, Factored):
        if X.dtype != reading.dtype:
            X = Factored(X.numeric[:].astype(reading.dtype), X.factors, X.positions)
    elif reading.is_sparse or X.dtype != reading.dtype:
        X = X[:].astype(reading.dtype, copy=False)  # separate columns join as a slice
        X = csr_array(X) if reading.is_sparse else X
    return Samples(X, y, weight, offset, reading.n_threads, groups, weight_unit=1.0)
