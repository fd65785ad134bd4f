"""Sparse X that SciPy would sort or sum in place, or widen: it is read as it is."""

import inspect
import tracemalloc

import numpy as np
import pytest
from model_problems import problem
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer

import fastreg
from fastreg import ElasticNetCV, Lasso, LinearRegression, LogisticRegression, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings(
    "ignore::fastreg.SeparationWarning", "ignore:.*edge of the grid"
)

MODELS = [
    LogisticRegression(C=np.inf),
    LogisticRegression(C=np.inf, firth=True),
    LogisticRegression(l1_ratio=1, standardize=True),
    LogisticRegressionCV(Cs=[0.01, 1], cv=2, scoring="roc_auc"),
    LinearRegression(),
    Lasso(0.01, positive=True),
    ElasticNetCV(alphas=3, cv=2),
]


def word_counts():
    """The last word occurs in one class only."""
    rng, y = np.random.default_rng(0), problem()[1]
    texts = [
        " ".join([f"w{j}" for j in rng.integers(8, size=rng.integers(3, 9))])
        + " zebra" * (label and row % 9 == 0)
        for row, label in enumerate(y)
    ]
    return CountVectorizer().fit_transform(texts), y


def with_duplicates(X):
    return type(X)((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape)


FORMS = {
    "unsorted": lambda X: X,
    "duplicates": with_duplicates,
    "csc duplicates": lambda X: with_duplicates(X.tocsc()),
    "coo duplicates": lambda X: with_duplicates(X).tocoo(),
}


def bytes_of(X):
    arrays = (X.data, *X.coords) if X.format == "coo" else (X.data, X.indices, X.indptr)
    return [array.tobytes() for array in arrays]


@pytest.mark.parametrize("is_writable", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_keeps_its_bytes_and_gives_the_dense_fit(model, form, is_writable):
    def call(function, *args):
        """The suite's guard makes every input read-only."""
        return (inspect.unwrap(function) if is_writable else function)(*args)

    counts, y = word_counts()
    X, dense, model, Model = FORMS[form](counts), counts.toarray(), clone(model), type(model)
    assert not X.has_canonical_format
    before = bytes_of(X)
    call(Model.fit, model, X, y)
    call(Model.score, model, X, y)
    if Model is LinearRegression or getattr(model, "C", None) == np.inf:
        call(fastreg.summary, model, X, y).conf_int()
    assert bytes_of(X) == before
    expected = clone(model).fit(dense, y)
    np.testing.assert_allclose(model.coef_[..., :-1], expected.coef_[..., :-1], 1e-6, 1e-7)


@pytest.mark.parametrize("dtype", [np.int64, bool])
@pytest.mark.parametrize("model", [LogisticRegression(), LinearRegression(), Lasso(0.01)], ids=repr)
def test_integers_and_booleans_are_not_copied(model, dtype):
    rng = np.random.default_rng(0)
    X, y = sparse.csr_array(rng.random((20_000, 100)) < 0.4, dtype=dtype), np.arange(20_000) % 2
    tracemalloc.start()
    try:
        clone(model).fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * X.nnz  # a copy as float32 would take 4 bytes each
