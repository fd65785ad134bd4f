"""The estimators' methods for export. Each imports its machinery when it is first called."""

from collections.abc import Callable
from functools import partial
from typing import Any


class Exportable:
    """skl2onnx prefers a model's `onnx_` methods to any converter that is registered for it.

    Its own converter must not see these models: it gives two classes a softmax of (-score, score),
    which doubles the log-odds, unless the model is an instance of scikit-learn's class.
    """

    def to_sklearn(self) -> Any:
        """Return a fitted scikit-learn estimator that makes this model's predictions.

        It shares no arrays with this model, and needs no fastreg to load or to predict.

        Returns
        -------
        estimator : scikit-learn estimator
            The class of the same name. A search gives the plain model with the penalty that it
            chose, and a multi-label model gives a `OneVsRestClassifier`. With factors, that
            estimator ends a `Pipeline` whose first step one-hot encodes them.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        ValueError
            If it was fitted with an offset, if a subclass overrides its predictions, or if
            scikit-learn's encoder cannot tell the levels of a factor apart.
        """
        from .estimators import equivalent_estimator

        return equivalent_estimator(self)

    def onnx_parser(self) -> Callable[..., Any]:
        """Return the function with which skl2onnx declares this model's outputs."""
        from .onnx_hooks import parse

        return partial(parse, self)

    @staticmethod
    def onnx_shape_calculator() -> Callable[..., None]:
        """Return the function with which skl2onnx finds the types of the outputs."""
        from .onnx_hooks import set_output_types

        return set_output_types

    @staticmethod
    def onnx_converter() -> Callable[..., None]:
        """Return the function with which skl2onnx adds the model to a graph."""
        from .onnx_hooks import convert

        return convert
