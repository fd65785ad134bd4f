"""Adds nodes and constants to the graph that skl2onnx is building."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper


class Graph:
    """Values are known by their names."""

    def __init__(self, scope: Any, container: Any) -> None:
        self.scope, self.container = scope, container

    def node(self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """An input that is not a name becomes a constant."""
        names = [each if type(each) is str else self._constant(each) for each in inputs]
        output = output or self.scope.get_unique_variable_name(kind.lower())
        title = self.scope.get_unique_operator_name(attributes.pop("name", kind))
        self.container.add_node(kind, names, [output], name=title, **attributes)
        return output

    def cast(self, value: str, dtype: Any, output: str | None = None) -> str:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.node("Cast", value, output=output, to=to)

    def _constant(self, value: Any) -> str:
        name: str = self.scope.get_unique_variable_name("constant")
        tensor = numpy_helper.from_array(np.asarray(value))
        content = list(tensor.string_data) or tensor  # skl2onnx would drop a tensor's text
        self.container.add_initializer(name, tensor.data_type, list(tensor.dims), content)
        return name


def dtype_of(variable: Any) -> Any:
    """Text is `object`."""
    element = variable.type.to_onnx_type().tensor_type.elem_type
    return np.dtype(helper.tensor_dtype_to_np_dtype(element))
