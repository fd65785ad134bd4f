"""The fitted scikit-learn estimator that predicts as a model does."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelBinarizer

from ..inputs.numeric import Array
from .encoders import fitted_encoder
from .fitted import check_exportable, is_multi_label

# These define the problem in both libraries. The rest steer a solver, or are only fastreg's.
SHARED_PARAMETERS = "alpha", "l1_ratio", "fit_intercept", "class_weight", "positive"


def equivalent_estimator(model: Any) -> Any:
    check_exportable(model)
    coef = np.array(model._coef_rows(), np.float64).reshape(np.shape(model.coef_))
    names = getattr(model, "feature_names_in_", None)
    if not model._terms:
        return _fitted(model, coef, names)
    encoder, sources = fitted_encoder(model._terms, names, model.handle_unknown)
    return Pipeline([("encoder", encoder), ("model", _fitted(model, coef[..., sources], None))])


def _fitted(model: Any, coef: Array, names: Array | None) -> Any:
    estimator = _unfitted(model)
    intercept = np.array(model.intercept_, np.float64)[()]  # skl2onnx cannot take Python's float
    if is_multi_label(model):
        return _one_vs_rest(estimator, model, coef, intercept, names)
    kept = {name: copy.copy(getattr(model, name, None)) for name in ("classes_", "n_iter_")}
    return _set_fit(estimator, coef.shape[-1], names, coef_=coef, intercept_=intercept, **kept)


def _unfitted(model: Any) -> Any:
    """A search gives the model that it chose."""
    names = (each.__name__ for each in type(model).__mro__ if each.__module__ == "fastreg")
    estimator = getattr(linear_model, next(names).removesuffix("CV"))()
    taken = estimator.get_params()
    given = {
        name: getattr(model, f"{name}_", getattr(model, name, None))
        for name in SHARED_PARAMETERS
        if name in taken
    }
    if model._is_classifier:
        given |= _logistic_penalty(model, takes_alpha="alpha" in taken)
    return estimator.set_params(**copy.deepcopy(given))


def _logistic_penalty(model: Any, takes_alpha: bool) -> dict[str, Any]:
    """scikit-learn 1.10 has `alpha` in place of `C`, and its default solver has no L1."""
    if hasattr(model, "C_"):
        alpha, l1_ratio = 1 / model.C_, model.l1_ratio_
    else:
        alpha, l1_ratio = model._given_strength(), model._l1_share()
    strength = {"alpha": alpha} if takes_alpha else {"C": 1 / alpha if alpha else np.inf}
    return strength | {"l1_ratio": l1_ratio} | ({"solver": "saga"} if l1_ratio else {})


def _one_vs_rest(
    binary: Any, model: Any, coef: Array, intercept: Array, names: Array | None
) -> Any:
    n_tags, n_features = coef.shape
    weights = binary.class_weight
    estimators = [
        _set_fit(
            clone(binary).set_params(class_weight=weights[k] if type(weights) is list else weights),
            n_features,
            names,
            coef_=coef[k : k + 1],
            intercept_=intercept[k : k + 1],
            classes_=np.arange(2),
            n_iter_=model.n_iter_[k : k + 1].copy(),
        )
        for k in range(n_tags)
    ]
    if type(weights) is list:
        binary.set_params(class_weight=None)
    # The binarizer decides whether predictions are sparse, by the kind of y that it saw.
    y, is_sparse = np.eye(1, n_tags, dtype=int), model._indicator[1] is not None
    binarizer = LabelBinarizer(sparse_output=True).fit(sparse.csr_array(y) if is_sparse else y)
    fit = {"estimators_": estimators, "label_binarizer_": binarizer, "classes_": binarizer.classes_}
    return _set_fit(OneVsRestClassifier(binary), n_features, names, **fit)


def _set_fit(estimator: Any, n_features: int, names: Array | None, **fitted: Any) -> Any:
    fitted |= {"n_features_in_": n_features, "feature_names_in_": copy.copy(names)}
    vars(estimator).update({name: value for name, value in fitted.items() if value is not None})
    return estimator
