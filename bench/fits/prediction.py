"""Time prediction against scikit-learn, with the same coefficients in both."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.pipeline import make_pipeline

from bench.fits import frames
from bench.fits.cases import Case, make_data
from bench.fits.contenders.with_fastreg import ESTIMATORS
from bench.fits.results import PredictionResult
from bench.timing import peer_seconds, seconds_of

N_TRAINING_SAMPLES = 2000
N_ROUNDS = 2
# scikit-learn predicts in X's dtype, so in float32 a near tie may fall to the other class.
TOLERANCE, AGREEING_SHARE = 1e-3, 0.999


def time_prediction(case: Case, with_peer: bool) -> PredictionResult:
    X, y = make_data(case)
    training = slice(None if case.is_frame else N_TRAINING_SAMPLES)
    with warnings.catch_warnings(action="ignore"):
        ours = ESTIMATORS[case.model]().fit(X[training], y[training])
    theirs = _as_sklearn(ours, float if case.is_frame else X.dtype)
    if case.is_frame:
        theirs = make_pipeline(frames.encoder().fit(X), theirs)
    if case.group.endswith("row"):
        X = X[:1].copy()
    our_call = partial(getattr(ours, case.method), X)
    peer_call = partial(getattr(theirs, case.method), X)
    if np.isclose(our_call(), peer_call(), TOLERANCE, TOLERANCE).mean() < AGREEING_SHARE:
        raise AssertionError(f"fastreg's answer is wrong on {case.name}")
    our_times, peer_times = [], []
    for _ in range(N_ROUNDS):
        our_times.append(seconds_of(our_call))
        if with_peer:
            peer_times.append(peer_seconds(peer_call, linear_model))
    return PredictionResult(case, min(our_times), min(peer_times, default=math.nan))


def _as_sklearn(ours: Any, dtype: Any) -> Any:
    theirs = getattr(linear_model, type(ours).__name__)()
    theirs.coef_ = ours.coef_.astype(dtype)
    theirs.intercept_ = np.asarray(ours.intercept_, dtype=dtype)
    theirs.n_features_in_ = ours.coef_.shape[-1]
    if hasattr(ours, "classes_"):
        theirs.classes_ = ours.classes_
    return theirs
