"""Makes a fold of a split. A fold is the same X with other weights, never a copy."""

import math
from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, NamedTuple, cast

import numpy as np

from fastreg.data.rows import Rows
from fastreg.data.samples import Samples
from fastreg.data.training import Training
from fastreg.inputs.coding import Coding, Reader
from fastreg.inputs.labels import Labels
from fastreg.inputs.numeric import Array
from fastreg.inputs.shares import is_soft

Count = Callable[[Samples], Array]


class Split(NamedTuple):
    """The functions tell, for a part of `rows`, how often each row is trained on or held out."""

    rows: Rows
    train: Count
    test: Count
    test_rows: Array | None = None  # in a splitter's order, with any repeats


class Fold(NamedTuple):
    """`held_out` is coded as `training` is, and leaves out the classes that are absent from it."""

    training: Training
    held_out: Rows
    scored: Rows  # the rows of `held_out`, with the codes and offsets of all classes
    listed: Array | None  # the `test_rows` of its split

    def test_rows(self) -> Array:
        """In memory: the rows of `held_out` that have a weight, with any repeats."""
        weight = cast(Array, cast(Samples, self.held_out).weight)
        if self.listed is None:
            return np.flatnonzero(weight)
        return self.listed[weight[self.listed] > 0]


def make_fold(training: Training, split: Split, class_weight: Any) -> Fold:
    """What a plain estimator would make of the fold's training rows, and of its held-out ones.
    All the classes of `training` are present. On Dask it takes one round."""
    tally = partial(_tally, (split.train, split.test), training.classes)
    trained, held = split.rows.reduce_parts(tally, add, 32 * training.n_classes)
    if not trained[0].any():
        raise ValueError("cv gave a fold whose training rows are none, or all have weight 0")
    coding = _coding(training, trained[0], class_weight == "balanced")
    # Scores are weighted by `sample_weight` alone, as in GridSearchCV.
    scales = None if training.class_weights is None else 1 / training.class_weights
    if coding.is_present is not None:
        scales = coding.is_present * (1.0 if scales is None else scales)
    rows = _reweighted(split.rows, split.train, coding, trained)
    unweighted = coding._replace(class_weights=scales)
    held_out = scored = _reweighted(split.rows, split.test, unweighted, held)
    if coding.is_present is not None:
        uncoded = unweighted._replace(is_present=None, codes=None)
        scored = _reweighted(split.rows, split.test, uncoded, held)
    fold_training = training._replace(rows=rows, is_present=coding.is_present, class_weights=None)
    return Fold(fold_training, held_out, scored, split.test_rows)


def _tally(both: tuple[Count, Count], classes: Array | None, part: Samples) -> Array:
    """For the training rows and the held-out ones: each class's weight, and its rows with any."""

    def by_class(weight: Array) -> Any:
        if classes is None:
            return [weight.sum(dtype=np.float64)]
        reader = Reader(True, is_soft=is_soft(part.y, len(classes)))
        return reader.tally(Labels(classes, part.y), weight)

    def of_counts(counts: Array) -> list[Any]:
        if part.weight is None and counts.dtype == bool:
            return [by_class(counts)] * 2
        weight = _repeated(counts, part)
        return [by_class(weight), by_class(weight > 0)]

    return np.array([of_counts(count(part)) for count in both])


def _coding(whole: Training, totals: Array, is_balanced: bool) -> Coding:
    """Its class weights come on top of those that the rows have already."""
    if whole.classes is None:
        return Coding(whole.targets)
    reader = Reader(True, "balanced" if is_balanced else None, whole.classes, is_soft=whole.is_soft)
    own = cast(Array, whole.class_weights) if is_balanced else 1.0
    coding = reader.settle(whole.classes, totals / own, whole.rows.n_samples)
    weights = coding.class_weights
    return coding if weights is None else coding._replace(class_weights=weights / own)


def _reweighted(rows: Rows, count: Count, coding: Coding, tally: Array) -> Rows:
    scales = np.ones(tally.shape[1]) if coding.class_weights is None else coding.class_weights
    total_weight, n_weighted = float(tally[0] @ scales), math.ceil(tally[1] @ (scales > 0))
    return rows.reweighted(partial(_weighted, count, coding), total_weight, n_weighted)


def _weighted(count: Count, coding: Coding, part: Samples) -> Samples:
    weight = _repeated(count(part), part)
    if coding.classes is None:
        return part.replacing(weight=weight)
    labels = Labels(coding.found, part.y)
    y, weighed, offset = coding.encode(labels, weight, part.offset, part.is_float32)
    return part.replacing(y=y, weight=weighed, offset=offset)


def _repeated(counts: Array, part: Samples) -> Array:
    if part.weight is None:
        return counts.astype(np.float32 if part.is_float32 else np.float64)
    return np.asarray(counts * part.weight.astype(np.float64, copy=False))
