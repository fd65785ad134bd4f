"""Ways to hold an array in memory, for tests of where the kernels read."""

import ctypes
import mmap

import numpy as np

NATIVE_DTYPES = [np.dtype(code) for code in "?bBhHiIqQefdg"]
STORED_DTYPES = NATIVE_DTYPES + [t.newbyteorder() for t in NATIVE_DTYPES if t.itemsize > 1]


def protect(memory, access):
    address, size = ctypes.c_void_p(memory.ctypes.data), ctypes.c_size_t(memory.nbytes)
    assert ctypes.pythonapi.mprotect(address, size, access) == 0


def between_unreadable_pages(vector, at_end, gap=0):
    """A read-only copy, `gap` bytes from a page whose use ends the process."""
    page = mmap.PAGESIZE
    size = ((vector.nbytes + gap) // page + 1) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page, mmap.MAP_PRIVATE), np.uint8)
    start = page + (size - vector.nbytes - gap if at_end else gap)
    copy = memory[start : start + vector.nbytes].view(vector.dtype)
    copy[:] = vector
    copy.flags.writeable = False
    protect(memory, 0)
    protect(memory[page:-page], mmap.PROT_READ)
    return copy


def with_steps(array, order, steps, place):
    """The same values, `steps` cells apart along each axis, with NaN or 1 between them.

    `place` gets the whole buffer, whose first and last cells belong to the result.
    """
    shape = [max(0, (n - 1) * abs(step) + 1) for n, step in zip(array.shape, steps, strict=True)]
    cells = tuple(slice(None, None, step) for step in steps)
    whole = np.full(shape, np.nan if array.dtype.kind == "f" else 1, array.dtype, order)
    whole[cells] = array
    return place(whole.ravel(order)).reshape(shape, order=order)[cells]
