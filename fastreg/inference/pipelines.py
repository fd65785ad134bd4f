"""Takes X through a Pipeline, as far as its estimator."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


def last_step(model: Any, X: Any) -> tuple[Any, Any, list[str] | None]:
    """The estimator, its input, and the names that the transformers give to those columns."""
    names = None
    while isinstance(model, Pipeline):
        check_is_fitted(model)
        transformers, model = model[:-1], model[-1]
        if len(transformers):
            X = transformers.transform(X)
            try:
                names = transformers.get_feature_names_out(names)
            except AttributeError:  # a transformer need not name its output
                names = None
    return model, X, None if names is None else list(names)
