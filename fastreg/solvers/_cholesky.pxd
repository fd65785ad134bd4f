"""A Cholesky factor of the Hessian on a changing subset of the coordinates."""

from libc.math cimport fabs, hypot, sqrt
from libc.string cimport memmove

from fastreg.kernels._native cimport fr_kernels


cdef struct Cholesky:
    const fr_kernels *kernels
    double *triangle  # upper, in rows `stride` apart
    Py_ssize_t *members  # the coordinate of each row
    Py_ssize_t size, stride


cdef inline double *row_of(const Cholesky *f, Py_ssize_t row) noexcept nogil:
    return f.triangle + row * f.stride


cdef inline void solve_transposed(const Cholesky *f, double *b) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(f.size):
        b[i] /= row_of(f, i)[i]
        f.kernels.add_scaled(-b[i], row_of(f, i) + i + 1, b + i + 1, f.size - i - 1)


cdef inline void solve(const Cholesky *f, double *b) noexcept nogil:
    cdef Py_ssize_t i
    solve_transposed(f, b)
    for i in range(f.size - 1, -1, -1):
        b[i] -= f.kernels.dot(row_of(f, i) + i + 1, b + i + 1, f.size - i - 1)
        b[i] /= row_of(f, i)[i]


cdef inline bint factorise(Cholesky *f) noexcept nogil:
    """Of the matrix that the triangle holds. False if that is not positive definite."""
    cdef Py_ssize_t i, k
    cdef double inverse
    cdef double *row
    for i in range(f.size):
        row = row_of(f, i)
        if not row[i] > 0:
            return False
        inverse = 1 / sqrt(row[i])
        for k in range(i, f.size):
            row[k] *= inverse
        for k in range(i + 1, f.size):
            f.kernels.add_scaled(-row[k], row + k, row_of(f, k) + k, f.size - k)
    return True


cdef inline double append(
    Cholesky *f, Py_ssize_t coordinate, const double *hessian_row, double diagonal, double *spare
) noexcept nogil:
    """Return the squared pivot over the diagonal. Unless positive, it spoils the factor."""
    cdef Py_ssize_t i, n = f.size
    for i in range(n):
        spare[i] = hessian_row[f.members[i]]
    solve_transposed(f, spare)
    for i in range(n):
        row_of(f, i)[n] = spare[i]
    cdef double rest = diagonal - f.kernels.dot(spare, spare, n)
    row_of(f, n)[n] = sqrt(max(fabs(rest), 1e-15 * diagonal))
    f.members[n], f.size = coordinate, n + 1
    return rest / diagonal


cdef inline void remove(Cholesky *f, Py_ssize_t row) noexcept nogil:
    """Without that column the later rows reach below the diagonal; rotations mend them."""
    cdef Py_ssize_t i, first
    cdef double *upper
    cdef double *lower
    cdef double length
    f.size -= 1
    memmove(f.members + row, f.members + row + 1, (f.size - row) * sizeof(Py_ssize_t))
    for i in range(f.size + 1):
        first, lower = max(row, i - 1), row_of(f, i)
        memmove(lower + first, lower + first + 1, (f.size - first) * sizeof(double))
        if i > row:
            upper = row_of(f, first)
            length = hypot(upper[first], lower[first])
            f.kernels.rotate(
                upper[first] / length, lower[first] / length,
                upper + first, lower + first, f.size - first,
            )
