"""Dense linear algebra in panels, since Ctrl-C is not heard within a call of BLAS or LAPACK."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtrs

from fastreg.data.rows import Array
from fastreg.kernels._reductions import predict

# One call makes about this many multiply-adds at most, which take a core a few tenths of a second.
PANEL_PRODUCTS = 8e9
# A narrower panel would make BLAS wait for memory.
FEWEST_LINES, CHOLESKY_LINES = 64, 256
FEWEST_THREADED_PRODUCTS = 1 << 17


def _panels(n_lines: int, line_products: int) -> Iterator[slice]:
    step = max(int(PANEL_PRODUCTS // max(line_products, 1)), FEWEST_LINES)
    return (slice(start, min(start + step, n_lines)) for start in range(0, n_lines, step))


def product(first: Array, *others: Array) -> Array:
    """Of matrices, from left to right."""
    for other in others:
        if len(first) * other.size <= PANEL_PRODUCTS:
            first = first @ other
            continue
        result = np.empty((len(first), other.shape[1]))
        for rows in _panels(len(first), other.size):
            np.matmul(first[rows], other, out=result[rows])
        first = result
    return first


def threaded_product(left: Array, right: Array, n_threads: int | None) -> Array:
    """By the kernels, unless it is small. BLAS is held to one thread."""
    if len(left) * right.size < FEWEST_THREADED_PRODUCTS:
        return np.asarray(left @ right)
    try:
        scores = predict(right.T, left, np.zeros(len(left)), "scores", None, n_threads)
    except ValueError:  # which the kernels raise for overflow, and the solvers look for themselves
        return np.full((len(left), right.shape[1]), np.nan)
    return np.ascontiguousarray(scores.reshape(-1, len(left)).T)


def gram(lines: Array) -> Array:
    """lines @ lines.T, exactly symmetric."""
    result = np.empty((len(lines), len(lines)))
    for rows in _panels(len(lines), lines.size):
        earlier = slice(rows.start)
        result[rows, rows] = lines[rows] @ lines[rows].T
        result[rows, earlier] = lines[rows] @ lines[earlier].T
        result[earlier, rows] = result[rows, earlier].T
    return result


def orthonormalised(lines: Array) -> tuple[Array, Array]:
    """Orthonormal rows Q and an upper triangle R, with lines = R.T @ Q: block Gram-Schmidt."""
    basis, triangle = np.empty(lines.shape), np.zeros((len(lines), len(lines)))
    for rows in _panels(len(lines), 4 * lines.size):
        panel, earlier = lines[rows], basis[: rows.start]
        for _ in range(2):  # the second time takes out the rounding of the first
            shares = earlier @ panel.T
            panel = panel - shares.T @ earlier
            triangle[: rows.start, rows] += shares
        basis[rows].T[:], triangle[rows, rows] = np.linalg.qr(panel.T)
    return basis, triangle


def upper_inverse(triangle: Array) -> Array:
    inverse = np.eye(len(triangle), order="F")
    for columns in _panels(len(triangle), triangle.size // 2):
        known = slice(columns.stop)
        inverse[known, columns] = dtrtrs(triangle[known, known], inverse[known, columns])[0]
    return inverse


def pivoted_cholesky(matrix: Array, smallest_pivot: float) -> tuple[Array, Array, int]:
    """As LAPACK's dpstrf: an array whose first `rank` rows hold the factor on and above the
    diagonal, the pivots from 1, and the rank. The matrix may be changed."""
    size = len(matrix)
    if size**3 / 6 <= PANEL_PRODUCTS:
        # The transpose is in LAPACK's order, which spares a copy here and in each solve.
        return dpstrf(matrix.T, smallest_pivot, overwrite_a=True)[:3]
    lines, order, left = np.zeros((size, size)), np.zeros(0, np.intp), np.arange(size)
    while len(left):
        panel, pivots = _cholesky_panel(matrix, smallest_pivot)
        lines[len(order) : len(order) + len(pivots), left] = panel
        order, kept = np.append(order, left[pivots]), np.delete(np.arange(len(left)), pivots)
        left = left[kept]
        if len(pivots) < CHOLESKY_LINES:
            break
        matrix = matrix.take(kept, 0).take(kept, 1)
        matrix -= gram(panel[:, kept].T)
    rank, order = len(order), np.append(order, left)
    return lines.T[order].T, order + 1, rank


def _cholesky_panel(matrix: Array, smallest_pivot: float) -> tuple[Array, list[int]]:
    """The factor's next rows, with their columns in the matrix's order, and their pivots."""
    panel, squares = np.zeros((CHOLESKY_LINES, len(matrix))), matrix.diagonal().copy()
    pivots: list[int] = []
    while (i := len(pivots)) < CHOLESKY_LINES and squares[j := squares.argmax()] > smallest_pivot:
        pivot = np.sqrt(squares[j])
        panel[i] = (matrix[j] - panel[:i, j] @ panel[:i]) / pivot
        panel[i, pivots], panel[i, j] = 0, pivot
        pivots.append(int(j))
        squares -= panel[i] ** 2
        squares[j] = -np.inf
    return panel[: len(pivots)], pivots
