"""The fast core: sizes around every lane, tile, block and chunk boundary, on every variant.

Every array starts off a vector boundary and is surrounded by poison, so that a stray load shows.
"""

from functools import cache

import numpy as np
import pytest
from kernel_problems import each_dtype, each_layout, each_loss, make_problem, placed

pytestmark = [pytest.mark.usefixtures("isa"), each_layout, each_dtype]


def around(*sizes):
    return [size + step for size in sizes for step in (-1, 0, 1)]


SAMPLE_COUNTS = [
    *range(1, 35),
    *around(40, 48, 64, 80, 96, 112, 128, 192, 256, 384, 512, 1024, 2048, 4096, 8192),
]
FEATURE_COUNTS = [*range(1, 35), *around(40, 48, 64, 80, 96, 112, 128, 192, 256, 512, 1024)]
CLASS_COUNTS = [*range(2, 20), *around(24, 32, 48, 64, 128), 257, 1000]
# Several blocks or chunks of each width; powers of two make columns alias in the cache.
LARGE_SHAPES = [(65_536, 2), (70_001, 5), (16_384, 17), (4096, 64), (1031, 300), (130, 4099)]

# The exact answer is the slow part, and all instruction sets and layouts share it.
cached_problem = cache(make_problem)


def amid_poison(vector):
    margin = 65 + len(vector) % 7
    poison = np.nan if vector.dtype.kind == "f" else np.iinfo(vector.dtype).max
    buffer = np.full(len(vector) + 2 * margin, poison, vector.dtype)
    buffer[margin:-margin] = vector
    return buffer[margin:-margin]


def check(layout, *arguments, **keywords):
    problem = cached_problem(*arguments, **keywords)
    problem.check(**placed(problem, layout, amid_poison))


@each_loss
def test_sample_counts(loss, dtype, layout):
    for n_samples in SAMPLE_COUNTS:
        check(layout, loss, n_samples, 3, dtype)
        if n_samples < 600:
            check(layout, loss, n_samples, 19, dtype, soft=True, full=True)


@each_loss
def test_feature_counts(loss, dtype, layout):
    for n_features in FEATURE_COUNTS:
        check(layout, loss, 37, n_features, dtype, n_classes=2 + n_features % 7)


def test_class_counts(dtype, layout):
    for n_classes in CLASS_COUNTS:
        check(layout, "softmax", 133, 5, dtype, n_classes=n_classes)
        check(layout, "softmax", 21, 70, dtype, n_classes=n_classes, soft=True, full=True)


@each_loss
def test_many_blocks(loss, dtype, layout):
    for index, shape in enumerate(LARGE_SHAPES):
        check(layout, loss, *shape, dtype, soft=index % 3 == 1, full=index % 2 == 1)


def test_many_blocks_of_many_classes(dtype, layout):
    check(layout, "softmax", 301, 531, dtype, n_classes=29)
    check(layout, "softmax", 523, 35, dtype, n_classes=211, full=True)
