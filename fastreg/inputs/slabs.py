"""Cuts rows into slices, so that work in NumPy needs no temporary of their whole size."""

# Temporaries of this many cells stay in cache, yet outweigh the cost of a NumPy call.
SLAB_CELLS = 1 << 15


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def slabs(n_rows: int, row_cells: int = 1) -> list[slice]:
    return slices(n_rows, SLAB_CELLS // (row_cells or 1) or 1)
