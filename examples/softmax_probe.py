"""A linear probe: softmax regression on float32 embeddings, with C chosen on a validation set."""

import time

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss

import fastreg

N_TRAIN, N_HELD_OUT, N_FEATURES, N_CLASSES = 10_000, 2_000, 256, 20


def make_embeddings(n: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Stand-ins for a network's activations: correlated, not negative, and not centred."""
    rng = np.random.default_rng(0)
    labels = rng.integers(N_CLASSES, size=n)
    latent = rng.normal(0, 0.4, (N_CLASSES, 64))[labels] + rng.normal(size=(n, 64))
    return np.maximum(latent @ rng.normal(0, 0.125, (64, N_FEATURES)), 0, dtype=np.float32), labels


def main() -> None:
    embeddings, labels = make_embeddings(N_TRAIN + 2 * N_HELD_OUT)
    cuts = [N_TRAIN, N_TRAIN + N_HELD_OUT]
    X, X_valid, X_test = np.split(embeddings, cuts)
    y, y_valid, y_test = np.split(labels, cuts)

    # X is read in place, in float32, and each fit starts from the last.
    start = time.perf_counter()
    path = fastreg.regularization_path(
        fastreg.LogisticRegression(), X, y, penalties=np.logspace(-4, 1, 11)
    )
    print(f"{len(path)} fits of {X.shape} {X.dtype} in {time.perf_counter() - start:.2f} s")

    probes = [path.model_at(index) for index in range(len(path))]
    probe = min(probes, key=lambda each: log_loss(y_valid, each.predict_proba(X_valid)))
    print(f"C = {probe.C:.3g}, within {probe.gap_:.0e} of its optimum")
    print(f"held-out accuracy {probe.score(X_test, y_test):.1%}")


if __name__ == "__main__":
    main()
