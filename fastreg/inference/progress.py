"""What a summary shows under `verbose`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

OnStage = Callable[[str], None]


def quiet(stage: str) -> None:
    """Stands for no bar."""


@contextmanager
def stages(title: str, verbose: int, total: int | None = None) -> Iterator[OnStage]:
    """Call what it yields as each step starts, with what that step computes."""
    if not verbose:
        yield quiet
        return
    from tqdm import tqdm

    with tqdm(desc=title, total=total, unit=" steps") as bar:

        def on_stage(stage: str) -> None:
            is_new = stage != bar.postfix  # and may take long, so it is shown at once
            bar.set_postfix_str(stage, refresh=is_new)
            bar.update()

        yield on_stage
