"""Imports run one way, in Python and in Cython, those inside functions included."""

import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "fastreg"
SOURCES = sorted(
    path
    for path in PACKAGE.rglob("*")
    if path.suffix in (".py", ".pyi", ".pyx", ".pxd") and path != PACKAGE / "__init__.py"
)

# Each may import itself and those before it.
LAYERS = [
    "inputs",
    "kernels",
    "data",
    "problem",
    "solvers",
    "fitting",
    "models",
    "models.selection",
    "inference",
]
BASE = ["result", "__version__"]
MAY_IMPORT = {layer: [*BASE, *LAYERS[: i + 1]] for i, layer in enumerate(LAYERS)}
MAY_IMPORT["result"] = BASE
MAY_IMPORT["reference"] = [*BASE, "inputs", "reference"]  # so it cannot share a kernel's bug
MAY_IMPORT["descent"] = [*BASE, "inputs", "kernels", "descent"]

FROM_IMPORT = re.compile(r"^ *from ([\w.]+) c?import (\([^)]*|.*)", re.MULTILINE)
PLAIN_IMPORT = re.compile(r"^ *c?import ([\w.]+)", re.MULTILINE)


def layer_of(name):
    """The innermost; a name outside every layer stands for itself."""
    layers = [layer for layer in MAY_IMPORT if f"{name}.".startswith(f"fastreg.{layer}.")]
    return max(layers, key=len, default=name.removeprefix("fastreg."))


def layers_imported(source, package):
    source = re.sub("#.*", "", source)
    names = PLAIN_IMPORT.findall(source)
    for module, members in FROM_IMPORT.findall(source):
        members = re.findall(r"(\w+)(?: as \w+)?", members)
        names += [f"{resolve_name(module, package)}.{member}" for member in members]
    return {layer_of(name) for name in names if name.partition(".")[0] == "fastreg"}


def test_no_file_imports_a_later_layer():
    breaches = {}
    for path in SOURCES:
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        found = layers_imported(path.read_text(encoding="utf-8"), ".".join(parts[:-1]))
        if later := found - {*MAY_IMPORT[layer_of(".".join(parts))]}:
            breaches[str(path)] = later
    assert SOURCES
    assert breaches == {}


@pytest.mark.parametrize(
    ("source", "layer"),
    [
        ("from ..models.base import LinearModel", "models"),
        (
            "def f():\n    from ..models import (\n        selection as s,\n    )",
            "models.selection",
        ),
        ("from fastreg.solvers._face cimport Face", "solvers"),
        ("import fastreg.reference.loops", "reference"),
        ("from fastreg import Ridge  # by the front door", "Ridge"),
    ],
)
def test_every_form_of_import_is_seen(source, layer):
    assert layers_imported(source, "fastreg.data") == {layer}
