"""The parser, shape calculator and converter by which skl2onnx exports a model.

The outputs have the names and types that skl2onnx gives those of scikit-learn's linear models.
"""

from typing import Any

import numpy as np
from skl2onnx import get_model_alias
from skl2onnx.common import data_types

from ..fitting.absent_classes import excluding_absent
from ..inputs.numeric import Array
from .fitted import check_exportable, is_multi_label
from .onnx_graph import Graph, dtype_of
from .onnx_scores import products

DEFAULT_OPTIONS = {"zipmap": True, "raw_scores": False, "nocl": False}


class Parsed:
    """Stands in for a model in the graph. skl2onnx would refuse options for a class that is not
    registered, and would let `custom_conversion_functions` apply its own converter."""

    def __init__(self, model: Any, options: dict[str, Any]) -> None:
        self.model, self.options = model, options

    def onnx_shape_calculator(self) -> Any:
        return set_output_types

    def onnx_converter(self) -> Any:
        return convert


def parse(model: Any, scope: Any, inputs: list[Any]) -> list[Any] | None:
    """The outputs. None leaves them to skl2onnx, which applies a registered class's options."""
    check_exportable(model)
    options = _options(model, scope)
    scope.replace_raw_operator(model, Parsed(model, options), "Fastreg")
    if not model._is_classifier or _is_registered(model):
        return None
    if unknown := {k: v for k, v in options.items() if k not in DEFAULT_OPTIONS or v == "columns"}:
        raise ValueError(f"The options {unknown} need model.to_sklearn(); convert that instead")
    label, scores = _label_type(_classes(model, options)), _real_type(inputs)()
    if not options["zipmap"] or is_multi_label(model):
        outputs = {"label": label(), "probabilities": scores}
    else:
        maps = data_types.DictionaryType(label([None]), data_types.FloatTensorType())
        outputs = {"output_label": label(), "output_probability": data_types.SequenceType(maps)}
    return [*map(scope.declare_local_variable, outputs, outputs.values())]


def set_output_types(operator: Any) -> None:
    model, options = _model_and_options(operator)
    n_samples, real = operator.inputs[0].get_first_dimension(), _real_type(operator.inputs)
    if not model._is_classifier:
        operator.outputs[0].type = real([n_samples, len(model._coef_rows())])
        return
    (label, scores), classes = operator.outputs, _classes(model, options)
    label.type = _label_type(classes)([n_samples] + [len(classes)] * is_multi_label(model))
    if not _is_zipped(scores):
        scores.type = real([n_samples, len(classes)])


def convert(scope: Any, operator: Any, container: Any) -> None:
    model, options = _model_and_options(operator)
    if model is operator.raw_operator and model._is_classifier:
        _check_can_be_asked_for_scores(model, container)
    graph, intercept = Graph(scope, container), np.array(model.intercept_, np.float64, ndmin=1)
    product, output = products(graph, operator.inputs, model), operator.outputs[-1]
    if not model._is_classifier:
        graph.cast(graph.node("Add", product, intercept), dtype_of(output), output.full_name)
        return
    if model._is_present is not None and not options["raw_scores"]:
        intercept = excluding_absent(intercept, model._is_present)
    scores, classes = graph.node("Add", product, intercept), _classes(model, options)
    result = _classify(graph, scores, model, classes, operator.outputs[0], options["raw_scores"])
    if _is_zipped(output):
        keys = {
            f"classlabels_{'strings' if classes.dtype == object else 'int64s'}": [*classes.tolist()]
        }
        result = graph.cast(result, np.float32)
        graph.node("ZipMap", result, output=output.full_name, op_domain="ai.onnx.ml", **keys)
    else:
        graph.cast(result, dtype_of(output), output.full_name)


def _classify(
    graph: Graph, scores: str, model: Any, classes: Array, label: Any, is_raw: bool
) -> str:
    """Write the labels, and return the probabilities or the raw scores."""
    if is_multi_label(model):
        graph.cast(graph.node("Greater", scores, 0.0), np.int64, label.full_name)
        return scores if is_raw else graph.node("Sigmoid", scores)
    if len(classes) == 2:  # skl2onnx's raw scores are (-score, score)
        scores = graph.node("Mul", scores, [-1.0 if is_raw else 0.0, 1.0])
    best = graph.node("ArgMax", scores, axis=1, keepdims=0)
    graph.node("Gather", classes, best, output=label.full_name)
    return scores if is_raw else graph.node("Softmax", scores, axis=1)


def _model_and_options(operator: Any) -> tuple[Any, dict[str, Any]]:
    """An ensemble's converter declares its members without parsing them."""
    if isinstance(model := operator.raw_operator, Parsed):
        return model.model, model.options
    check_exportable(model)
    return model, _options(model, operator.scope_inst)


def _options(model: Any, scope: Any) -> dict[str, Any]:
    given = scope.options or {}
    return DEFAULT_OPTIONS | (given.get(type(model)) or {}) | (given.get(id(model)) or {})


def _check_can_be_asked_for_scores(model: Any, container: Any) -> None:
    """Otherwise a calibrator's converter would take the probabilities for the scores."""
    if not container.has_options(model, "raw_scores"):
        raise ValueError(
            f"To export a {type(model).__name__} inside another estimator, give "
            'update_registered_converter options={"zipmap": [True, False], '
            '"raw_scores": [True, False], "nocl": [True, False]}'
        )


def _is_registered(model: Any) -> bool:
    try:
        get_model_alias(type(model))
    except RuntimeError:
        return False
    return True


def _classes(model: Any, options: dict[str, Any]) -> Array:
    """As int64 or as text, which are ONNX's labels."""
    classes = model.classes_.tolist()
    if options["nocl"]:
        return np.arange(len(classes))
    if all(isinstance(each, str) for each in classes):
        return np.array(classes, object)
    is_number = model.classes_.dtype.kind not in "mM"
    if is_number and all(
        isinstance(it, int | float) and it % 1 == 0 and abs(it) < 2**63 for it in classes
    ):
        return np.array(classes, np.int64)
    raise ValueError(
        f"ONNX's labels are text or integers, but the classes are {model.classes_[:3]}...; "
        'pass options={"nocl": True} to get their positions in classes_'
    )


def _label_type(classes: Array) -> Any:
    return data_types.StringTensorType if classes.dtype == object else data_types.Int64TensorType


def _real_type(inputs: list[Any]) -> Any:
    is_double = any(dtype_of(each) == np.float64 for each in inputs)
    return data_types.DoubleTensorType if is_double else data_types.FloatTensorType


def _is_zipped(output: Any) -> bool:
    return isinstance(output.type, data_types.SequenceType)
