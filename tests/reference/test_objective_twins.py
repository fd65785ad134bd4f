"""The reference `Objective`s, against the computation graph and finite differences."""

import numpy as np
import pytest
from scipy import sparse

from fastreg.reference import loops, vectorized
from fastreg.reference.graph import Node

N, D, L2 = 6, 3, 0.7
rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(N, D)), np.arange(N) / 2
LABELS = {
    "logistic": rng.random(N),
    "logistic outputs": rng.random((N, 2)),
    "squared": rng.normal(size=N),
    "squared outputs": rng.normal(size=(N, 2)),
    "softmax": np.arange(N) % 3,
    "softmax rows": rng.dirichlet(np.ones(3), N).astype(np.float16).astype(float),
}


def sample_loss(loss, scores, y):
    if loss == "softmax":
        log_total = sum(z.exp() for z in scores).log()
        return sum(share * (log_total - z) for z, share in zip(scores, y, strict=True))
    pairs = zip(scores, y, strict=True)
    if loss == "squared":
        return sum((z - target) ** 2 for z, target in pairs)
    return sum((1 + z.exp()).log() - share * z for z, share in pairs)


def by_graph(loss, y, offset, theta, fit_intercept):
    """The value, the gradient, and the derivatives by the scores."""
    y = np.eye(3)[y] if y.dtype.kind == "i" else y.reshape(N, -1)
    leaves = np.array([*map(Node, theta)]).reshape(y.shape[1], -1)
    rows = np.column_stack([X, np.ones(N)]) if fit_intercept else X
    scores = rows.astype(object) @ leaves.T + offset.reshape(N, -1).astype(object)
    losses = [sample_loss(loss, z, each.tolist()) for z, each in zip(scores, y, strict=True)]
    mean = np.array(losses) @ WEIGHTS.astype(object) / float(WEIGHTS.sum())
    total = mean + L2 / 2 * (leaves[:, :D] ** 2).sum()
    total.backward()
    slopes = np.vectorize(lambda node: node.grad)
    return total.value, slopes(leaves).ravel(), slopes(scores).reshape(offset.shape)


@pytest.mark.parametrize("backend", [loops, vectorized])
@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_derivative(backend, kind, layout, fit_intercept):
    loss, y, rng = kind.split()[0], LABELS[kind], np.random.default_rng(1)
    offset = rng.normal(size=(N, 3) if loss == "softmax" else y.shape)
    settings = {"sample_weight": WEIGHTS, "offset": offset, "fit_intercept": fit_intercept}
    f = backend.Objective(layout(X), y, loss, l2=L2, **settings)
    theta, v = rng.normal(size=(2, f.size))

    value, gradient, by_scores = by_graph(loss, y, offset, theta, fit_intercept)
    assert f(theta)[0] == pytest.approx(value, 1e-13)
    np.testing.assert_allclose(f(theta)[1], gradient, atol=1e-13)
    np.testing.assert_allclose(f.residuals(theta), by_scores * WEIGHTS.sum(), atol=1e-13)

    steps = 1e-5 * np.eye(f.size)
    differences = (f(theta + steps)[1] - f(theta - steps)[1]) / 2e-5
    np.testing.assert_allclose(f.hessian(theta), differences, atol=1e-8)
    np.testing.assert_allclose(f.hessp(theta, v), differences @ v, atol=1e-8)
