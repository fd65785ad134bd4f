"""The one reader of a fit's y, weights and offsets, whether its rows lie in one part or in many.

Each part's y is read and tallied. All the tallies together settle a `Coding`, which then turns
each part into what the solvers take.

The solvers see only the classes that have weight. `is_present` has a flag for each class, or is
None if all have weight. Two classes have one output, the second's score less the first's, and so
does a single class, although nothing is fitted to it.
"""

from typing import Any, NamedTuple

import numpy as np

from .axes import AxisLabels, plain_labels
from .diagnose import check_finite
from .labels import Labels, encode_labels, label_list, recode
from .messages import warn
from .numeric import Array
from .shares import read_shares, share_totals, weigh_shares
from .tags import Tags, has_columns, read_indicator, settle_tags, tag_totals
from .targets import read_offset, read_targets, squeezed
from .weights import ClassWeight, class_totals, row_weights, weigh_totals

NO_CLASSES = np.zeros(0)


class Coding(NamedTuple):
    """Real targets need only the first field."""

    targets: AxisLabels | None
    classes: Array | None = None
    is_present: Array | None = None
    found: Array = NO_CLASSES  # the labels in y
    codes: Array | None = None  # of each of those; None for its position
    class_weights: Array | None = None  # of each of those
    tags: Tags | None = None  # for a multi-label y, whose classes are its columns
    is_soft: bool = False

    @property
    def present_weights(self) -> Array | None:
        if self.class_weights is None or self.classes is None or self.is_present is None:
            return self.class_weights
        is_present = self.is_present[_positions(self.found, self.classes)]
        return np.compress(is_present, self.class_weights)

    @property
    def _has_weight(self) -> Array:
        """For each column of soft labels."""
        n_found = len(self.found)
        return np.ones(n_found, bool) if self.is_present is None else self.is_present[:n_found]

    def encode(
        self, labels: Labels, weight: Array | None, offset: Any, is_float32: bool
    ) -> tuple[Array, Array | None, Array | None]:
        """Class codes, shares or real targets; sample weights times class weights; and offsets."""
        y, codes, class_weights = labels.codes, self.codes, self.class_weights
        outputs = None if offset is None else output_labels(self.classes, self.targets)
        if self.tags:
            offset = read_offset(offset, y.shape[0], y.shape[1], outputs)
            check_finite(offset, "offset")  # here, while the columns have the caller's numbers
            return y, weight, offset
        if self.classes is not None and labels.classes is not self.found:  # a part may lack some
            places = _positions(labels.classes, self.found)
            codes = places if codes is None else codes[places]
            class_weights = None if class_weights is None else class_weights[places]
        if offset is not None:
            n_outputs = y[0].size if self.classes is None else count_outputs(len(self.classes))
            offset = narrow_offset(read_offset(offset, len(y), n_outputs, outputs), self.is_present)
        if self.is_soft:
            if class_weights is not None:
                y, weight = weigh_shares(y, weight, class_weights, self._has_weight)
            elif self.is_present is not None:  # no row with a weight has a share that is left out
                y = weigh_shares(y, None, np.ones(len(self.found)), self._has_weight)[0]
            return y, weight, offset
        if class_weights is not None:
            weight = row_weights(class_weights, y, weight, is_float32)
        return squeezed(y) if codes is None else recode(y, codes), weight, offset


class Reader(NamedTuple):
    """What is known before any row is read."""

    is_classifier: bool
    class_weight: ClassWeight = None
    known: Array | None = None  # a fitted model's classes, against which y is then encoded
    targets: AxisLabels | None = None  # the labels of a frame of real targets, tags or shares
    takes_tags: bool = False
    is_soft: bool = False

    def read_y(self, y: Any) -> Labels:
        """Real targets and shares stand in the place of the codes."""
        if not self.is_classifier:
            return Labels(NO_CLASSES, read_targets(y))
        if self.is_soft:
            return read_shares(y)
        if not has_columns(y):
            return encode_labels(y)
        if not self.takes_tags:
            raise ValueError(
                "y should be a 1d array, but has several columns. Only LogisticRegression.fit "
                "takes a multi-label y: choose its C with GridSearchCV, or pass one tag at a time. "
                "Rows of class probabilities need soft_labels=True"
            )
        return read_indicator(y)

    def tally(self, labels: Labels, weight: Array | None) -> Array | None:
        """The classes' total sample weights; None if it is enough to know that each has some."""
        if self.is_soft:
            return share_totals(labels.codes, weight)
        if self.is_classifier and labels.codes.ndim == 2:
            return tag_totals(labels.codes, weight)
        is_needed = self.is_classifier and (weight is not None or self.class_weight == "balanced")
        return class_totals(labels, weight) if is_needed else None

    def settle(self, found: Array, totals: Array | None, n_samples: int) -> Coding:
        """From the labels in all of y, and their tally."""
        if not self.is_classifier:
            return Coding(self.targets)
        if totals is not None and totals.ndim == 2:
            tags = settle_tags(self.class_weight, found, totals)
            return Coding(self.targets, np.arange(len(totals)), tags=tags)
        if self.known is None and not self.is_soft:
            _check_classes(found, n_samples)
        has_weight = class_weights = codes = None
        if totals is not None or self.class_weight:
            has_weight, class_weights = weigh_totals(self.class_weight, found, totals)
        if has_weight is not None:
            codes = (has_weight.cumsum() - 1) * has_weight  # an absent class takes 0
        coding = Coding(
            self.targets, found, has_weight, found, codes, class_weights, is_soft=self.is_soft
        )
        if self.known is None:
            return coding
        is_present = np.zeros(len(self.known), bool)
        weighted = found if has_weight is None else found[has_weight]
        is_present[_positions(weighted, self.known)] = True
        present = None if is_present.all() else is_present
        return coding._replace(classes=self.known, is_present=present)


def count_outputs(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1


def narrow_outputs(by_class: Array, is_present: Array) -> Array:
    """Along the first axis."""
    if len(is_present) == 2:
        return by_class
    kept = by_class[is_present]
    return np.subtract(kept[1:], kept[:1], dtype=np.float64) if len(kept) == 2 else kept


def narrow_offset(offset: Array | None, is_present: Array | None) -> Array | None:
    if is_present is None or offset is None or offset.ndim == 1:
        return offset
    check_finite(offset, "offset")  # here, while the columns have the caller's numbers
    kept = narrow_outputs(offset.T, is_present)
    return kept[0] if len(kept) == 1 else np.ascontiguousarray(kept.T)


def output_labels(classes: Array | None, targets: AxisLabels | None) -> AxisLabels | None:
    """What the columns of the scores stand for, if that is known."""
    if classes is None or targets is not None:
        return targets
    return plain_labels(classes) if len(classes) > 2 else None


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


def _positions(labels: Array, classes: Array) -> Array:
    position_of = {label: position for position, label in enumerate(classes.tolist())}
    positions = [position_of.get(label) for label in labels.tolist()]
    if None in positions:
        unknown = label_list(labels)[positions.index(None)]
        raise ValueError(f"y holds {unknown!r}, but the model's classes are {label_list(classes)}")
    return np.array(positions)


def codes_among(classes: Array, labels: Labels) -> Array:
    """The position of each row's label in `classes`."""
    return recode(labels.codes, _positions(labels.classes, classes))
