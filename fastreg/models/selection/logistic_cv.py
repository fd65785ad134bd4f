"""Logistic and softmax regression whose penalty is chosen by cross-validation."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from fastreg._sklearn import Options, StrOptions
from fastreg.data.training import Training
from fastreg.fitting.absent_classes import widen_model
from fastreg.fitting.choice import Choice, choose
from fastreg.fitting.fold_paths import on_all_columns, stacked
from fastreg.fitting.folds import Fold
from fastreg.fitting.trace import Trace
from fastreg.inputs.isolation import isolated
from fastreg.inputs.messages import naming_columns
from fastreg.inputs.numeric import Array
from fastreg.inputs.weights import ClassWeight
from fastreg.problem.settings import Fit, Model

from ..classifier import LinearClassifier
from ..docstrings import documented
from ..logistic import LogisticRegression
from ..logistic_penalty import UNSET, l1_ratio_of, warn_of_ignored
from ..parameters import MAX_ITER
from .cross_validation import GRID_CONSTRAINT, RATIOS_CONSTRAINT, SEARCH_CONSTRAINTS, CrossValidated
from .grid import penalty_grids, read_penalties
from .search import Search, search
from .splits import split_rows

N_PENALTIES = 30


@documented
class LogisticRegressionCV(CrossValidated, LinearClassifier):
    """`LogisticRegression` with the `C` and `l1_ratio` that score best on held-out rows.

    Parameters
    ----------
    Cs : int or array-like
        The values of `C` to try, or how many to derive from the data.
    alphas : int, array-like or None
        The same for `alpha`, which is `1 / C`. Set only one of the two.
    l1_ratios : float, array-like or None
        The values of `l1_ratio` to try; None is 0.
    penalty : {"l1", "l2", "elasticnet"}
        The older spelling, from scikit-learn 1.9. "l1" and "l2" overrule `l1_ratios`.
    refit : bool
        Whether to fit the choice on all rows. If False, the folds' best fits are averaged.
    $shared_parameters

    Attributes
    ----------
    $classifier_attributes
    C_ : float
        The chosen `C`.
    Cs_, alphas_ : ndarrays of shape (n_alphas,)
        The penalties that were tried, as values of `C` and of `alpha`.
    $search_attributes
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas, len(coef_), n_coefs + 1)
        The folds' fits. The last column is the intercept, and is there only with `fit_intercept`.
    n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas)
        The number of steps that each of those fits took.
    $shared_attributes

    Examples
    --------
    $breast_cancer
    >>> search = fastreg.LogisticRegressionCV(standardize=True).fit(X, y)
    >>> round(search.C_, 1)
    0.6
    """

    __module__ = "fastreg"  # pickles name the public path

    _plain_class = LogisticRegression
    _own_scoring = "neg_log_loss"
    _parameter_constraints: ClassVar = {
        **LinearClassifier._parameter_constraints,
        **SEARCH_CONSTRAINTS,
        "Cs": GRID_CONSTRAINT,
        "alphas": [*GRID_CONSTRAINT, None],
        "penalty": [StrOptions({UNSET, "l1", "l2", "elasticnet"})],
        "l1_ratios": [*RATIOS_CONSTRAINT, None],
        "refit": ["boolean"],
        "use_legacy_attributes": [Options(bool, {False})],
    }

    def __init__(
        self,
        *,
        Cs: Any = N_PENALTIES,
        alphas: Any = None,
        l1_ratios: Any = (0.0,),
        penalty: str = UNSET,
        eps: float | None = None,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        refit: bool = True,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        tol: float | None = None,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        verbose: int = 0,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        solver: str = "auto",
        random_state: Any = None,
        dual: bool = False,
        intercept_scaling: float = 1.0,
        use_legacy_attributes: bool = False,
        categorical_features: Any = "from_dtype",
        handle_unknown: str = "error",
        soft_labels: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    @documented
    @isolated
    @naming_columns
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Score each penalty on held-out rows, and fit the model with the one chosen.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            A label for each row. With `soft_labels`, it holds shares or rows of probabilities.
        $shared_parameters

        $returns_self
        """
        return self._fit(X, y, sample_weight, offset, groups)

    def __getattr__(self, name: str) -> Any:
        """If most columns are unused, as after hashing, `coefs_paths_` is made when first read.
        A property would be read by `dir`, and so by a notebook that shows the model."""
        if name == "coefs_paths_" and "_narrow_paths_" in vars(self):
            self.coefs_paths_ = on_all_columns(*self._narrow_paths_)
        return object.__getattribute__(self, name)

    @property
    def _grid_name(self) -> str:  # type: ignore[override]
        return "Cs" if self.alphas is None else "alphas"

    def _grids(self, models: list[Any], training: Training) -> tuple[Array, Array]:
        """The values of C and of alpha. Those that the user gave are kept to the last bit."""
        name, given = self._grid_name, getattr(self, self._grid_name)
        if name == "alphas" and not np.array_equal(self.Cs, N_PENALTIES):
            raise ValueError("You must set either 'alphas' or 'Cs', their inverses, but not both")
        if name == "alphas" and not isinstance(given, Integral):
            alphas = read_penalties(given, name, is_inverse=False)
            return _inverse(alphas), alphas
        grids = penalty_grids(models, training, given, self.eps, name)
        Cs = grids[0]
        if isinstance(given, Integral) and len(models) > 1:  # one grid has to serve them all
            Cs = np.geomspace(grids.min(), grids.max(), int(given))
        return Cs, _inverse(Cs)

    def _search_and_keep(self, training: Training, X: Any, y: Any, groups: Any) -> None:
        models = self._plain_models(l1_ratio_of(self.penalty, self.l1_ratios), "l1_ratios")
        warn_of_ignored(self, "l1_ratios")
        ratios = np.array([model.l1_ratio for model in models])
        splits = split_rows(self.cv, training, X, y, groups)
        Cs, alphas = self._grids(models, training)
        grids = np.tile(Cs, (len(models), 1))
        n_features = training.rows.n_features
        pieces: list[tuple[Array, Model]] = []

        def on_trace(i: int, j: int, fold: Fold, trace: Trace) -> None:
            fits = widen_model((trace.coefs, trace.intercepts), fold.training.is_present)
            pieces.append((trace.columns, fits))

        found = search(self, models, grids, training, splits, X, on_trace)
        columns, paths = stacked(pieces, n_features)
        paths = paths.reshape(-1, len(models), *paths.shape[1:])
        choice = self._choose(found, 1 / grids)
        points = self._points_to_average(found, choice, 1 / grids)
        start: Model | None = None
        if len(points):
            mean = on_all_columns(paths[*points.T].mean(axis=0), columns, n_features)
            start = mean[:, :-1].copy(), mean[:, -1].copy()
        C, alpha, ratio = Cs[choice.point], alphas[choice.point], ratios[choice.ratio]
        if self.refit:
            fit = self._refit(models[choice.ratio], alpha, training, start)
        elif start is None:
            raise ValueError("No fold was trained on every class, so refit=False has no model")
        else:
            C, alpha = Cs[points[:, 2]].mean(), alphas[points[:, 2]].mean()
            C, alpha = (C, _inverse(C)) if self.alphas is None else (_inverse(alpha), alpha)
            ratio = ratios[points[:, 1]].mean()
            fit = Fit(*start, 0, found.worst.gap, found.worst.converged)
        if training.is_present is not None:
            coefs, intercepts = widen_model((paths[..., :-1], paths[..., -1]), training.is_present)
            paths = np.concatenate([coefs, intercepts[..., None]], axis=-1)
        paths = paths[..., : len(columns) + bool(self.fit_intercept)]
        is_narrow = 2 * len(columns) < n_features
        self._keep_choice(
            fit,
            training,
            found,
            choice,
            C_=float(C),
            alpha_=float(alpha),
            l1_ratio_=float(ratio),
            Cs_=Cs,
            alphas_=alphas,
            l1_ratios_=ratios,
            coefs_paths_=None if is_narrow else on_all_columns(paths, columns, n_features),
            _narrow_paths_=(paths, columns, n_features) if is_narrow else None,
            n_iter_=found.n_iter,
        )

    def _points_to_average(self, found: Search, choice: Choice, strengths: Array) -> Array:
        """Rows of (fold, l1_ratio, C). Without a refit each fold has its own best, as in
        scikit-learn, unless the rule needs all folds."""
        points = []
        for i in np.flatnonzero(found.is_whole).tolist():
            scores = found.ranking[i]
            has_own = not self.refit and self.rule == "best" and np.isfinite(scores).any()
            points.append((i, *(choose(scores, None, strengths) if has_own else choice)[:2]))
        return np.array(points)


def _inverse(values: Any) -> Any:
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / values
