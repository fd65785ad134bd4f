"""Hands out blocks of an array's rows as the kernels read them, in place wherever possible."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from ._native cimport (
    FR_BFLOAT16,
    FR_BOOL,
    FR_CACHE_LINE,
    FR_COL_MAJOR,
    FR_FLOAT16,
    FR_FLOAT32,
    FR_FLOAT64,
    FR_INT8,
    FR_LONG_DOUBLE,
    FR_ROW_MAJOR,
    FR_UINT8,
    fr_ahead,
    fr_kernels,
    fr_layout,
    fr_lines,
    fr_strided,
    fr_type,
)


cdef enum:
    # Shorter lines that follow each other are converted as one, as their ends would cost the most.
    SHORT_LINE = 64


# A place in a thread's scratch memory, for lines `stride` reals apart.
cdef struct Room:
    int64_t at, stride


cdef struct Feed:
    fr_strided source  # its data is NULL for an array that was not given
    const fr_strided *columns  # NULL, or one source for each column; `source` is then the first
    fr_layout layout  # the order that reads the source best
    int64_t n_columns, row_step, item_size
    bint in_place
    bint has_copy  # room for a converted block, even if it could be read in place
    Room converted, transposed


cdef inline int64_t divide_up(int64_t n, int64_t unit) noexcept nogil:
    return (n + unit - 1) // unit


cdef inline int64_t round_up(int64_t n, int64_t power_of_two) noexcept nogil:
    return (n + power_of_two - 1) & -power_of_two


cdef inline int64_t double_lanes(const fr_kernels *kernels) noexcept nogil:
    return max(1, kernels.lanes * kernels.real_size // 8)


cdef inline int64_t reserve(int64_t *size, int64_t n_bytes) noexcept nogil:
    """Grow a scratch size by whole cache lines, and return where the new bytes start."""
    cdef int64_t at = size[0]
    size[0] += round_up(n_bytes, FR_CACHE_LINE)
    return at


cdef inline Room reserve_lines(
    const fr_kernels *kernels, int64_t *size, int64_t n_lines, int64_t length
) noexcept nogil:
    # An odd number of cache lines, so that neighbouring lines fall into different cache sets.
    cdef int64_t step = round_up(length * kernels.real_size, FR_CACHE_LINE) | FR_CACHE_LINE
    return Room(reserve(size, n_lines * step), step // 4 if kernels.real_size == 4 else step // 8)


cdef inline fr_lines lines_in(char *scratch, Room room) noexcept nogil:
    return fr_lines(scratch + room.at, room.stride)


cdef inline int log_size(int64_t size) noexcept nogil:
    return (size > 1) + (size > 2) + (size > 4)


cdef inline fr_type type_of(cnp.ndarray array) noexcept:
    cdef int number = cnp.PyArray_TYPE(array)
    cdef int64_t size = cnp.PyArray_ITEMSIZE(array)
    if number == cnp.NPY_BOOL:
        return FR_BOOL
    if cnp.PyTypeNum_ISINTEGER(number):
        number = FR_INT8 if cnp.PyTypeNum_ISSIGNED(number) else FR_UINT8
        return <fr_type>(number + log_size(size))
    if cnp.PyTypeNum_ISUSERDEF(number):  # inputs/ lets no other through
        return FR_BFLOAT16
    if size > 8:
        return FR_LONG_DOUBLE
    return FR_FLOAT64 if size == 8 else FR_FLOAT32 if size == 4 else FR_FLOAT16


cdef inline fr_strided column_of(cnp.ndarray array) noexcept:
    """The first, of a matrix."""
    cdef bint swapped = not cnp.PyArray_ISNOTSWAPPED(array)
    return fr_strided(array.data, 0, array.strides[0], type_of(array), swapped)


cdef inline void open_feed(Feed *feed, const fr_kernels *kernels, cnp.ndarray array) noexcept:
    """Describe a matrix, or a vector as one column."""
    cdef bint is_matrix = cnp.PyArray_NDIM(array) == 2
    feed.source, feed.item_size = column_of(array), cnp.PyArray_ITEMSIZE(array)
    feed.n_columns = cnp.PyArray_DIM(array, 1) if is_matrix else 1
    orient_feed(feed, kernels, array.shape[0], array.strides[1] if is_matrix else 0)


cdef inline void orient_feed(
    Feed *feed, const fr_kernels *kernels, int64_t n_rows, int64_t column_step
) noexcept nogil:
    """Complete a feed that has its `n_columns`, its `item_size`, and a column as its `source`."""
    cdef fr_strided *source = &feed.source
    feed.columns, feed.row_step = NULL, source.element_step
    if feed.n_columns > 1 and (0 < llabs(column_step) < llabs(feed.row_step) or n_rows == 1):
        feed.layout = FR_ROW_MAJOR
        source.line_step, source.element_step = feed.row_step, column_step
    else:
        feed.layout = FR_COL_MAJOR
        source.line_step, source.element_step = column_step, feed.row_step
    feed.has_copy = False
    feed.in_place = (
        source.type == kernels.type
        and source.element_step == kernels.real_size
        and not source.swapped
        and source.line_step & (kernels.real_size - 1) == 0
    )


cdef inline cnp.ndarray open_columns(Feed *feed, const fr_kernels *kernels, list arrays):
    """Describe separate columns. Return the array that holds the descriptions."""
    cdef cnp.npy_intp j, size = len(arrays) * sizeof(fr_strided)
    cdef cnp.ndarray memory = cnp.PyArray_SimpleNew(1, &size, cnp.NPY_UINT8)
    cdef fr_strided *columns = <fr_strided *>memory.data
    open_feed(feed, kernels, arrays[0])
    for j in range(len(arrays)):
        columns[j] = column_of(arrays[j])
    feed.columns, feed.n_columns, feed.in_place = columns, len(arrays), False
    feed.item_size = kernels.real_size
    return memory


cdef inline (int64_t, int64_t) lines_and_length(const Feed *feed, int64_t n_rows) noexcept nogil:
    if feed.layout == FR_ROW_MAJOR:
        return n_rows, feed.n_columns
    return feed.n_columns, n_rows


cdef inline void reserve_feed(
    Feed *feed, const fr_kernels *kernels, int64_t *size, int64_t n_rows, bint transposes
) noexcept nogil:
    cdef int64_t n_lines, length
    n_lines, length = lines_and_length(feed, n_rows)
    if feed.has_copy or not feed.in_place:
        feed.converted = reserve_lines(kernels, size, n_lines, length)
    if transposes:
        feed.transposed = reserve_lines(kernels, size, length, n_lines)


cdef inline fr_lines gather_columns(
    const Feed *feed, const fr_kernels *kernels, char *scratch, int64_t start, int64_t n_rows
) noexcept nogil:
    cdef Room room = feed.converted
    cdef fr_strided run
    cdef int64_t j
    for j in range(feed.n_columns):
        run = feed.columns[j]
        run.data += start * run.element_step
        kernels.convert(&run, 1, n_rows, lines_in(scratch, room))
        room.at += room.stride * kernels.real_size
    return lines_in(scratch, feed.converted)


cdef inline fr_lines read_block(
    const Feed *feed, const fr_kernels *kernels, char *scratch, int64_t start, int64_t n_rows
) noexcept nogil:
    """Return some rows, in the feed's own layout."""
    cdef fr_strided block = feed.source
    cdef int64_t n_lines, length
    if feed.columns != NULL:
        return gather_columns(feed, kernels, scratch, start, n_rows)
    block.data += start * feed.row_step
    if feed.in_place:
        return fr_lines(<void *>block.data, block.line_step >> log_size(feed.item_size))
    n_lines, length = lines_and_length(feed, n_rows)
    cdef fr_lines lines = lines_in(scratch, feed.converted)
    if length < SHORT_LINE and block.line_step == length * block.element_step and not feed.has_copy:
        n_lines, length, lines.stride = 1, n_lines * length, length
    kernels.convert(&block, n_lines, length, lines)
    return lines


cdef inline fr_lines transpose_block(
    const Feed *feed,
    const fr_kernels *kernels,
    char *scratch,
    fr_lines block,
    int64_t n_rows,
    fr_ahead *ahead,
) noexcept nogil:
    """Return what `read_block` gave, in the other layout."""
    cdef int64_t n_lines, length
    n_lines, length = lines_and_length(feed, n_rows)
    kernels.transpose(block, n_lines, length, lines_in(scratch, feed.transposed), ahead)
    return lines_in(scratch, feed.transposed)


cdef inline fr_lines read_columns(
    const Feed *feed, const fr_kernels *kernels, char *scratch, int64_t start, int64_t n_rows
) noexcept nogil:
    if feed.source.data == NULL:
        return fr_lines(NULL, 0)
    cdef fr_lines block = read_block(feed, kernels, scratch, start, n_rows)
    if feed.layout == FR_COL_MAJOR:
        return block
    return transpose_block(feed, kernels, scratch, block, n_rows, NULL)
