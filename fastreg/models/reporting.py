"""The warnings of a fit that has separated classes, or did not converge."""

from collections.abc import Sequence

from sklearn.exceptions import ConvergenceWarning

from ..data.training import Training
from ..fitting.solving import worst_of
from ..inputs.axes import AxisLabels
from ..inputs.messages import warn
from ..problem.settings import Fit

MAX_LISTED = 10


class SeparationWarning(UserWarning):
    """Some columns separate the classes, so the unpenalised fit has no finite optimum.

    The message names the columns. Their coefficients are arbitrary, and the others have their
    limiting values. To get finite ones, penalise those columns or set `firth=True`.

    Examples
    --------
    >>> import warnings, fastreg, numpy as np
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = fastreg.LogisticRegression(C=np.inf).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> caught[0].category is fastreg.SeparationWarning
    True
    """

    __module__ = "fastreg"


def warn_of_trouble(
    title: str, fit: Fit, max_iter: int, training: Training, tags: str = ""
) -> None:
    """For a multi-label model, `tags` names those that the warning is about."""
    if fit.separating_columns is not None:
        names = training.column_titles
        firth = "; or C=np.inf with firth=True, and no bounds" * (len(fit.intercept) == 1)
        warn(
            f"The classes{tags and ' of '}{tags} are separated by "
            f"{_list_columns(fit.separating_columns, names)}, so the "
            "likelihood has no maximum and the size of the coefficients is arbitrary. "
            f"Use a finite C, such as C=1.0, and no penalty_factor of 0 for those columns{firth}.",
            SeparationWarning,
        )
    elif not (fit.converged or max_iter):
        warn(
            f"{title} took no step from its start, as max_iter is 0. Raise max_iter.",
            ConvergenceWarning,
        )
    elif not fit.converged:
        remedy = "Raise max_iter." if fit.n_iter >= max_iter else "Raise tol or the penalty."
        warn(
            f"{title} did not converge{tags and ' for '}{tags}: after {fit.n_iter} iterations its "
            f"objective is an estimated {fit.gap:.1e} (relative) above the optimum. {remedy}",
            ConvergenceWarning,
        )


def warn_of_tags(title: str, reports: list[Fit], max_iter: int, training: Training) -> None:
    """One warning for the tags that are separated, and one for the others that did not converge."""
    names = training.targets or range(len(reports))
    for is_separated in (True, False):
        fits = {
            tag: fit
            for tag, fit in enumerate(reports)
            if not fit.converged and (fit.separating_columns is not None) == is_separated
        }
        if not fits:
            continue
        worst = worst_of(fits.values())
        if is_separated:
            columns = (j for fit in fits.values() for j in fit.separating_columns or ())
            worst = worst._replace(separating_columns=tuple(dict.fromkeys(columns)))
        tags = f"tag{'s' * (len(fits) > 1)} {listed([names[tag] for tag in fits])}"
        warn_of_trouble(title, worst, max_iter, training, tags)


def listed(items: Sequence[object]) -> str:
    shown = ", ".join(map(repr, items[:MAX_LISTED]))
    return shown if len(items) <= MAX_LISTED else f"{shown} and {len(items) - MAX_LISTED} more"


def _list_columns(columns: tuple[int, ...], names: AxisLabels | None) -> str:
    if not columns:
        return "the columns of X"
    named = [names[j] if names else int(j) for j in columns]
    return f"column{'s' * (len(columns) > 1)} {listed(named)}"
