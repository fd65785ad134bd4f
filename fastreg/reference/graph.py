"""A scalar computation graph: values flow forward, derivatives flow back."""

from __future__ import annotations

import math
from collections.abc import Callable

# The values of a node's inputs -> its value, then its derivative by each input.
Rule = Callable[..., tuple[float, ...]]


class Node:
    """A number that remembers how it was computed. Arithmetic on nodes makes new ones.

    Parameters
    ----------
    value : float
        The value of a leaf.

    Examples
    --------
    >>> from fastreg.reference.graph import Node
    >>> a, b, c = Node(5), Node(3), Node(2)
    >>> J = 3 * (a + b * c)
    >>> J.backward()
    >>> J.value, a.grad, b.grad, c.grad
    (33.0, 3.0, 6.0, 9.0)
    """

    def __init__(self, value: float) -> None:
        self.value = float(value)
        self.grad = 0.0
        self._rule: Rule | None = None
        self._inputs: list[Node] = []
        self._slopes: list[float] = []

    def __repr__(self) -> str:
        return f"Node(value={self.value}, grad={self.grad})"

    def forward(self) -> float:
        """Recompute this node from the leaves' present values."""
        for node in self._inputs_first():
            node._evaluate()
        return self.value

    def backward(self) -> None:
        """Set `grad` to d(self)/d(node) on every node that this one depends on."""
        nodes = self._inputs_first()
        for node in nodes:
            node.grad = 0.0
        self.grad = 1.0
        for node in reversed(nodes):
            for source, slope in zip(node._inputs, node._slopes, strict=True):
                source.grad += node.grad * slope  # the chain rule, summed over a node's uses

    def __add__(self, other: Node | float) -> Node:
        return _apply(lambda u, v: (u + v, 1.0, 1.0), self, other)

    def __sub__(self, other: Node | float) -> Node:
        return _apply(lambda u, v: (u - v, 1.0, -1.0), self, other)

    def __mul__(self, other: Node | float) -> Node:
        return _apply(lambda u, v: (u * v, v, u), self, other)

    def __truediv__(self, other: Node | float) -> Node:
        return _apply(lambda u, v: (u / v, 1 / v, -(u / v) / v), self, other)

    def __pow__(self, p: float) -> Node:
        return _apply(lambda u: (math.pow(u, p), p * math.pow(u, p - 1) if p else 0.0), self)

    def exp(self) -> Node:
        """Return the node of this one's exponential."""
        return _apply(lambda u: (math.exp(u), math.exp(u)), self)

    def log(self) -> Node:
        """Return the node of this one's natural logarithm."""
        return _apply(lambda u: (math.log(u), 1 / u), self)

    def __neg__(self) -> Node:
        return self * -1.0

    def __radd__(self, other: float) -> Node:
        return Node(other) + self

    def __rsub__(self, other: float) -> Node:
        return Node(other) - self

    def __rmul__(self, other: float) -> Node:
        return Node(other) * self

    def __rtruediv__(self, other: float) -> Node:
        return Node(other) / self

    def _evaluate(self) -> None:
        if self._rule is not None:
            self.value, *self._slopes = self._rule(*(node.value for node in self._inputs))

    def _inputs_first(self) -> list[Node]:
        """This node and all it depends on, each after its own inputs."""
        order, seen = [], {self}
        # An explicit stack: a sum over a thousand samples is deeper than Python may recurse.
        stack = [(self, iter(self._inputs))]
        while stack:
            node, inputs = stack[-1]
            source = next(inputs, None)
            if source is None:
                order.append(node)
                stack.pop()
            elif source not in seen:
                seen.add(source)
                stack.append((source, iter(source._inputs)))
        return order


def _apply(rule: Rule, *inputs: Node | float) -> Node:
    node = Node(math.nan)
    node._rule = rule
    node._inputs = [source if isinstance(source, Node) else Node(source) for source in inputs]
    node._evaluate()
    return node
