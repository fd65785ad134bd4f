"""Explains why a Pipeline may not give the columns that its estimator was fitted on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.pipeline import Pipeline

from ..models.pipelines import CROSS_FITTED, cross_fits
from .same_data import OtherDataError

REMEDY = (
    "Keep Z = pipeline[:-1].fit_transform(X, y), fit the last step on Z, and pass summary that "
    "step and Z"
)


@contextmanager
def blaming_transformers(model: Any) -> Iterator[None]:
    """The estimator was fitted on what `fit_transform` gave, which `transform` need not repeat."""
    try:
        yield
    except OtherDataError as error:
        if not isinstance(model, Pipeline) or len(model) == 1:
            raise
        if cross_fits(model):
            raise ValueError(f"{CROSS_FITTED}. {REMEDY}") from None
        raise ValueError(
            f"{error}. If the data is right, a step's transform differs from its fit_transform, "
            f"as when it is random or cross-fits. {REMEDY}"
        ) from None
