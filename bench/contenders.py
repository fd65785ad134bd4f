"""Who takes part in a race, and the worker process that each one gets."""

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from typing import Generic, TypeVar

from bench.worker import Worker

ASK_VERSION = "import sys, importlib.metadata as m; print(m.version(sys.argv[1]), end='')"


def is_peer(name: str) -> bool:
    """Neither fastreg, nor fastreg as its own yardstick."""
    return not name.startswith("fastreg")


@dataclass(frozen=True)
class Library:
    """`library` names its `with_*` module, and `package` its distribution, if that differs."""

    name: str
    library: str
    package: str = field(default="", kw_only=True)
    variables: Mapping[str, str] = field(default_factory=dict, compare=False, kw_only=True)

    @property
    def python(self) -> str:
        """A library whose requirements clash with the others' has an environment of its own."""
        return os.environ.get(f"FASTREG_PYTHON_{self.library.upper()}", sys.executable)

    def version(self) -> str | None:
        """None if it is not installed."""
        return output_of(self.python, "-c", ASK_VERSION, self.package or self.library)

    @property
    def is_installed(self) -> bool:
        return self.library == "fastreg" or self.version() is not None


Entrant = TypeVar("Entrant", bound=Library)


class Lanes(ExitStack, Generic[Entrant]):
    """A process for each contender, so that no thread pool spins during another's turn."""

    def __init__(self, contenders: Iterable[Entrant]) -> None:
        super().__init__()
        self.lanes = [
            (one, self.enter_context(Worker(one.variables, one.python))) for one in contenders
        ]


def versions(contenders: Iterable[Library]) -> str:
    """The peers' line of the environment table."""
    peers = [one for one in contenders if is_peer(one.name) and one.is_installed]
    named = (f"{one.package or one.library} {one.version()}" for one in peers)
    return ", ".join(dict.fromkeys(named)) or "none"


def missing_notes(contenders: Iterable[Library]) -> list[str]:
    missing = (one.name for one in contenders if is_peer(one.name) and not one.is_installed)
    return [f"{name} is not installed." for name in dict.fromkeys(missing)]


@cache
def output_of(*command: str) -> str | None:
    """None if the program is missing or prints nothing."""
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout or None
    except FileNotFoundError:
        return None
