"""Statistics of columns and rows. They run in row order, so storage and chunking cannot change them."""

import numpy as np

from fastperc.base.arrays import Array, Rows
from fastperc.kernels.jit import kernel
from fastperc.kernels.order import scrambled
from fastperc.kernels.rows import entry, span
from fastperc.kernels.simd import widest_vectors
from fastperc.kernels.state import u64


@kernel
def extents(rows: Rows, picks: Array, count: Array, low: Array, high: Array) -> None:
    """Fold the stored values into each column's count of non-zeros, and its range. NaN is in no range."""
    widest_vectors()
    for i in picks:
        start, stop = span(rows, i)
        for p in range(start, stop):
            j, x = entry(rows, i, p)
            count[j] += x != 0
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]


@kernel
def moments(rows: Rows, picks: Array, pivot: Array, total: Array, squares: Array) -> None:
    """Sum each column's non-zeros and their squares, about a pivot that keeps large offsets precise."""
    widest_vectors()
    for i in picks:
        start, stop = span(rows, i)
        for p in range(start, stop):
            j, x = entry(rows, i, p)
            gap = np.float64(x) - pivot[j] if x != 0 else 0.0
            total[j] += gap
            squares[j] += gap * gap


@kernel
def hash_rows(rows: Rows, out: Array) -> None:
    """Add a hash of each row's non-zeros to `out`. NaN counts as 0."""
    widest_vectors()
    for i in range(len(out)):
        total = u64(0)
        start, stop = span(rows, i)
        for p in range(start, stop):
            j, x = entry(rows, i, p)
            bits = np.float64(np.float64(x)).view(np.uint64)
            total += scrambled(scrambled(bits) + j) if abs(x) > 0 else u64(0)
        out[i] += total
