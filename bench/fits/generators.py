"""Generated problems. Independent normal columns flatter every solver, so these have none.

Each generator returns (X, y): class codes, or real targets when `n_classes` is 0.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Problem = tuple[Any, NDArray[Any]]

SIGNAL = 2.0  # The standard deviation of the true scores; the noise's is between 1 and 2.
N_FACTORS = 6
WORDS_PER_DOCUMENT = 60
N_TOPICS = 40
TOPICAL_SHARE = 0.3
COMMON_WORDS = 100  # No topic changes how often these occur.
HASHED_SPREAD = 8  # Columns for each word of the vocabulary.
N_FIELDS = 20
COMMONEST_TAG, TAG_DECAY = 0.3, 1.25  # The 200th tag is on 5 rows in 12,000.


def table(
    n_samples: int, n_features: int, n_classes: int, seed: int = 0, rarest: float = 0.001
) -> Problem:
    """Standardised columns on shared factors: half normal, a quarter skewed, a quarter binary."""
    rng = np.random.default_rng(seed)
    loadings = rng.standard_normal((n_features, N_FACTORS))
    loadings *= 2 / np.linalg.norm(loadings, axis=1, keepdims=True)
    columns = loadings @ rng.standard_normal((N_FACTORS, n_samples))
    columns += rng.standard_normal(columns.shape, dtype=np.float32)
    skewed, binary = _skewed_and_binary(n_features)
    columns[skewed] = np.exp(columns[skewed] / 2)
    shares = np.geomspace(0.3, max(rarest, 5 / n_samples), len(columns[binary]))
    for column, share in zip(columns[binary], shares, strict=True):
        column[:] = column > np.quantile(column[:20_000], 1 - share)
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= np.sqrt(np.einsum("ij,ij->i", columns, columns) / n_samples)[:, None]
    X = np.ascontiguousarray(columns.T)
    return X, _respond(X, n_classes, rng)


def survey(n_samples: int, n_features: int, n_classes: int, seed: int = 0) -> Problem:
    """A table without columns so rare that they separate a class: it needs no penalty."""
    return table(n_samples, n_features, n_classes, seed, rarest=0.1)


def raw_table(n_samples: int, n_features: int, n_classes: int, seed: int = 0) -> Problem:
    """The same table in units from 0.01 to 10,000, with large means and 0/1 indicators."""
    X, y = table(n_samples, n_features, n_classes, seed)
    rng = np.random.default_rng([seed, 1])
    units = 10 ** rng.uniform(-2, 4, n_features)
    origins = -rng.uniform(0, 20, n_features)
    skewed, binary = _skewed_and_binary(n_features)
    lowest = X.min(axis=0)
    origins[skewed], origins[binary] = lowest[skewed], lowest[binary]
    X -= origins
    X *= units
    X[:, binary] = X[:, binary] > 0
    return X, y


def embeddings(n_samples: int, n_features: int, n_classes: int, seed: int = 0) -> Problem:
    """Overlapping clusters of unequal size in a narrow cone, with a power-law spectrum."""
    rng = np.random.default_rng(seed)
    n_clusters = n_classes or N_TOPICS
    sizes = 1 / (np.arange(n_clusters) + n_clusters / 4)
    y = rng.choice(n_clusters, n_samples, p=sizes / sizes.sum())
    y[:n_clusters] = np.arange(n_clusters)
    centres = rng.standard_normal((n_clusters, n_features)) * 3 / np.sqrt(n_features)
    latent = (centres + rng.standard_normal(n_features) / 2)[y]
    latent += rng.standard_normal(latent.shape, dtype=np.float32)
    rotation = np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    spectrum = np.arange(1, n_features + 1) ** -0.5
    X = latent @ (spectrum[:, None] * rotation)
    return X, y if n_classes else _respond(X, 0, rng)


def text(n_samples: int, n_features: int, n_classes: int, seed: int = 0) -> Problem:
    """Tf-idf rows of unit length in CSR, with Zipf's word frequencies and a topic per document."""
    rng = np.random.default_rng(seed)
    lengths = np.ceil(WORDS_PER_DOCUMENT * rng.lognormal(-0.18, 0.6, n_samples)).astype(int)
    starts = np.append(0, np.cumsum(lengths))
    ranks = ((n_features + 1) ** rng.random(starts[-1])).astype(np.int32) - 1
    topics = np.repeat(rng.integers(N_TOPICS, size=n_samples), lengths)
    is_topical = (ranks >= COMMON_WORDS) & (rng.random(len(ranks)) < TOPICAL_SHARE)
    shifts = rng.integers(n_features, size=N_TOPICS)
    words = rng.permutation(n_features)[(ranks + is_topical * shifts[topics]) % n_features]
    X = sparse.csr_matrix((np.ones(len(words)), words, starts), shape=(n_samples, n_features))
    X.sum_duplicates()
    n_documents = np.bincount(X.indices, minlength=n_features)
    X.data *= 1 + np.log((1 + n_samples) / (1 + n_documents))[X.indices]
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    # As in real text, the words that tell most are neither the commonest nor the rarest.
    relevance = np.sqrt(n_documents) / (1 + n_documents / np.quantile(n_documents, 0.99))
    return X, _respond(X, n_classes, rng, relevance)


