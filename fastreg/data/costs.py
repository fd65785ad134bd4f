"""What work on X costs, in seconds on a nominal machine: measured ones would not repeat."""

from .rows import Rows
from .storage import BYTE_SECONDS

CALL_SECONDS = 3e-5  # the Python around a pass
PARAMETER_SECONDS = 8e-9  # of the copies and transposes around a pass
CELL_SECONDS = 2e-9  # in NumPy
SERIAL_MULTIPLY_ADD_SECONDS = 4e-11  # in LAPACK
EXP_SECONDS = 4e-10
# The side of a matrix that may be factorised whatever the size of X: it takes 134 MB.
LARGEST_FACTOR = 4096
# Each model in lockstep holds a solver's memory, and each turn costs two switches of thread.
MOST_IN_LOCKSTEP, TURN_SECONDS = 10, 1e-4
# A shared pass counts this many times its nominal cost, since the models leave each other's cache.
SHARED_FACTOR = 1.5
# A solver holds up to so many Hessians, or so many times that many vectors. Those in lockstep may
# together take as many cells as X has values, or these.
SOLVER_MATRICES, SOLVER_VECTORS, SPARE_CELLS = 3, 10, 1 << 24


def most_in_lockstep(rows: Rows, n_outputs: int) -> int:
    """1 if a shared pass saves too little. Where the rows are not at hand, a read costs most."""
    alone = pass_seconds(rows, n_outputs)
    shared = pass_seconds(rows, n_outputs * MOST_IN_LOCKSTEP) / MOST_IN_LOCKSTEP
    if rows.in_memory(0) and alone - SHARED_FACTOR * shared < TURN_SECONDS:
        return 1
    side = n_outputs * (rows.n_features + 1)
    n_cells = SOLVER_MATRICES * side * (side if side <= LARGEST_FACTOR else SOLVER_VECTORS)
    return int(min(max(max(rows.n_values, SPARE_CELLS) // n_cells, 1), MOST_IN_LOCKSTEP))


def largest_factor(rows: Rows) -> int:
    """A matrix that is no larger than X is affordable too."""
    return max(LARGEST_FACTOR, int(rows.n_values**0.5) + 1)


def pass_seconds(rows: Rows, n_outputs: int, item_size: int = 8) -> float:
    per_value = rows.storage.value_seconds(rows.dtype, n_outputs, item_size)
    return rows.n_values * per_value + rows.n_samples * n_outputs * EXP_SECONDS


def dense_pass_seconds(n_cells: int) -> float:
    """Over a copy in float64, for one output."""
    return 8 * n_cells * BYTE_SECONDS


def gram_seconds(rows: Rows, item_size: int = 8, share: float = 1.0) -> float:
    """On the columns that hold this share of X's values."""
    n_values = share * rows.n_values
    return rows.storage.gram_seconds(n_values, n_values / rows.n_samples, item_size)


def cholesky_seconds(size: int) -> float:
    return size**2 * (size / 6 + 60) * SERIAL_MULTIPLY_ADD_SECONDS
