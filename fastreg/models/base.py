"""What the estimators share: settings, keeping a fit, prediction and pickling."""

import math
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from ..kernels._reductions import predict
from ..solvers.settings import Fit, Settings
from . import pickling
from .inputs import Array, read_features, read_offset
from .parameters import MAX_ITER, thread_count
from .reporting import OnStep, warn_of_trouble

# A fit without its offset is another model, so routing passes one on without being asked.
OFFSET_REQUEST = {"offset": True}


class LinearModel(BaseEstimator):  # type: ignore[misc]
    """A model whose scores are `X @ coef_.T + intercept_ + offset`."""

    __metadata_request__fit: ClassVar = OFFSET_REQUEST
    __metadata_request__predict: ClassVar = OFFSET_REQUEST
    __metadata_request__score: ClassVar = OFFSET_REQUEST

    fit_intercept: bool
    tol: float | None
    max_iter: int | None
    n_jobs: int | None
    verbose: int

    coef_: Array
    intercept_: Any
    n_features_in_: int
    feature_names_in_: Array
    n_iter_: Array
    gap_: float
    converged_: bool
    requires_offset_: bool

    def _iteration_limit(self) -> int:
        return MAX_ITER if self.max_iter is None else int(self.max_iter)

    def _settings(self, l2: float, on_step: OnStep | None) -> Settings:
        if l2 == math.inf:
            raise ValueError(f"The penalty of {self!r} overflows float64")
        return Settings(
            l2=l2,
            fit_intercept=bool(self.fit_intercept),
            tol=None if self.tol is None else float(self.tol),
            max_iter=self._iteration_limit(),
            on_step=on_step,
        )

    def _keep(self, fit: Fit, names: list[str] | None, has_offset: bool, **fitted: Any) -> None:
        """Replace the fitted attributes; None removes one.

        Nothing changes before the last line, so an error, a warning turned into one or Ctrl-C
        leaves an earlier fit whole.
        """
        warn_of_trouble(type(self).__name__, fit, self._iteration_limit(), names)
        fitted.update(
            n_features_in_=fit.coef.shape[1],
            feature_names_in_=None if names is None else np.array(names, dtype=object),
            gap_=float(fit.gap),
            converged_=bool(fit.converged),
            requires_offset_=has_offset,
        )
        state = self.__dict__ | fitted
        for name, value in fitted.items():
            if value is None:
                del state[name]
        self.__dict__ = state

    def _has_features(self, n_features: int, names: list[str] | None) -> bool:
        """Whether the fit had these columns."""
        known = getattr(self, "feature_names_in_", None)
        is_named_alike = names == (None if known is None else known.tolist())
        return is_named_alike and n_features == self.coef_.shape[-1]

    def _predict(self, X: Any, offset: Any, kind: Any) -> Array:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        matrix, names = read_features(X, self)
        if not self._has_features(matrix.shape[1], names):
            validate_data(self, X, reset=False, skip_check_array=True)
        coef = self.coef_ if self.coef_.ndim == 2 else self.coef_[None]
        intercept = self.intercept_
        if isinstance(intercept, float | int):
            intercept = np.array([intercept] * len(coef), np.float64)
        if offset is not None or getattr(self, "requires_offset_", False):
            offset = self._read_offset(offset, matrix.shape[0], len(coef))
        return predict(matrix, coef, intercept, kind, offset, thread_count(self.n_jobs))

    def _read_offset(self, offset: Any, n_samples: int, n_outputs: int) -> Array | None:
        title = type(self).__name__
        if offset is None:
            raise ValueError(
                f"This {title} was fitted with an offset, so it needs one to predict or score; "
                "pass offset=, with zeros to leave it out"
            )
        if not getattr(self, "requires_offset_", False):
            raise ValueError(f"This {title} was fitted without an offset, so it cannot take one")
        return read_offset(offset, n_samples, n_outputs)

    def __getstate__(self) -> dict[str, Any]:
        return pickling.state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickling.restore(self, state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
