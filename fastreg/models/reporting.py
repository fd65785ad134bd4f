"""What a fit tells its user: progress, and warnings."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from sklearn.exceptions import ConvergenceWarning

from ..solvers.settings import Fit

OnStep = Callable[[int, float], None]

MAX_NAMED_COLUMNS = 10
_NO_PROGRESS = contextlib.nullcontext()


class SeparationWarning(UserWarning):
    """Some columns separate the classes, so the unpenalised fit has no finite optimum."""

    __module__ = "fastreg"


def progress(title: str, verbose: int) -> AbstractContextManager[OnStep | None]:
    return _progress_bar(title) if verbose else _NO_PROGRESS


@contextlib.contextmanager
def _progress_bar(title: str) -> Iterator[OnStep]:
    from tqdm import tqdm

    with tqdm(desc=title, unit=" steps") as bar:

        def on_step(n_iter: int, gap: float) -> None:
            bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            bar.update(n_iter - bar.n)

        yield on_step


def warn_of_trouble(title: str, fit: Fit, max_iter: int, names: list[str] | None) -> None:
    """Warn at the line that called `fit`."""
    if fit.separating_columns is not None:
        warnings.warn(
            f"The classes are separated by {_list_columns(fit.separating_columns, names)}, so the "
            "likelihood has no maximum and the size of the coefficients is arbitrary. "
            "Use a finite C, such as C=1.0.",
            SeparationWarning,
            stacklevel=4,
        )
    elif not fit.converged:
        remedy = "Raise max_iter." if fit.n_iter >= max_iter else "Raise tol or the penalty."
        warnings.warn(
            f"{title} did not converge: after {fit.n_iter} iterations its objective is an "
            f"estimated {fit.gap:.1e} (relative) above the optimum. {remedy}",
            ConvergenceWarning,
            stacklevel=4,
        )


def _list_columns(columns: tuple[int, ...], names: list[str] | None) -> str:
    if not columns:
        return "the columns of X"
    named = [repr(names[j]) if names else str(j) for j in columns[:MAX_NAMED_COLUMNS]]
    rest = f" and {len(columns) - len(named)} more" * (len(columns) > len(named))
    return f"column{'s' * (len(columns) > 1)} {', '.join(named)}{rest}"
