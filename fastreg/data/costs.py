"""What work on X costs, in seconds on a nominal machine: measured ones would not repeat."""

from .rows import Rows

CALL_SECONDS = 3e-5  # the Python around a pass
CELL_SECONDS = 2e-9  # in NumPy
BYTE_SECONDS = 2e-11
MULTIPLY_ADD_SECONDS = 1.2e-11  # float64, in the kernels
SERIAL_MULTIPLY_ADD_SECONDS = 4e-11  # in LAPACK
SPARSE_VALUE_SECONDS = 6e-10
EXP_SECONDS = 4e-10
# The side of a matrix that may be factorised whatever the size of X: it takes 134 MB.
LARGEST_FACTOR = 4096


def largest_factor(rows: Rows) -> int:
    """A matrix that is no larger than X is affordable too."""
    return max(LARGEST_FACTOR, int(rows.n_values**0.5) + 1)


def pass_seconds(rows: Rows, n_outputs: int, item_size: int = 8) -> float:
    if rows.is_sparse:
        per_value = SPARSE_VALUE_SECONDS * (1 + (n_outputs > 1) + n_outputs / 6)
    else:
        products = 2.5 * n_outputs * MULTIPLY_ADD_SECONDS * item_size / 8
        per_value = max(rows.dtype.itemsize * BYTE_SECONDS, products)
    return rows.n_values * per_value + rows.n_samples * n_outputs * EXP_SECONDS


def gram_seconds(rows: Rows, item_size: int = 8, share: float = 1.0) -> float:
    """On the columns that hold this share of X's values."""
    n_values = share * rows.n_values
    row_values = n_values / rows.n_samples
    if rows.is_sparse:
        return n_values * (row_values / 4 + 1) * SPARSE_VALUE_SECONDS
    return n_values * (row_values / 2 + 10) * MULTIPLY_ADD_SECONDS * item_size / 8


def cholesky_seconds(size: int) -> float:
    return size**2 * (size / 6 + 60) * SERIAL_MULTIPLY_ADD_SECONDS


def diagonal_steps(rows: Rows) -> int:
    """What a descent under diagonal curvature usually takes. Sparse columns overlap little."""
    return 25 if rows.is_sparse else 100


def copied_share(rows: Rows) -> float:
    """Columns that hold no more than this share of X's values are worth a copy for many passes."""
    return 0.5 if rows.is_sparse else 0.25
