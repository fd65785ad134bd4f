"""What the estimators share: settings, keeping a fit, prediction and pickling."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._sklearn import AutoRequestMixin
from ..data.rows import Rows
from ..data.tags import IndicatorFormat, predict_tags
from ..data.training import Training
from ..export.methods import Exportable
from ..fitting.absent_classes import excluding_absent, narrow_bounds
from ..inputs.axes import AxisLabels, check_column_order, check_row_order, match_columns
from ..inputs.cells import Cells
from ..inputs.coding import output_labels
from ..inputs.design import FITTED_COLUMNS, Design, match_terms, read_numeric
from ..inputs.features import read_features
from ..inputs.isolation import isolated
from ..inputs.libraries import any_dask, is_dask
from ..inputs.messages import ColumnError
from ..inputs.numeric import Array
from ..inputs.targets import OUTPUTS, read_offset, require_y
from ..inputs.terms import Terms
from ..inputs.weights import spread_scalar
from ..kernels._reductions import predict
from ..problem.settings import Fit, Settings
from . import pickling
from .parameters import MAX_ITER, thread_count
from .penalties import read_penalty
from .progress import OnStep
from .reporting import warn_of_trouble

# A fit without its offset is another model, so routing passes one on without being asked.
OFFSET_REQUEST = {"offset": True}


class LinearModel(Exportable, AutoRequestMixin, BaseEstimator):  # type: ignore[misc]
    """A model whose scores are `X @ coef_.T + intercept_ + offset`."""

    __metadata_request__fit: ClassVar = OFFSET_REQUEST
    __metadata_request__predict: ClassVar = OFFSET_REQUEST
    __metadata_request__score: ClassVar = OFFSET_REQUEST

    fit_intercept: bool
    tol: float | None
    max_iter: int | None
    n_jobs: int | None
    verbose: int
    lower_bounds: Any
    upper_bounds: Any
    categorical_features: Any
    handle_unknown: str
    # For the estimators that lack these parameters.
    l1_ratio: Any = 0.0
    penalty_factor: Any = None
    standardize: bool = False
    positive: bool = False
    warm_start: bool = False
    soft_labels: bool = False

    _is_classifier: ClassVar[bool]
    _penalty_name: ClassVar[str]  # the parameter that sets the strength, if there is one

    classes_: Array
    coef_: Array
    intercept_: Any
    n_features_in_: int
    feature_names_in_: Array
    n_iter_: Array
    gap_: float
    converged_: bool
    requires_offset_: bool
    _is_present: Array | None = None  # as in `Training`, or in its `Tags`
    _indicator: IndicatorFormat | None = None  # if y was multi-label
    _column_labels: AxisLabels | None = None  # those of a frame that gave no `feature_names_in_`
    _target_labels: AxisLabels | None = None
    _terms: Terms | None = None  # if the fit had factors
    _reads_digits = False  # as version 0.3.0 did, for the models that it pickled
    _was_float32 = False  # X at the fit, whose precision then serves for predictions too

    @property
    def categories_(self) -> dict[Any, Array]:
        """The levels of each factor, by its column's label, or by its position in an array."""
        return self._all_terms().categories

    @property
    def coef_names_(self) -> Array:
        """What each coefficient stands for, such as "distance" or "carrier[AA]"."""
        return self._all_terms().name_array

    def _all_terms(self) -> Terms:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        if self._terms:
            return self._terms
        names = getattr(self, "feature_names_in_", None)
        columns = self._column_labels if names is None else names.tolist()
        return Terms(columns, np.shape(self.coef_)[-1], {})

    def _coef_rows(self) -> Array:
        """`coef_` with a row for each output, also after `sparsify` or if it was set by hand."""
        coef: Any = self.coef_
        if type(coef) is not np.ndarray:
            coef = coef.toarray() if hasattr(coef, "toarray") else np.asarray(coef)
        return coef if coef.ndim == 2 else coef[None]  # type: ignore[no-any-return]

    def _intercepts(self, n_outputs: int, kind: str) -> Any:
        """For that kind of prediction. All but the scores rule out the absent classes."""
        intercept = self.intercept_
        if isinstance(intercept, float | int):
            intercept = np.array([intercept] * n_outputs, np.float64)
        if self._is_present is None or kind == "scores":
            return intercept
        return excluding_absent(intercept, self._is_present)

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes, unchecked, as scikit-learn requires."""
        self.__dict__.update(arguments)
        del self.self

    def _iteration_limit(self) -> int:
        return MAX_ITER if self.max_iter is None else int(self.max_iter)

    def _l1_share(self) -> float:
        """The `l1_ratio` in force."""
        return float(self.l1_ratio)

    def _ready_for_path(self, has_values: bool) -> None:
        """Make way for a path's values of `_penalty_name`, given by the user if `has_values`."""

    def _strength(self, penalty: Any, rows: Rows) -> Any:
        """The solver's strength for values of the parameter `_penalty_name`."""
        raise NotImplementedError

    def _penalty(self, strength: Any, rows: Rows) -> Any:
        """The inverse of `_strength`."""
        return strength / self._strength(1.0, rows)

    def _settings(
        self, strength: float, training: Training, on_step: OnStep | None = None
    ) -> Settings:
        rows = training.rows
        return Settings(
            narrow_bounds(read_penalty(self, strength, training), training.is_present),
            fit_intercept=bool(self.fit_intercept),
            tol=None if self.tol is None else float(self.tol),
            max_iter=self._iteration_limit(),
            on_step=on_step,
            n_trials=rows.given_weight if self.soft_labels else 0.0,
        )

    def _count_steps(self, fit: Fit) -> int:
        """A direct solve is one step."""
        return max(fit.n_iter, min(1, self._iteration_limit()))

    def _attributes(self, fit: Fit, training: Training) -> dict[str, Any]:
        """`coef_`, `intercept_` and whatever else depends on the kind of model."""
        raise NotImplementedError

    def _keep(self, fit: Fit, training: Training, **fitted: Any) -> None:
        """Warn of any trouble, and only then store the fit, so that a warning turned into an
        error leaves an earlier fit whole."""
        warn_of_trouble(type(self).__name__, fit, self._iteration_limit(), training)
        self._store(fit, training, **fitted)

    def _store(self, fit: Fit, training: Training, **extras: Any) -> None:
        """Replace the fitted attributes in a step that Ctrl-C cannot split; None removes one."""
        names, terms = training.names, training.terms
        fitted = self._attributes(fit, training)
        fitted.update(
            extras,
            n_features_in_=terms.n_columns if terms else fit.coef.shape[1],
            feature_names_in_=None if names is None else np.array(names, dtype=object),
            _column_labels=training.columns if names is None else None,
            _target_labels=training.targets,
            _terms=terms,
            _reads_digits=None,
            _was_float32=training.rows.is_float32 or None,
            gap_=float(fit.gap),
            converged_=bool(fit.converged),
            requires_offset_=training.rows.has_offset,
        )
        state = self.__dict__ | fitted
        for name, value in fitted.items():
            if value is None:
                del state[name]
        self.__dict__ = state

    def _check_features(self, X: Any, n_features: int, names: list[str] | None) -> None:
        """scikit-learn words the error or warning, unless the fit had these columns."""
        known = getattr(self, "feature_names_in_", None)
        n_fitted = self._terms.n_columns if self._terms else self.coef_.shape[-1]
        if names != (None if known is None else known.tolist()) or n_features != n_fitted:
            validate_data(self, X, reset=False, skip_check_array=True)

    def _read_X(self, X: Any) -> Any:
        """The operand, with a column for each coefficient."""
        if type(X) is Design:
            return X.operand
        if self._terms:
            cells = Cells(X, self)
            self._check_features(cells.X, cells.shape[1], cells.names)
            return match_terms(cells, self._terms, self.handle_unknown == "ignore")
        matrix, names, _ = read_numeric(X, self, self._reads_digits)
        self._check_features(X, matrix.shape[1], names)
        return matrix

    def _predict(self, X: Any, offset: Any, kind: Any) -> Array:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        if self._column_labels is not None:
            check_column_order(X, self._column_labels, "X", FITTED_COLUMNS)
        if offset is not None:
            check_row_order(X=X, offset=offset)
        n_threads = thread_count(self.n_jobs)
        if is_dask(X):
            from ..data.dask.prediction import predict_lazily

            return predict_lazily(self._predictor(X, offset, kind), X, offset, n_threads)  # type: ignore[no-any-return]
        matrix = self._read_X(X)
        coef = self._coef_rows()
        intercept = self._intercepts(len(coef), kind)
        if offset is not None or getattr(self, "requires_offset_", False):
            offset = self._read_offset(offset, matrix.shape[0], len(coef))
        of_X: Any = partial(predict_tags, self._indicator) if self._indicator else predict
        try:
            result: Array = of_X(
                matrix, coef, intercept, kind, offset, n_threads, self._was_float32
            )
        except ColumnError as error:
            if self._terms:
                self._terms.name_column(error)
            error.name_column(X=X)
            raise
        return self.classes_[result] if kind == "class" and not self._indicator else result

    def _predictor(self, X: Any, offset: Any, kind: str) -> Any:
        """For the partitions of X. A row of zeros meets all the checks, here and now."""
        from ..data.dask.arguments import Matching, row_of_zeros
        from ..data.dask.prediction import Predictor

        coef = np.array(self._coef_rows(), np.float64)
        matching = Matching(self._all_terms(), self.handle_unknown == "ignore", self._reads_digits)
        row, zeros = row_of_zeros(X, matching.terms.n_columns), np.zeros((1, len(coef)))
        if self._terms:  # 0 need not be a level
            self._check_features(row, row.shape[1], read_features(row)[1])
            row = Design(np.zeros((1, coef.shape[1])), None, None)
        no_rows = self._predict(row, None if offset is None else zeros, kind)[:0]
        intercept = np.full(len(coef), self._intercepts(len(coef), kind), np.float64)
        classes = self.classes_.copy() if kind == "class" else None
        indicator = None
        if self._indicator:  # Dask gets dense blocks
            indicator, no_rows = (self._indicator[0], None), np.empty(no_rows.shape, no_rows.dtype)
        outputs = self._output_labels()
        return Predictor(
            coef, intercept, kind, classes, outputs, no_rows, matching, indicator, self.soft_labels
        )

    def _metric(self, y: Any, predicted: Array, sample_weight: Any) -> float:
        raise NotImplementedError

    @isolated
    def _score(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
        check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
        if any_dask(X, y, sample_weight, offset):
            from ..data.dask.arguments import collected
            from ..data.dask.prediction import score_partitions

            check_is_fitted(self, "coef_")
            if not is_dask(X):
                given = collected(X, y=y, sample_weight=sample_weight, offset=offset)
                return self._score(X, *given)
            require_y(y, self)
            predictor = self._predictor(X, offset, "class" if self._is_classifier else "scores")
            return score_partitions(
                predictor, X, y, sample_weight, offset, thread_count(self.n_jobs)
            )
        predicted = self.predict(X, offset=offset)
        y = match_columns(y, self._target_labels, "y", OUTPUTS)
        return self._metric(y, predicted, spread_scalar(sample_weight, predicted.shape[0]))

    def _read_offset(self, offset: Any, n_samples: int, n_outputs: int) -> Array | None:
        title = type(self).__name__
        if offset is None:
            raise ValueError(
                f"This {title} was fitted with an offset, so it needs one to predict or score; "
                "pass offset=, with zeros to leave it out"
            )
        if not getattr(self, "requires_offset_", False):
            raise ValueError(f"This {title} was fitted without an offset, so it cannot take one")
        return read_offset(offset, n_samples, n_outputs, self._output_labels())

    def _output_labels(self) -> AxisLabels | None:
        return output_labels(getattr(self, "classes_", None), self._target_labels)

    def __getstate__(self) -> dict[str, Any]:
        return pickling.packed_state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickling.restore(self, state)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(pickling.state_of(self))
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
