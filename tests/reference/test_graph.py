"""The graph is checked by hand and by finite differences; then it checks the closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastreg.reference import loops, vectorized
from fastreg.reference.graph import Node

backends = pytest.mark.parametrize("backend", [loops, vectorized], ids=["loops", "vectorized"])
CLOSE = {"rtol": 1e-13, "atol": 1e-14}


# The models as the textbook writes them. No derivative appears here.
def squared_error(scores, y):
    return (scores[0] - y) ** 2


def sigmoid(z):
    return 1 / (1 + (-z).exp())


def binary_cross_entropy(scores, y):
    a = sigmoid(scores[0])
    return -y * a.log() - (1 - y) * (1 - a).log()


def softmax(scores):
    odds = [score.exp() for score in scores]
    total = sum(odds)
    return [each / total for each in odds]


def cross_entropy(scores, y):
    return -sum(share * a.log() for share, a in zip(y, softmax(scores), strict=True))


def back_propagate(sample_loss, X, y, W, b, weights, offset):
    """The weighted mean loss, dW and db, with one row of W for each score."""
    W = [[Node(value) for value in row] for row in np.atleast_2d(W)]
    b = [Node(value) for value in np.atleast_1d(b)]
    cost = 0
    for i, x in enumerate(X.tolist()):
        scores = [
            sum(w_j * x_j for w_j, x_j in zip(w, x, strict=True)) + b_k + shift
            for w, b_k, shift in zip(W, b, np.atleast_1d(offset[i]), strict=True)
        ]
        cost += sample_loss(scores, y[i].tolist()) * weights[i]
    cost /= weights.sum()
    cost.backward()
    return cost.value, np.array([[node.grad for node in w] for w in W]), [node.grad for node in b]


@pytest.mark.parametrize("values", [(5, 3, 2), (-1.5, 0.25, 8), (0, 0, 0)])
def test_three_times_a_plus_bc(values):
    a, b, c = map(Node, values)
    J = 3 * (a + b * c)
    J.backward()
    assert J.value == 3 * (a.value + b.value * c.value)
    assert (a.grad, b.grad, c.grad) == (3, 3 * c.value, 3 * b.value)


@pytest.mark.parametrize(
    "function",
    [
        lambda u, v: u + v + 2,
        lambda u, v: u - v - 2,
        lambda u, v: u * v * 2,
        lambda u, v: u / v / 2,
        lambda u, v: (2 + u) * (2 - v),
        lambda u, v: 2 * u + 2 / v,
        lambda u, v: -(u**3) * v**-0.5,
        lambda u, v: u.exp() * v.log(),
        lambda u, v: (u * u + v) / (u * v).exp(),
    ],
)
def test_each_rule_matches_finite_differences(function):
    u, v, h = Node(-0.7), Node(1.9), 1e-5
    output = function(u, v)
    output.backward()
    for leaf in (u, v):
        centre = leaf.value
        leaf.value = centre + h
        above = output.forward()
        leaf.value = centre - h
        below = output.forward()
        leaf.value = centre
        assert leaf.grad == pytest.approx((above - below) / (2 * h), rel=10 * h**2)


def test_backward_starts_afresh_and_follows_forward():
    x = Node(3)
    square = x * x
    square.backward()
    square.backward()
    assert x.grad == 6
    x.value = 5
    assert square.forward() == 25
    square.backward()
    assert x.grad == 10


def test_zeroth_power_of_zero():
    x = Node(0)
    one = x**0
    one.backward()
    assert (one.value, x.grad) == (1, 0)


def test_deep_graphs_and_shared_nodes():
    x = Node(1)
    sum(x for _ in range(5000)).backward()
    assert x.grad == 5000
    doubled = x
    for _ in range(100):  # 2¹⁰⁰ paths, so each node must be visited once
        doubled = doubled + doubled
    doubled.backward()
    assert x.grad == 2.0**100


@backends
@pytest.mark.parametrize(
    ("model", "labels"),
    [
        ("squared", "real"),
        ("logistic", "binary"),
        ("logistic", "soft"),
        ("softmax", "indices"),
        ("softmax", "one-hot"),
        ("softmax", "rows"),
        ("softmax", "rounded rows"),
    ],
)
def test_back_propagation_gives_the_closed_forms(backend, model, labels):
    rng = np.random.default_rng(0)
    classes = (4,) if model == "softmax" else ()
    X, W, b = rng.normal(size=(9, 3)), rng.normal(size=(*classes, 3)) / 2, rng.normal(size=classes)
    weights, offset = rng.random(9), rng.normal(size=(9, *classes)) / 2
    indices, rows = rng.integers(4, size=9), rng.dirichlet(np.ones(4), size=9)
    y = {
        "real": rng.normal(size=9),
        "binary": indices % 2,
        "soft": rng.random(9),
        "indices": np.eye(4)[indices],
        "one-hot": np.eye(4)[indices],
        "rows": rows,
        "rounded rows": rows.round(4),
    }[labels]
    losses = {"squared": squared_error, "logistic": binary_cross_entropy, "softmax": cross_entropy}

    loss, dW, db = back_propagate(losses[model], X, y, W, b, weights, offset)
    result = getattr(backend, f"{model}_loss_grad")(
        X, indices if labels == "indices" else y, W, b, sample_weight=weights, offset=offset
    )
    assert_allclose(result.loss, loss, **CLOSE)
    assert_allclose(result.dw, dW.reshape(W.shape), **CLOSE)
    assert_allclose(result.db, np.reshape(db, classes), **CLOSE)


@backends
def test_two_class_softmax_is_logistic(backend):
    rng = np.random.default_rng(1)
    X, y, W, b = rng.normal(size=(8, 3)), rng.random(8), rng.normal(size=(2, 3)), rng.normal(size=2)
    rows, weights = np.column_stack([1 - y, y]), np.ones(8)
    logistic = (X, y, W[1] - W[0], b[1] - b[0])

    loss, dW, db = back_propagate(cross_entropy, X, rows, W, b, weights, np.zeros((8, 2)))
    for expected in (
        back_propagate(binary_cross_entropy, *logistic, weights, np.zeros(8)),
        backend.logistic_loss_grad(*logistic),
    ):
        assert_allclose(loss, expected[0], **CLOSE)
        assert_allclose(dW, np.outer([-1, 1], expected[1]), **CLOSE)
        assert_allclose(db, np.multiply([-1, 1], expected[2]), **CLOSE)


@backends
def test_softmax_of_log_likelihood_times_prior_is_the_posterior(backend):
    prior, likelihood = np.array([0.7, 0.2, 0.1]), np.array([0.05, 0.4, 0.9])
    posterior = likelihood * prior / (likelihood @ prior)
    scores = [(Node(p) * q).log() for p, q in zip(likelihood, prior, strict=True)]
    assert_allclose([a.value for a in softmax(scores)], posterior, **CLOSE)
    for k in range(3):
        result = backend.softmax_loss_grad([np.log(likelihood)], [k], np.eye(3), np.log(prior))
        assert_allclose(math.exp(-result.loss), posterior[k], **CLOSE)


def test_cross_entropy_is_convex_and_sigmoid_with_squared_error_is_not():
    def slopes(loss_of):
        scores = [Node(z) for z in np.linspace(-6, 6, 49)]
        sum(loss_of(z) for z in scores).backward()
        return [z.grad for z in scores]

    assert np.diff(slopes(lambda z: binary_cross_entropy([z], 1))).min() > 0
    assert np.diff(slopes(lambda z: squared_error([sigmoid(z)], 1))).min() < 0
