"""Call a function in a fork of this process, where it can crash or be stopped without harm."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Value = TypeVar("Value")


def in_child(function: Callable[[], Value]) -> Value:
    """Processes that it starts end with it. If an alarm ends it, that is a TimeoutError."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def reply() -> None:
        os.setpgrp()
        os.register_at_fork(after_in_child=sender.close)  # Or its forks would hide its end.
        try:
            sender.send((function(), None))
        except Exception as error:
            sender.send((None, f"{type(error).__name__}: {error}"))

    child = context.Process(target=reply)
    child.start()
    sender.close()
    assert child.pid
    value: Value
    try:
        value, error = receiver.recv()
    except EOFError:
        child.join()
        if child.exitcode == -signal.SIGALRM:
            raise TimeoutError from None
        raise RuntimeError(f"it crashed with status {child.exitcode}") from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)
        child.join()
    if error:
        raise RuntimeError(error)
    return value
