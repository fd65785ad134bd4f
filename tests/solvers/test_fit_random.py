"""Default fits reach the optimum of seeded random problems, in shapes that take every route."""

import pytest
from fit_problems import Shape, random_problem

from tests.oracle import assert_optimal

SHAPES = {  # name: (shape, number of seeds)
    "tiny binary": (Shape(60, 4, 2), 25),
    "tiny softmax": (Shape(150, 5, 4), 25),
    "tiny squared": (Shape(40, 6, 0), 25),
    "tall binary": (Shape(60_000, 20, 2), 12),
    "tall softmax": (Shape(30_000, 8, 4), 8),
    "tall squared": (Shape(60_000, 20, 0), 10),
    "many parameters": (Shape(3000, 100, 20), 5),
    "many features binary": (Shape(3000, 500, 2), 3),
    "wide binary": (Shape(60, 1500, 2), 6),
    "wide softmax": (Shape(80, 1200, 4), 6),
    "wide squared": (Shape(60, 1500, 0), 8),
    "sparse binary": (Shape(4000, 10_000, 2, sparse=True), 6),
    "sparse softmax": (Shape(2000, 5000, 5, sparse=True), 4),
    "sparse squared": (Shape(4000, 10_000, 0, sparse=True), 5),
}


@pytest.mark.parametrize(
    ("name", "seed"), [(name, seed) for name, (_, count) in SHAPES.items() for seed in range(count)]
)
def test_default_fit_reaches_the_optimum(name, seed):
    model, arguments, description = random_problem(SHAPES[name][0], seed)
    print(description)
    assert_optimal(model.fit(**arguments), **arguments)
