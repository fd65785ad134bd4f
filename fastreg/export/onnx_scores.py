"""A model's scores as ONNX nodes: a product for the numeric columns, and a lookup for each factor.

They are summed in float64, since a raw column, such as a timestamp, can cancel the intercept.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ..inputs.axes import matching_order
from ..inputs.levels import Levels
from ..inputs.numeric import Array
from ..inputs.terms import Terms
from .fitted import MISSING_TEXTS, levels_error
from .onnx_graph import Graph, dtype_of


class Block(NamedTuple):
    """An input of the graph, which holds those columns of X."""

    name: str
    dtype: np.dtype[Any]
    columns: range


def products(graph: Graph, inputs: list[Any], model: Any) -> str:
    """`X @ coef_.T`, of shape (n_samples, n_outputs)."""
    terms: Terms = model._all_terms()
    coef, blocks = np.array(model._coef_rows(), np.float64).T, _blocks(graph, inputs, terms)
    has_numeric = len(terms.levels) < terms.n_columns
    parts = [_numeric_part(graph, blocks, terms, coef)] if has_numeric else []
    for block, (j, levels) in itertools.product(blocks, terms.levels.items()):
        if j in block.columns:
            column = graph.node("Gather", block.name, j - block.columns.start, axis=1)
            numbers = _level_numbers(graph, column, block.dtype, levels, terms.label(j))
            # An unknown level is one past the last, which is an error unless it has a row too.
            rows = np.pad(coef[terms.span(j)], [(0, int(model.handle_unknown == "ignore")), (0, 0)])
            parts.append(graph.node("Gather", rows, numbers, name=f"level_of_{terms.titles[j]}"))
    return graph.node("Sum", *parts)


def _blocks(graph: Graph, inputs: list[Any], terms: Terms) -> list[Block]:
    """In the order of X's columns."""
    if any(len(each.type.shape) != 2 for each in inputs):
        raise ValueError("Each input must have two axes, such as [None, 1] for one column")
    if terms.columns and len(inputs) == terms.n_columns > 1:
        given = [each.raw_name for each in inputs]
        try:
            order = matching_order(given, terms.columns, "inputs", "columns")
        except ValueError:
            raise ValueError(
                f"The inputs are named {given}, but the model's columns are {terms.columns}"
            ) from None
        inputs = [inputs[k] for k in order] if order else inputs
    names, widths = [each.full_name for each in inputs], [each.type.shape[1] for each in inputs]
    if len(inputs) == 1 and not widths[0]:  # the graph checks the width as it runs
        names, widths = [graph.node("Reshape", names[0], [0, terms.n_columns])], [terms.n_columns]
    if None in widths or sum(widths) != terms.n_columns:
        raise ValueError(f"The inputs have {widths} columns, but the model has {terms.n_columns}")
    spans = itertools.pairwise([0, *itertools.accumulate(widths)])
    return [*map(Block, names, map(dtype_of, inputs), itertools.starmap(range, spans))]


def _numeric_part(graph: Graph, blocks: list[Block], terms: Terms, coef: Array) -> str:
    """Columns whose coefficients are all 0 are left out, which keeps a hashed model small."""
    starts, is_numeric = np.array(terms.starts[:-1]), np.ones(terms.n_columns, bool)
    is_numeric[list(terms.levels)] = False
    is_used = is_numeric & coef[starts].any(axis=1)
    is_used[is_numeric.argmax()] |= not is_used.any()  # one gives the result its rows
    values = []
    for name, dtype, columns in blocks:
        if len(used := np.flatnonzero(is_used[columns.start : columns.stop])):
            if dtype.kind == "O":
                label = terms.label(columns[used[0]])
                raise ValueError(f"The column {label!r} is numeric, but its input holds text")
            kept = name if len(used) == len(columns) else graph.node("Gather", name, used, axis=1)
            values.append(graph.cast(kept, np.float64))
    return graph.node("MatMul", graph.node("Concat", *values, axis=1), coef[starts[is_used]])


def _level_numbers(graph: Graph, column: str, dtype: Any, levels: Levels, label: Any) -> str:
    """The number of each row's level, or `len(levels)` for an unknown one."""
    values = levels[:-1] if levels[-1] is None else levels
    kinds, unknown = set(map(type, values)), len(levels)
    if tuple in kinds or (kinds and (str in kinds) != (dtype.kind == "O")):
        raise levels_error(
            label,
            f"it has levels such as {values[0]!r}, which its input cannot hold. to_onnx takes each "
            "input's type from the first row, so that row should have no missing value",
        )
    if dtype.kind == "O":
        texts = [*map(str, values)]
        if levels[-1] is None:  # ONNX has no missing text
            texts += sorted({"", *MISSING_TEXTS}.difference(texts))
        numbers = np.arange(len(texts)).clip(max=len(values))
        return _lookup(graph, column, np.array(texts, object), numbers, unknown, label)
    is_whole = float not in kinds and all(abs(each) < 2**63 for each in values)
    if dtype.kind != "f" and not is_whole:
        raise levels_error(label, "some of its levels are not 64-bit integers, but its input is")
    with np.errstate(over="ignore"):
        keys = np.array(values, np.int64 if is_whole else np.float32)
        held = np.array(values + [np.nan] * 2, dtype if dtype.kind == "f" else float)
    found = _lookup(
        graph, graph.cast(column, keys.dtype), keys, np.arange(len(keys)), unknown, label
    )
    if dtype.kind != "f":
        return found
    if is_whole and held.tolist()[:-2] != values:
        raise levels_error(label, f"its input is {dtype}, which would round its levels")
    # The cast to a key has rounded, so that 2.5 has found the level 2.
    is_level = graph.node("Equal", graph.node("Gather", held, found), column)
    found = graph.node("Where", is_level, found, unknown)
    return graph.node("Where", graph.node("IsNaN", column), len(values), found)


def _lookup(
    graph: Graph, column: str, keys: Array, numbers: Array, unknown: int, label: Any
) -> str:
    if len(set(listed := keys.tolist())) < len(keys):
        raise levels_error(label, "two of its levels are alike as text, or in float32")
    if not listed:  # a factor that held only missing values; ONNX has no empty table
        listed, numbers = [keys.dtype.type(0).item()], np.array([unknown])
    kind = {"O": "keys_strings", "i": "keys_int64s", "f": "keys_floats"}[keys.dtype.kind]
    table = {kind: listed, "values_int64s": numbers.tolist(), "default_int64": unknown}
    return graph.node("LabelEncoder", column, op_domain="ai.onnx.ml", op_version=2, **table)
