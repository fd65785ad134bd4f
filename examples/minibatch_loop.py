"""A training loop of your own on the kernels: Adam, with each step's gradient accumulated over
several small batches, as when a loader hands them over one at a time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastreg

Array = NDArray[Any]
Batch = tuple[Array, Array]
N_CLASSES, N_EPOCHS, BATCH_ROWS, BATCHES_PER_STEP = 10, 40, 32, 4
LEARNING_RATE, BETA1, BETA2 = 0.05, 0.9, 0.999


def epoch(X: Array, y: Array, rng: np.random.Generator) -> Iterator[list[Batch]]:
    """The batches of each step. The last ones may be short."""
    order = rng.permutation(len(X))
    batches = np.split(order, range(BATCH_ROWS, len(X), BATCH_ROWS))
    for first in range(0, len(batches), BATCHES_PER_STEP):
        yield [(X[rows], y[rows]) for rows in batches[first : first + BATCHES_PER_STEP]]


def train(X: Array, y: Array) -> tuple[Array, Array]:
    # W and b are views of one array, as are their gradients: `accumulate` takes any strides.
    parameters, gradient, mean, square = np.zeros((4, N_CLASSES, X.shape[1] + 1), np.float32)
    W, b = parameters[:, :-1], parameters[:, -1]
    into = gradient[:, :-1], gradient[:, -1]
    rng, step = np.random.default_rng(0), 0
    for number in range(1, N_EPOCHS + 1):
        loss = 0.0
        for batches in epoch(X, y, rng):
            gradient[:] = 0
            for batch in batches:
                loss += fastreg.softmax_loss_grad(
                    *batch, W, b, reduction="sum", accumulate=into
                ).loss
            gradient /= sum(len(labels) for _, labels in batches)  # so every row counts alike

            step += 1
            mean += (1 - BETA1) * (gradient - mean)
            square += (1 - BETA2) * (gradient**2 - square)
            size = np.sqrt(square / (1 - BETA2**step)) + 1e-8
            parameters -= LEARNING_RATE * mean / (1 - BETA1**step) / size
        if number % 10 == 0:
            print(f"epoch {number}: mean loss {loss / len(X):.4f}")
    return W, b


def main() -> None:
    pixels, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        pixels.astype(np.float32) / 16, digits, stratify=digits, random_state=0
    )
    predicted = fastreg.softmax_proba(X_test, *train(X, y)).argmax(axis=1)
    print(f"held-out accuracy {np.mean(predicted == y_test):.1%}")


if __name__ == "__main__":
    main()
