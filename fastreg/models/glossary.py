"""The text that the estimators' docstrings share, in numpydoc's format."""

# Defaults are left out, as each signature gives its own.
PARAMETERS = """\
X : array-like, sparse matrix, data frame or Dask collection of shape (n_samples, n_features)
    The features. A frame's categorical columns are factors. X is never written to.
y : array-like of shape (n_samples,) or (n_samples, n_targets)
    The targets.
sample_weight : float, array-like of shape (n_samples,) or None
    A weight of 2 is the same as repeating the row, and a weight of 0 as dropping it.
offset : array-like of shape (n_samples,) or (n_samples, n_outputs), or None
    A known term that is added to the scores, such as a log exposure. A model that was fitted with
    an offset needs one to predict or score.
groups : array-like of shape (n_samples,) or None
    A label for each row, which is passed to the splitter. If `cv` is a number, the folds keep
    each group whole.
alpha : float
    The strength of the penalty. The intercept is never penalised.
l1_ratio : float
    The share of the penalty that is L1, from 0 to 1. Above 0, coefficients can be exactly 0.
fit_intercept : bool
    Whether to fit an intercept, which is never penalised.
class_weight : dict, "balanced" or None
    A factor for each class, which multiplies the sample weights. "balanced" gives each class the
    same total weight. For a multi-label y, a list holds a `class_weight` for each column.
tol : float or None
    The fit stops once `objective / optimum - 1` is proved to be below this. None is 1e-8, or 1e-6
    for float32 X, and tighter on small and on very tall problems.
max_iter : int
    The most steps to take in one fit. With 0, the result is the starting point.
warm_start : bool
    Whether to start from the last fit, if it had the same features and the same classes or
    targets, or from a `coef_` or `intercept_` that was set by hand.
n_jobs : int or None
    The number of threads, to fit and to predict. None or -1 is every core allowed, and -2 is all
    but one.
verbose : int
    If it is not 0, a progress bar is shown.
positive : bool
    Whether to keep the coefficients at 0 or above.
standardize : bool
    Whether to penalise each coefficient times its column's standard deviation. `coef_` stays in
    the units of X. The levels of factors are left unscaled.
penalty_factor : float, array-like of shape (n_features,), dict or None
    Multiplies each feature's penalty; 0 leaves it unpenalised. A dict or a pandas Series is keyed
    by column name, or for one level of a factor by its name or by (column, level).
lower_bounds : float, array-like, dict or None
    Lower limits on `coef_`, in the units of X: one for all, one for each feature, or one for each
    coefficient. They may be infinite. A dict or a pandas Series is keyed by column name.
upper_bounds : float, array-like, dict or None
    Upper limits on `coef_`, given like `lower_bounds`.
categorical_features : "from_dtype", array-like or None
    A frame's categorical columns are factors, which have a coefficient for each level. So are any
    columns given here by name, by position or as a boolean mask. None allows no factors.
handle_unknown : {"error", "ignore"}
    Whether a level that the fit did not have raises an error at prediction, or adds nothing.
soft_labels : bool
    If True, y holds the second class's share of each row, in [0, 1], or a row of probabilities
    with a column for each class. For grouped counts, pass their trials as `sample_weight`.
alphas : int or array-like
    The values of `alpha` to try, or how many to derive from the data.
eps : float or None
    The weakest derived penalty divided by the strongest. None suits it to the shape and the units
    of X. 1e-3 gives the grid of scikit-learn's lasso.
cv : int, splitter, iterable of (train, test) or None
    The number of folds, 5 if None, or the splits themselves. A classifier's folds are stratified.
scoring : str, callable or None
    A scikit-learn scorer, which `score` then uses too. None chooses by log-loss or squared error,
    and leaves `score` the accuracy or R².
rule : {"best", "1se"}
    "best" takes the penalty with the best mean score. "1se" takes the strongest one within a
    standard error of that score.
"""

# They steer scikit-learn's solvers.
WITHOUT_EFFECT = {
    "check_input": "bool",
    "copy_X": "bool",
    "dual": "bool",
    "gcv_mode": '{"auto", "svd", "eigen"} or None',
    "intercept_scaling": "float",
    "precompute": 'bool, "auto" or array-like',
    "random_state": "int, RandomState or None",
    "selection": '{"cyclic", "random"}',
    "solver": "str",
    "use_legacy_attributes": "False",
}
NO_EFFECT = "    Accepted for code written for scikit-learn. It has no effect.\n"

PASSAGES = {
    "classifier_attributes": """\
classes_ : ndarray of shape (n_classes,)
    Every label of y, sorted. A class whose rows all have weight 0 has probability 0. For a
    multi-label y or soft labels, they are the positions of y's columns.
coef_ : ndarray of shape (1, n_coefs) for two classes, else (n_classes, n_coefs)
    The coefficients, in float64. n_coefs counts the numeric columns and the factors' levels.
intercept_ : ndarray of shape (1,) or (n_classes,)
    The intercepts.""",
    "regressor_attributes": """\
coef_ : ndarray of shape (n_coefs,), or (n_targets, n_coefs) for several targets
    The coefficients, in float64. n_coefs counts the numeric columns and the factors' levels.
intercept_ : float or ndarray of shape (n_targets,)
    The intercept, which is 0.0 without `fit_intercept`.
n_iter_ : int or ndarray of shape (n_targets,)
    The number of steps taken. A direct solve counts its refinements.""",
    "sparse_coef": """\
sparse_coef_ : CSR array of shape (n_targets, n_coefs)
    `coef_` as a sparse array.""",
    "search_attributes": """\
alpha_ : float
    The chosen strength of the penalty.
l1_ratio_ : float
    The chosen `l1_ratio`.
l1_ratios_ : ndarray of shape (n_l1_ratios,)
    The values of `l1_ratio` that were tried.
scores_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas)
    The held-out scores; higher is better. A fold that has no score holds NaN, and does not count.
standard_errors_ : ndarray of shape (n_l1_ratios, n_alphas)
    The standard errors of the mean scores.
n_nonzero_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas)
    The number of features and levels that each fit uses.
at_grid_edge_ : bool
    Whether the chosen penalty is the strongest or the weakest that was tried.""",
    "squared_error_search_attributes": """\
alphas_ : ndarray of shape (n_alphas,), or (n_l1_ratios, n_alphas) for several derived grids
    The values of `alpha` that were tried, in descending order.
mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds), less any axis of length 1
    The held-out mean squared errors.""",
    "shared_attributes": """\
coef_names_ : ndarray of shape (n_coefs,)
    What each coefficient stands for, such as "distance" or "carrier[AA]".
categories_ : dict
    The levels of each factor, by its column. None is the level of missing values.
gap_ : float
    A bound on `objective / optimum - 1`, or an estimate of it if the fit has not converged.
converged_ : bool
    Whether the fit was proved to be within `tol` of the optimum.
requires_offset_ : bool
    Whether the fit had an offset, so that predictions need one.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of the columns of X. It is set only if they are all strings.""",
    "returns_self": """\
Returns
-------
self : estimator
    The fitted model. A fit that fails leaves an earlier fit as it was.""",
    "diabetes": """\
>>> from sklearn.datasets import load_diabetes
>>> import fastreg
>>> X, y = load_diabetes(return_X_y=True)""",
    "breast_cancer": """\
>>> from sklearn.datasets import load_breast_cancer
>>> import fastreg
>>> X, y = load_breast_cancer(return_X_y=True)""",
}
