"""Completes a docstring from the glossary, so that `help()` is whole and no text is there twice."""

import inspect
import re
from string import Template
from typing import Any, TypeVar

from .glossary import NO_EFFECT, PARAMETERS, PASSAGES, WITHOUT_EFFECT

Target = TypeVar("Target")

ENTRY = re.compile(r"^(\w+) : (.*)\n((?: {4}.*\n)+)", re.MULTILINE)
SECTION = re.compile(r"(?<=^Parameters\n-{10}\n).*?\$shared_parameters", re.MULTILINE | re.DOTALL)


def _entries(text: str) -> dict[str, tuple[str, str]]:
    """The type and the description of each parameter."""
    return {name: (kind, description) for name, kind, description in ENTRY.findall(text)}


SHARED = _entries(PARAMETERS) | {name: (kind, NO_EFFECT) for name, kind in WITHOUT_EFFECT.items()}


def documented(target: Target) -> Target:
    """Fill in the `$passages` of a class's or function's docstring.

    Its section of parameters ends in `$shared_parameters`. That becomes an entry for each parameter
    of the signature, in order and with its default. The docstring's own entries go before shared
    ones of the same name.
    """
    if target.__doc__:  # `python -OO` drops it
        text = inspect.cleandoc(target.__doc__)
        text = SECTION.sub(lambda own: _section(target, SHARED | _entries(own[0])), text)
        target.__doc__ = Template(text).substitute(PASSAGES)
    return target


def _section(target: Any, entries: dict[str, tuple[str, str]]) -> str:
    lines = []
    for name, parameter in inspect.signature(target).parameters.items():
        if name != "self":
            kind, description = entries[name]
            if parameter.default is not parameter.empty:
                kind += f", default={parameter.default!r}".replace("'", '"')
            lines.append(f"{name} : {kind}\n{description}")
    return "".join(lines).rstrip()
