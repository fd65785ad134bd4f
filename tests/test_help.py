"""`help()` describes every parameter of the public names, and its examples give what they show.

The estimators and paths, whose docstrings are filled in from a glossary, have stricter tests in
models/test_docstrings.py.
"""

import doctest
import inspect
import re

import matplotlib
import pytest
from matplotlib import pyplot
from sklearn.base import BaseEstimator

import fastreg
from fastreg import reference

matplotlib.use("Agg")


def own_members(owner):
    members = {name: inspect.unwrap(each) for name, each in vars(owner).items()}
    return {
        f"{owner.__name__}.{name}": each
        for name, each in members.items()
        if not name.startswith("_") and getattr(each, "__module__", None) == owner.__name__
    }


def is_estimator(target):
    return inspect.isclass(target) and issubclass(target, BaseEstimator)


def methods_of(cls):
    bases = [base for base in cls.__mro__ if base.__module__.startswith("fastreg")]
    names = [name for base in bases for name in vars(base) if name == "__call__" or name[0] != "_"]
    members = {name: getattr(cls, name) for name in names}
    return {
        name: each
        for name, each in members.items()
        if inspect.isfunction(each) or inspect.ismethod(each)
    }


EXPORTED = {name: getattr(fastreg, name) for name in fastreg.__all__}
PUBLIC = {name: each for name, each in EXPORTED.items() if not is_estimator(each)}
for module in reference.__all__:
    PUBLIC |= own_members(getattr(reference, module))
for name, cls in [each for each in PUBLIC.items() if inspect.isclass(each[1])]:
    PUBLIC |= {f"{name}.{method}": each for method, each in methods_of(cls).items()}


def entries_under(heading, target):
    """The names that start a line of a numpydoc section."""
    sections = re.split(r"^(\w+)\n-+\n", inspect.getdoc(target), flags=re.MULTILINE)
    text = dict(zip(sections[1::2], sections[2::2], strict=True)).get(heading, "")
    lines = re.findall(r"^\**(\w[^:\n]*)", text, re.MULTILINE)
    return {name.strip() for line in lines for name in line.split(",")}


def check_parameters(target):
    assert target.__doc__
    if inspect.ismodule(target) or (inspect.isclass(target) and issubclass(target, Warning)):
        return
    names = inspect.signature(target).parameters.keys() - {"self"}
    names = {name for name in names if not name.startswith("_")}
    if described := entries_under("Parameters", target):
        assert described == names
    else:  # a result, which users read and do not make
        assert entries_under("Attributes", target) >= names


def check_examples(target):
    examples = doctest.DocTestParser().get_doctest(target.__doc__, {}, target.__name__, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(examples)
    pyplot.close("all")
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", PUBLIC)
def test_each_parameter_is_described(name):
    check_parameters(PUBLIC[name])


@pytest.mark.parametrize("name", [name for name in EXPORTED if inspect.isroutine(EXPORTED[name])])
def test_each_function_has_a_result_and_an_example(name):
    assert entries_under("Returns", EXPORTED[name])
    assert ">>>" in EXPORTED[name].__doc__


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in (PUBLIC[name].__doc__ or "")])
def test_examples_give_what_they_show(name):
    check_examples(PUBLIC[name])


def test_the_losses_for_torch_are_described():
    pytest.importorskip("torch")
    for name in fastreg.torch.__all__:
        check_parameters(getattr(fastreg.torch, name))
        check_examples(getattr(fastreg.torch, name))
