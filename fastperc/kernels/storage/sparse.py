"""Compressed sparse rows.

Only columns that are mostly non-zero are ever centred, so a pass over the centred columns costs no more
than two average rows.
"""

import numpy as np

from fastperc.base.arrays import Array, Csr
from fastperc.kernels.jit import helper
from fastperc.kernels.simd import prefetch, row_mixer
from fastperc.kernels.state import Gains, u64

_mix = row_mixer(16)


@helper
def fetch(rows: Csr, i: int) -> None:
    count = min(rows.starts[i + 1] - rows.starts[i], 512)
    prefetch(rows.values, rows.starts[i], count)
    prefetch(rows.indices, rows.starts[i], count)


def look_ahead(rows: Csr, later: int, soon: int, weights: Array) -> None:
    """Start loading where row `later` lies and, if the weights outgrow the caches, those of row `soon`."""
    prefetch(rows.starts, later, 2)
    if weights.size > 1 << 19:
        for p in range(u64(rows.starts[soon]), u64(rows.starts[soon + 1])):
            prefetch(weights, rows.indices[p] * weights.shape[1], 1)


def span(rows: Csr, i: int) -> tuple[np.uint64, np.uint64]:
    return u64(rows.starts[i]), u64(rows.starts[i + 1])


def entry(rows: Csr, i: int, p: np.uint64) -> tuple[np.uint64, float]:
    return u64(rows.indices[p]), rows.values[p]


@helper
def dots(rows: Csr, i: int, coming: int, weights: Array, out: Array) -> None:
    if len(out) > 1:
        fetch(rows, coming)
        _mix(rows.values, rows.indices, rows.starts[i], rows.starts[i + 1], weights, out)
        return
    values, indices = rows.values, rows.indices
    flat = weights.flat
    p, stop = u64(rows.starts[i]), u64(rows.starts[i + 1])
    ahead = rows.starts[coming]
    even = odd = 0.0  # two sums, so that one addition need not wait for the last
    while p + u64(8) <= stop:
        prefetch(values, ahead, 1)
        prefetch(indices, ahead, 1)
        for _ in range(4):
            even += values[p] * flat[indices[p]]
            odd += values[p + u64(1)] * flat[indices[p + u64(1)]]
            p += u64(2)
        ahead += 8
    prefetch(values, ahead, 9)
    prefetch(indices, ahead, 9)
    for rest in range(p, stop):
        even += values[rest] * flat[indices[rest]]
    out[0] = even + odd


@helper
def axpy(rows: Csr, i: int, gains: Gains | None, step: float, weights: Array, k: int) -> None:
    for p in range(u64(rows.starts[i]), u64(rows.starts[i + 1])):
        j = u64(rows.indices[p])
        if gains is None:
            weights[j, u64(k)] += step * rows.values[p]
        else:
            weights[j, u64(k)] += step * (gains.gain[j] * rows.values[p])
    if gains is not None:
        for centred in gains.centred:
            weights[centred, k] -= step * (gains.gain[centred] * gains.centre[centred])


@helper
def squared_norm(rows: Csr, i: int, gains: Gains | None) -> float:
    total = 0.0
    for p in range(u64(rows.starts[i]), u64(rows.starts[i + 1])):
        j, x = u64(rows.indices[p]), rows.values[p]
        if gains is None:
            total += np.float64(x) * x
        else:
            total += gains.gain[j] * (x - gains.centre[j]) * (x - gains.centre[j])
    if gains is not None:
        total += _norm_of_zeros(rows, i, gains)
    return total


@helper
def _norm_of_zeros(rows: Csr, i: int, gains: Gains) -> float:
    """What the centred columns that row i does not store add to its squared norm."""
    total = 0.0
    p, stop = rows.starts[i], rows.starts[i + 1]
    for j in gains.centred:
        while p < stop and rows.indices[p] < j:
            p += 1
        if p == stop or rows.indices[p] != j:
            total += gains.gain[j] * gains.centre[j] * gains.centre[j]
    return total


@helper
def centre_dot(rows: Csr, gains: Gains, weights: Array, k: int) -> float:
    total = 0.0
    for j in gains.centred:
        total += gains.centre[j] * weights[j, k]
    return total
