"""A process that runs functions on request, with its own environment and thread pools."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

Value = TypeVar("Value")

# OpenBLAS threads spin for 2**24 cycles: enough to bridge two products, short to wait out.
VARIABLES = {"OPENBLAS_THREAD_TIMEOUT": "24"}


class Worker:
    """Calls module-level functions in a fresh interpreter, which keeps its state between calls."""

    def __init__(
        self, variables: Mapping[str, str] | None = None, python: str = sys.executable
    ) -> None:
        self._process = subprocess.Popen(
            [python, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[1],
            env={**os.environ, **VARIABLES, **(variables or {})},
        )

    def submit(self, function: Callable[..., Any], *args: Any) -> None:
        assert self._process.stdin
        pickle.dump((function, args), self._process.stdin)
        self._process.stdin.flush()

    def result(self) -> Any:
        assert self._process.stdout
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            raise RuntimeError(f"a worker ended with status {self._process.wait()}") from None

    def call(self, function: Callable[..., Value], *args: Any) -> Value:
        self.submit(function, *args)
        value: Value = self.result()
        return value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


def serve() -> None:
    """Answer requests until the input closes."""
    with open(0, "rb") as requests, open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # Whatever a library prints must not end up among the replies.
        while requests.peek(1):
            function, args = pickle.load(requests)
            pickle.dump(function(*args), replies)
            replies.flush()


if __name__ == "__main__":
    serve()