def hashed_text(n_samples: int, n_features: int, n_classes: int, seed: int = 0) -> Problem:
    """Text whose words are hashed into far more columns than they fill."""
    X, y = text(n_samples, max(n_features // HASHED_SPREAD, 1), n_classes, seed)
    buckets = np.random.default_rng([seed, 1]).integers(n_features, size=X.shape[1])
    X = sparse.csr_matrix((X.data, buckets[X.indices], X.indptr), shape=(n_samples, n_features))
    X.sum_duplicates()
    return X, y


def clicks(n_samples: int, n_features: int, n_classes: int, seed: int = 0) -> Problem:
    """Fields of a few to a million levels with Zipf's frequencies, one-hot and hashed, in CSR."""
    rng = np.random.default_rng(seed)
    n_levels = np.geomspace(4, 1e6, N_FIELDS)
    levels = (n_levels ** rng.random((n_samples, N_FIELDS))).astype(int) * N_FIELDS
    keys, codes = np.unique(levels + np.arange(N_FIELDS), return_inverse=True)
    columns = rng.integers(n_features, size=len(keys))[codes.ravel()]
    starts = N_FIELDS * np.arange(n_samples + 1)
    X = sparse.csr_matrix((np.ones(len(columns)), columns, starts), shape=(n_samples, n_features))
    X.sum_duplicates()
    return X, _respond(X, n_classes, rng)


def tags(X: Any, n_tags: int, seed: int = 0) -> NDArray[np.int8]:
    """An indicator matrix. The tags' frequencies follow Zipf's law, down to a few rows."""
    rng = np.random.default_rng([seed, 2])
    scores = _scores(X, n_tags, rng) + rng.logistic(size=(X.shape[0], n_tags))
    counts = np.ceil(COMMONEST_TAG * len(scores) / np.arange(1, n_tags + 1) ** TAG_DECAY)
    ranks = (-scores).argsort(axis=0).argsort(axis=0)
    return (ranks < counts).astype(np.int8)


def targets(X: Any, n_targets: int, seed: int = 0) -> NDArray[np.float64]:
    """Real targets whose noise is from a quarter of the signal to four times it."""
    rng = np.random.default_rng([seed, 2])
    noise = rng.standard_normal((X.shape[0], n_targets)) * np.geomspace(0.25, 4, n_targets)
    return np.asarray(10 + _scores(X, n_targets, rng) + SIGNAL * noise)


def _skewed_and_binary(n_features: int) -> tuple[slice, slice]:
    return slice(1, n_features, 4), slice(3, n_features, 4)


def _scores(X: Any, n_outputs: int, rng: np.random.Generator, relevance: Any = 1.0) -> Any:
    scores = X @ (relevance * rng.standard_normal((n_outputs, X.shape[1]))).T
    return SIGNAL * (scores - scores.mean(axis=0)) / scores.std(axis=0)


def _respond(X: Any, n_classes: int, rng: np.random.Generator, relevance: Any = 1.0) -> Any:
    """Draw y from a linear model. Adding Gumbel noise and taking the largest is softmax."""
    scores = _scores(X, n_classes if n_classes > 2 else 1, rng, relevance)
    if n_classes == 0:
        return 10 + scores[:, 0] + rng.standard_normal(len(scores))
    if n_classes == 2:
        y = (scores[:, 0] + rng.logistic(size=len(scores)) > 1).astype(int)
    else:
        y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    return y
