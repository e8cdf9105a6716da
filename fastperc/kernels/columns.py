"""Column statistics. They skip zeros and run in row order, so storage and chunking cannot change them."""

from typing import Any

import numpy as np

from fastperc.arrays import Array
from fastperc.kernels.jit import kernel
from fastperc.kernels.rows import entry, span
from fastperc.kernels.simd import widest_vectors


@kernel
def extents(rows: Any, picks: Array, count: Array, low: Array, high: Array) -> None:
    """Fold the rows into each column's count of non-zeros, and its range stretched to include 0."""
    widest_vectors()
    for i in picks:
        start, stop = span(rows, i)
        for p in range(start, stop):
            j, x = entry(rows, i, p)
            count[j] += x != 0
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]


@kernel
def moments(rows: Any, picks: Array, pivot: Array, total: Array, squares: Array) -> None:
    """Sum each column's non-zeros and their squares, about a pivot that keeps large offsets precise."""
    widest_vectors()
    for i in picks:
        start, stop = span(rows, i)
        for p in range(start, stop):
            j, x = entry(rows, i, p)
            gap = np.float64(x) - pivot[j] if x != 0 else 0.0
            total[j] += gap
            squares[j] += gap * gap
