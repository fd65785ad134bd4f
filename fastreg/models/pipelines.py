"""Takes X through a Pipeline, as far as its estimator."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.validation import check_is_fitted

CROSS_FITTED = (
    "The pipeline's last step was fitted on TargetEncoder's fit_transform, which cross-fits, so "
    "transform cannot give those columns again"
)


def last_step(model: Any) -> tuple[Any, list[Any], list[str] | None]:
    """The estimator, the transformers, and the names that they give to its columns."""
    names, chain = None, []
    while isinstance(model, Pipeline):
        check_is_fitted(model)
        transformers, model = model[:-1], model[-1]
        if len(transformers):
            chain.append(transformers)
            try:
                names = transformers.get_feature_names_out(names)
            except AttributeError:  # a transformer need not name its output
                names = None
    return model, chain, None if names is None else list(names)


def transformed(chain: list[Any], X: Any) -> Any:
    for transformers in chain:
        X = transformers.transform(X)
    return X


def cross_fits(model: Any) -> bool:
    return any(isinstance(each, TargetEncoder) for each in model.get_params().values())
