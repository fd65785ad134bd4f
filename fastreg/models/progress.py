"""What a fit, a path or a search shows under `verbose`."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

OnStep = Callable[[int, float], None]

_NO_PROGRESS = contextlib.nullcontext()


def progress(title: str, verbose: int) -> AbstractContextManager[OnStep | None]:
    return _progress_bar(title) if verbose else _NO_PROGRESS


@contextlib.contextmanager
def counting_fits(title: str, verbose: int, total: int | None) -> Iterator[Callable[[], object]]:
    """Progress over many fits: call what it yields after each."""
    if not verbose:
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=title, total=total, unit=" fits") as bar:
        yield bar.update


@contextlib.contextmanager
def _progress_bar(title: str) -> Iterator[OnStep]:
    from tqdm import tqdm

    with tqdm(desc=title, unit=" steps") as bar:

        def on_step(n_iter: int, gap: float) -> None:
            bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            bar.update(n_iter - bar.n)

        yield on_step
