"""The private passes behind the solvers and the fitted models, against plain NumPy."""

import numpy as np
import pytest
from kernel_passes import MODELS, check_predictions, check_summands
from kernel_problems import LAYOUTS, each_dtype, each_layout

from fastreg.kernels._reductions import predict

pytestmark = pytest.mark.usefixtures("isa")

# Samples, features and subsampling: less than a vector, ragged tiles, and many chunks.
SIZES = [(1, 1, 1), (77, 37, 1), (700, 18, 2), (5003, 5, 1), (5003, 5, 3)]


@each_dtype
@each_layout
@pytest.mark.parametrize(("loss", "n_outputs"), MODELS)
@pytest.mark.parametrize("full", [False, True], ids=["plain", "weights-offset-centre"])
def test_summands(loss, n_outputs, layout, dtype, full):
    for *shape, subsampling in SIZES:
        check_summands(loss, n_outputs, shape, LAYOUTS[layout], dtype, full, subsampling)


@each_dtype
@each_layout
@pytest.mark.parametrize(
    ("n_outputs", "has_offset"), [(1, False), (1, True), (3, True), (19, False)]
)
def test_predictions(n_outputs, has_offset, layout, dtype):
    for shape in sorted({size[:2] for size in SIZES}):
        check_predictions(n_outputs, shape, LAYOUTS[layout], dtype, has_offset)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_a_tie_goes_to_the_first_class(n_outputs):
    classes = predict(np.ones((5, 2)), np.zeros((n_outputs, 2)), np.zeros(n_outputs), "class")
    assert not classes.any()
