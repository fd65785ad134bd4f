"""A model's fits over a grid of penalties."""

import copy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone

from fastreg.data.training import Training
from fastreg.fitting.absent_classes import widen_model
from fastreg.fitting.record import path_records
from fastreg.fitting.solving import worst_of
from fastreg.fitting.trace import trace_path
from fastreg.inputs.isolation import isolated
from fastreg.inputs.messages import naming_columns
from fastreg.inputs.numeric import Array
from fastreg.inputs.terms import naming_terms
from fastreg.problem.penalty import penalty_scales

from ..docstrings import documented
from ..packing import packed, unpacked
from ..parameters import check_parameters
from ..progress import counting_fits
from ..reporting import warn_of_trouble
from ..training import read_training
from .grid import path_strengths, penalty_grids


@dataclass(frozen=True, eq=False, repr=False)
class RegularizationPath:
    """A model's fits at many penalties, as `regularization_path` returns them.

    Attributes
    ----------
    parameter : {"C", "alpha"}
        The estimator's parameter that the path varies.
    penalties : ndarray of shape (n_penalties,)
        The values of that parameter.
    coefs, intercepts, n_iter, gaps, converged : ndarrays with an entry for each penalty
        The estimator's `coef_`, `intercept_`, `n_iter_`, `gap_` and `converged_`, stacked.
    n_nonzero : ndarray of shape (n_penalties,)
        The number of features and levels in use at each penalty.
    classes, feature_names : ndarray or None
        The estimator's `classes_` and `feature_names_in_`, if it has them.
    coef_names : ndarray of shape (n_coefs,)
        What each coefficient stands for.
    categories : dict
        The levels of each factor.
    deviations : ndarray of shape (n_coefs,) or None
        With `standardize=True`, what each coefficient was multiplied by for the penalty.
    """

    __module__ = "fastreg"  # pickles name the public path

    parameter: str
    penalties: Array
    coefs: Array
    intercepts: Array
    n_iter: Array
    gaps: Array
    converged: Array
    classes: Array | None
    feature_names: Array | None
    _model: Any  # fitted, for all that the penalties share
    _records: list[dict[str, Any]] | None = None  # older pickles lack the fields with defaults
    deviations: Array | None = None

    @property
    def coef_names(self) -> Array:
        """What each coefficient stands for."""
        return self._model.coef_names_  # type: ignore[no-any-return]

    @property
    def categories(self) -> dict[Any, Array]:
        """The levels of each factor."""
        return self._model.categories_  # type: ignore[no-any-return]

    @property
    def n_nonzero(self) -> Array:
        """The number of features and levels in use at each penalty."""
        by_output = self.coefs.reshape(len(self), -1, self.coefs.shape[-1])
        return np.asarray(by_output.any(axis=1).sum(axis=1))

    def model_at(self, index: int) -> Any:
        """Return one of the fits as an estimator.

        Parameters
        ----------
        index : int
            A position in `penalties`.

        Returns
        -------
        model : estimator
            A fitted copy of the path's model, with that penalty.
        """
        model = copy.deepcopy(self._model)
        model.set_params(**{self.parameter: float(self.penalties[index])})
        model.coef_, model.intercept_ = self.coefs[index].copy(), self.intercepts[index].copy()
        n_iter = int(self.n_iter[index])
        model.n_iter_ = np.array([n_iter], np.int32) if np.ndim(model.n_iter_) else n_iter
        model.gap_, model.converged_ = float(self.gaps[index]), bool(self.converged[index])
        if self._records is not None:
            model._record = self._records[index]
        return model

    def __len__(self) -> int:
        return len(self.penalties)

    def __getstate__(self) -> Any:
        return packed(vars(self))  # `_model` carries the format's version

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(unpacked(state))

    def __repr__(self) -> str:
        first, last = self.penalties[[0, -1]]
        return (
            f"<RegularizationPath of {type(self._model).__name__}: "
            f"{len(self)} values of {self.parameter} from {first:.3g} to {last:.3g}>"
        )


@documented
@isolated
@naming_columns
def regularization_path(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    penalties: Any = 100,
    eps: float | None = None,
) -> RegularizationPath:
    """Fit a model at each of many penalties, starting each fit from the last.

    Parameters
    ----------
    model : LogisticRegression, Ridge, Lasso or ElasticNet
        It gives every setting but the strength of the penalty, and is left as it is.
    y : array-like of shape (n_samples,)
        The labels, or one target.
    penalties : int or array-like
        Values of `C` for logistic regression, and else of `alpha`, which keep their order. A
        number says how many to derive from the data, from the strongest penalty to the weakest.
    $shared_parameters

    Returns
    -------
    path : RegularizationPath
        The fits.

    Examples
    --------
    $diabetes
    >>> path = fastreg.regularization_path(fastreg.Lasso(), X, y, penalties=[2, 1, 0.1])
    >>> path.n_nonzero.tolist()
    [2, 3, 7]
    >>> path.model_at(2)
    Lasso(alpha=0.1)
    """
    if not hasattr(model, "_penalty_name") or isinstance(model, type):
        raise TypeError(
            "model must be an instance of fastreg's LogisticRegression, Ridge, Lasso or "
            f"ElasticNet, got {model!r}"
        )
    if getattr(model, "firth", False):
        raise ValueError("A model with firth=True has no penalty to vary")
    if not (eps is None or (isinstance(eps, Real) and 0 < float(eps) <= 1)):
        raise ValueError(f"eps must be None or above 0 and at most 1, got {eps!r}")
    model = clone(model)
    check_parameters(model)
    model._ready_for_path(has_values=not isinstance(penalties, Integral))
    training = read_training(model, X, y, sample_weight, offset)
    if training.n_targets > 1:
        raise ValueError(f"A path takes one target, but y has {training.n_targets}")
    training = training._replace(y_ndim=1)
    with naming_terms(training.terms):
        return _path(model, training, penalties, eps)


def _path(model: Any, training: Training, penalties: Any, eps: float | None) -> RegularizationPath:
    (grid,) = penalty_grids([model], training, penalties, eps, "penalties")
    title = f"The path of {type(model).__name__}"
    settings, strengths = model._settings(1.0, training), path_strengths(model, grid, training.rows)
    with counting_fits(title, model.verbose, len(grid)) as on_fit:
        trace = trace_path(training, settings, strengths, on_fit)
    warn_of_trouble(title, worst_of(trace.reports), model._iteration_limit(), training)

    model._store(trace.fit(0), training)
    coefs, intercepts = widen_model(trace.models(), training.is_present)
    return RegularizationPath(
        parameter=model._penalty_name,
        penalties=grid,
        coefs=coefs.reshape(len(grid), *model.coef_.shape),
        intercepts=intercepts.reshape(len(grid), *np.shape(model.intercept_)),
        n_iter=np.array([report.n_iter for report in trace.reports], np.int32),
        gaps=np.array([report.gap for report in trace.reports]),
        converged=np.array([report.converged for report in trace.reports]),
        classes=training.classes,
        feature_names=getattr(model, "feature_names_in_", None),
        _model=model,
        _records=path_records(trace.fit, training, settings, strengths),
        deviations=penalty_scales(training.rows, settings.penalty) if model.standardize else None,
    )
