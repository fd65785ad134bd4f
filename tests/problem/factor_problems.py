"""Random frames with factors, and their one-hot matrices."""

import numpy as np
import scipy.sparse as sp

from fastreg.inputs.factored import NO_LEVEL, Factor, Factored
from fastreg.inputs.frames import Columns

CODE_DTYPES = ["i1", "u4", "i2", "u1", "i8", ">i2", "u2", "i4", "u8"]


def make_factor(rng, n_rows, n_levels, index, has_gaps):
    """Return it and each row's level. By `index` it is sorted, skewed, strided or has a table."""
    shares = rng.dirichlet(np.full(n_levels, 0.3 if index % 3 == 2 else 30))
    levels = rng.choice(n_levels, n_rows, p=shares)
    levels = np.sort(levels) if index % 3 == 1 else levels
    dtype = np.dtype(CODE_DTYPES[index % len(CODE_DTYPES)] if n_levels < 100 else "i4")
    first_code, table, places = -1 if dtype.kind == "i" else 7, None, levels
    if index % 2:
        levels = np.where(has_gaps & (rng.random(n_rows) < 0.2), NO_LEVEL, levels)
        order = rng.permutation(n_levels + 1)
        table, places = np.argsort(order).astype(np.int32) - 1, order[levels + 1]
    codes = (places + first_code).astype(dtype)
    codes = codes.repeat(2)[::2] if index % 4 == 2 else codes
    return Factor(codes, n_levels, table, first_code), levels


def make_frame(n_rows, n_numeric, sizes, dtype=float, order="columns", has_gaps=True, seed=0):
    """Return `Factored`, and its one-hot matrix as CSR in float64."""
    rng = np.random.default_rng([seed, n_rows, n_numeric, *sizes])
    numeric = rng.normal(size=(n_rows, n_numeric)).astype(dtype)
    positions = np.sort(rng.choice(n_numeric + len(sizes), len(sizes), replace=False)).tolist()
    parts, factors = [sp.csr_array(x[:, None].astype(float)) for x in numeric.T], []
    for index, (position, n_levels) in enumerate(zip(positions, sizes, strict=True)):
        factor, levels = make_factor(rng, n_rows, n_levels, index + seed, has_gaps)
        rows = np.flatnonzero(levels != NO_LEVEL)
        cells = np.ones(len(rows)), (rows, levels[rows])
        parts.insert(position, sp.csr_array(cells, (n_rows, n_levels)))
        factors.append(factor)
    if order == "columns" and n_numeric:
        numeric = Columns([x.copy() for x in numeric.T])
    elif order == "F":
        numeric = np.asfortranarray(numeric)
    return Factored(numeric, factors, positions), sp.hstack(parts, format="csr")
