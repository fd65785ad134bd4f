"""Tag documents from their float32 embeddings: one multi-label fit, with C chosen on a validation
set. All the tags share each pass over X.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.metrics import average_precision_score

import fastreg

N_TRAIN, N_HELD_OUT, N_FEATURES, N_TAGS = 6_000, 1_000, 128, 40


def make_documents(n: int) -> tuple[NDArray[np.float32], sparse.csr_array]:
    """Stand-ins for embeddings, each a noisy sum of its tags' directions. Most tags are rare."""
    rng = np.random.default_rng(0)
    tags = rng.random((n, N_TAGS)) < np.geomspace(0.3, 0.02, N_TAGS)
    embeddings = tags @ rng.normal(0, 0.35, (N_TAGS, N_FEATURES)) + rng.normal(size=(n, N_FEATURES))
    return embeddings.astype(np.float32), sparse.csr_array(tags)


def main() -> None:
    X, Y = make_documents(N_TRAIN + 2 * N_HELD_OUT)
    train, valid, test = np.split(np.arange(len(X)), [N_TRAIN, N_TRAIN + N_HELD_OUT])

    def precision(model: fastreg.LogisticRegression, rows: NDArray[np.intp]) -> float:
        return float(average_precision_score(Y[rows].toarray(), model.predict_proba(X[rows])))

    models = [fastreg.LogisticRegression(C=C).fit(X[train], Y[train]) for C in (0.001, 0.01, 0.1)]
    model = max(models, key=lambda each: precision(each, valid))
    print(f"C = {model.C}; all {len(model.coef_)} tags within {model.gap_:.0e} of their optima")
    print(f"held-out mean average precision {precision(model, test):.3f}")

    for row, proba in zip(test[:3], model.predict_proba(X[test[:3]]), strict=True):
        print(f"tags {Y[[row]].indices}, predicted {np.flatnonzero(proba > 0.5)}")


if __name__ == "__main__":
    main()
