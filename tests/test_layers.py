"""Imports run one way, in Python and in Cython, also inside functions and for annotations."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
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
    "export",
    "models",
    "models.selection",
    "inference",
]
BASE = ["result", "_sklearn", "_version"]
MAY_IMPORT = {layer: [*BASE, *LAYERS[: i + 1]] for i, layer in enumerate(LAYERS)}
MAY_IMPORT |= dict.fromkeys(BASE, ())
MAY_IMPORT["reference"] = [*BASE, "inputs", "reference"]  # so it cannot share a kernel's bug
# The faces that other people's code calls; no layer imports them.
MAY_IMPORT |= {
    face: [*MAY_IMPORT[layer], face]
    for face, layer in {
        "cython_kernels": "kernels",
        "descent": "kernels",
        "torch": "kernels",
        "objective": "problem",
    }.items()
}

# They annotate their functions with `Samples`, whose module imports them.
MAY_ANNOTATE_BACKWARDS = ("fastreg.data.rows", "fastreg.data.shared_passes")

FOR_ANNOTATIONS = re.compile(r"^if TYPE_CHECKING:\n(    .*\n)+", re.MULTILINE)
FROM_IMPORT = re.compile(r"^ *from ([\w.]+) c?import (\([^)]*|.*)", re.MULTILINE)
PLAIN_IMPORT = re.compile(r"^ *c?import ([\w.]+)", re.MULTILINE)


def layer_of(name):
    """The innermost; a name outside every layer stands for itself."""
    layers = [layer for layer in MAY_IMPORT if f"{name}.".startswith(f"fastreg.{layer}.")]
    return max(layers, key=len, default=name.removeprefix("fastreg."))


def names_imported(source, package):
    source = re.sub("#.*", "", source)
    names = PLAIN_IMPORT.findall(source)
    for module, members in FROM_IMPORT.findall(source):
        members = re.findall(r"(\w+)(?: as \w+)?", members)
        names += [f"{resolve_name(module, package)}.{member}" for member in members]
    return names


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


def imports_by_module():
    """Absolute names. A module's source, stub and declarations count as one."""
    found = defaultdict(set)
    for path in SOURCES:
        module, source = module_of(path), path.read_text(encoding="utf-8")
        if module in MAY_ANNOTATE_BACKWARDS:
            source = FOR_ANNOTATIONS.sub("", source)
        found[module].update(names_imported(source, module.rpartition(".")[0]))
    return found


def test_no_file_imports_a_later_layer():
    breaches = {
        (module, name)
        for module, names in imports_by_module().items()
        for name in names
        if name.partition(".")[0] == "fastreg"
        and layer_of(name) not in MAY_IMPORT[layer_of(module)]
    }
    assert SOURCES
    assert breaches == set()


def test_no_imports_form_a_cycle():
    found = imports_by_module()
    graph = {
        module: {each for name in names for each in (name, name.rpartition(".")[0])}
        & found.keys() - {module}
        for module, names in found.items()
    }
    assert "fastreg.inputs.arrays" in graph["fastreg.kernels._arguments"]
    TopologicalSorter(graph).prepare()  # its error lists the cycle


def test_only_its_own_face_imports_torch():
    importers = {
        layer_of(module)
        for module, names in imports_by_module().items()
        if "torch" in {name.partition(".")[0] for name in names}
    }
    assert importers <= {"torch"}


def test_one_folder_imports_dask():
    importers = {
        module.rpartition(".")[0]
        for module, names in imports_by_module().items()
        if {name.partition(".")[0] for name in names} & {"dask", "distributed"}
    }
    assert importers == {"fastreg.data.dask"}


def test_one_module_uses_private_names_of_scikit_learn():
    importers = {
        module
        for module, names in imports_by_module().items()
        if any(name.startswith("sklearn.") and "._" in name for name in names)
    }
    members = re.compile(r"\b(_validate_params|_metadata_request|_get_metadata_request)\b")
    users = {module_of(path) for path in SOURCES if members.search(path.read_text("utf-8"))}
    assert importers | users == {"fastreg._sklearn"}


def test_inputs_load_with_numpy_alone(run_python):
    modules = [module for module in imports_by_module() if module.startswith("fastreg.inputs.")]
    code = f"""
        import sys
        import numpy, threadpoolctl
        before = set(sys.modules)
        import {", ".join(modules)}
        new = [name for name in set(sys.modules) - before if hasattr(sys.modules[name], "__file__")]
        print(*{{name.partition(".")[0] for name in new}} - sys.stdlib_module_names - {{"numpy"}})
    """
    assert run_python(code) == "fastreg"


@pytest.mark.parametrize(
    ("source", "layer"),
    [
        ("from ..models.base import LinearModel", "models"),
        (
            "def f():\n    from ..models import (\n        selection as s,\n    )",
            "models.selection",
        ),
        ("from fastreg.solvers._cholesky cimport Cholesky", "solvers"),
        ("import fastreg.reference.loops", "reference"),
        ("from fastreg import Ridge  # by the front door", "Ridge"),
    ],
)
def test_every_form_of_import_is_seen(source, layer):
    assert set(map(layer_of, names_imported(source, "fastreg.data"))) == {layer}


def test_solvers_name_no_storage_and_no_loss():
    """So that a new one of either needs no edit there. Least squares has solvers of its own, and
    Firth's penalty is that of the logistic loss."""
    imported = {
        name
        for module, names in imports_by_module().items()
        if module.startswith("fastreg.solvers.")
        for name in names
        if not (module.startswith("fastreg.solvers.firth.") and name.endswith(".LOGISTIC"))
    }
    losses = {name.rpartition(".")[2] for name in imported if ".problem.losses" in name}
    assert "Loss" in losses
    assert losses <= {"Loss", "loss_for", "check_loss", "SQUARED", "RULED_OUT"}  # a score
    storages = ("data.matrix", "inputs._compressed", "inputs.frames", "kernels._sparse")
    assert [name for name in imported if any(each in name for each in storages)] == []
    asking = re.compile(r"\.(operand|skips_zeros)\b|\.storage (is|in|==|!=) ")
    sources = [path for path in SOURCES if PACKAGE / "solvers" in path.parents]
    assert [path for path in sources if asking.search(path.read_text(encoding="utf-8"))] == []
