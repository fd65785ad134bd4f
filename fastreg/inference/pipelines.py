"""Takes X through a Pipeline, as far as its estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.validation import check_is_fitted

from .same_data import OtherDataError

REMEDY = (
    "Keep Z = pipeline[:-1].fit_transform(X, y), fit the last step on Z, and pass summary that "
    "step and Z"
)


def last_step(model: Any) -> tuple[Any, list[Any], list[str] | None]:
    """The estimator, a copy of the transformers, and the names that they give to its columns."""
    names, chain = None, []
    while isinstance(model, Pipeline):
        check_is_fitted(model)
        transformers, model = model[:-1], model[-1]
        if len(transformers):
            chain.append(deepcopy(transformers))  # or a later fit would change them
            try:
                names = transformers.get_feature_names_out(names)
            except AttributeError:  # a transformer need not name its output
                names = None
    return model, chain, None if names is None else list(names)


def transformed(chain: list[Any], X: Any) -> Any:
    for transformers in chain:
        X = transformers.transform(X)
    return X


@contextmanager
def blaming_transformers(model: Any) -> Iterator[None]:
    """The estimator was fitted on what `fit_transform` gave, which `transform` need not repeat."""
    try:
        yield
    except OtherDataError as error:
        if not isinstance(model, Pipeline) or len(model) == 1:
            raise
        if any(isinstance(each, TargetEncoder) for each in model.get_params().values()):
            raise ValueError(
                "The pipeline's last step was fitted on TargetEncoder's fit_transform, which "
                f"cross-fits, so transform cannot give those columns again. {REMEDY}"
            ) from None
        raise ValueError(
            f"{error}. If the data is right, a step's transform differs from its fit_transform, "
            f"as when it is random or cross-fits. {REMEDY}"
        ) from None
