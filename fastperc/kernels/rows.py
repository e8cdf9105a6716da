"""All that the loops know about storage. A new storage is one more set of these operations.

Weights lie as their rows read them best: `[class, feature]` beside dense rows, and
`[feature, class]` beside sparse ones, where one non-zero then touches one cache line.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastperc.arrays import Array, Csr
from fastperc.kernels.jit import by_type, helper
from fastperc.kernels.simd import add_any_order, dot_tile, prefetch, row_mixer, widest_vectors

u64 = np.uint64  # Numba tests a signed index for being negative, which stops vectorisation
TILE = 5
# Whole steps on byte rows keep the weights whole, and int16 then holds them in a quarter of the space.
SHORT_PEAK = 32767 - 255  # one more step still fits
SHORT_WIDTH = 4096  # each of 16 or more int32 lanes sums at most 256 products under 2^23
_dot_one, _dot_tile = dot_tile(1, 16), dot_tile(TILE, 16)
_mix = row_mixer(16)


class Gains(NamedTuple):
    """Per-column scaling, folded into the update: a step adds `gain * (x - centre)` to the weights."""

    gain: Array
    centre: Array
    centred: Array  # the columns whose centre is not 0, in rising order


def by_storage(dense: Any, sparse: Any) -> Any:
    def choose(rows: Any, *args: Any) -> Any:
        return dense if isinstance(rows, types.Array) else sparse

    return by_type(choose)


# Dense rows


def _dense_fetch(rows: Array, i: int) -> None:
    prefetch(rows, i * rows.shape[1], min(rows.shape[1], 8192 // rows.itemsize))


def _dense_look_ahead(rows: Array, later: int, soon: int, weights: Array) -> None:
    pass


def _dense_span(rows: Array, i: int) -> tuple[Any, Any]:
    return u64(0), u64(rows.shape[1])


def _dense_entry(rows: Array, i: int, p: Any) -> tuple[Any, Any]:
    return p, rows[u64(i), p]


def _dense_cell(rows: Array, k: int, j: int) -> tuple[Any, Any]:
    return u64(k), u64(j)


@helper
def dense_dot(rows: Array, i: int, weights: Array, k: int) -> float:
    return _dot_one(rows, (i,), weights, k, ())[0]


def _dense_dots(rows: Array, i: int, coming: int, weights: Array, out: Array) -> None:
    tiled = len(out) - len(out) % TILE
    for k in range(0, tiled, TILE):
        out[k], out[k + 1], out[k + 2], out[k + 3], out[k + 4] = _dot_tile(rows, (i,), weights, k, (coming,))
    for k in range(tiled, len(out)):
        out[k] = _dot_one(rows, (i,), weights, k, (coming,))[0]


def _dense_add_centre(rows: Array, gains: Gains, step: float, weights: Array, k: int) -> None:
    pass


def _dense_shifted(rows: Array, gains: Gains, j: int, x: float) -> float:
    return x - gains.centre[j]


def _dense_norm_of_gaps(rows: Array, i: int, gains: Gains) -> float:
    return 0.0


def _dense_centre_dot(rows: Array, gains: Gains, weights: Array, k: int) -> float:
    widest_vectors()
    total = 0.0
    for j in range(len(gains.centre)):
        total = add_any_order(total, gains.centre[j] * weights[u64(k), j])
    return total


# Sparse rows. Only columns that are mostly non-zero are ever centred, so a pass over the centred
# columns costs no more than two average rows.


def _sparse_fetch(rows: Csr, i: int) -> None:
    count = min(rows.starts[i + 1] - rows.starts[i], 512)
    prefetch(rows.values, rows.starts[i], count)
    prefetch(rows.indices, rows.starts[i], count)


def _sparse_look_ahead(rows: Csr, later: int, soon: int, weights: Array) -> None:
    """Start loading where row `later` lies and, if the weights outgrow the caches, those of row `soon`."""
    prefetch(rows.starts, later, 2)
    if weights.size > 1 << 19:
        for p in range(u64(rows.starts[soon]), u64(rows.starts[soon + 1])):
            prefetch(weights, rows.indices[p] * weights.shape[1], 1)


def _sparse_span(rows: Csr, i: int) -> tuple[Any, Any]:
    return u64(rows.starts[i]), u64(rows.starts[i + 1])


def _sparse_entry(rows: Csr, i: int, p: Any) -> tuple[Any, Any]:
    return u64(rows.indices[p]), rows.values[p]


def _sparse_cell(rows: Csr, k: int, j: int) -> tuple[Any, Any]:
    return u64(j), u64(k)


def _sparse_dots(rows: Csr, i: int, coming: int, weights: Array, out: Array) -> None:
    if len(out) > 1:
        fetch(rows, coming)
        _mix(rows.values, rows.indices, rows.starts[i], rows.starts[i + 1], weights, out)
        return
    values, indices, flat = rows.values, rows.indices, weights.flat
    p, stop, ahead = u64(rows.starts[i]), u64(rows.starts[i + 1]), rows.starts[coming]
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


def _sparse_add_centre(rows: Csr, gains: Gains, step: float, weights: Array, k: int) -> None:
    for j in gains.centred:
        weights[j, k] -= step * (gains.gain[j] * gains.centre[j])


def _sparse_shifted(rows: Csr, gains: Gains, j: int, x: float) -> float:
    return x


def _sparse_norm_of_gaps(rows: Csr, i: int, gains: Gains) -> float:
    total, p, stop = 0.0, rows.starts[i], rows.starts[i + 1]
    for j in gains.centred:
        while p < stop and rows.indices[p] < j:
            p += 1
        if p == stop or rows.indices[p] != j:
            total += gains.gain[j] * gains.centre[j] * gains.centre[j]
    return total


def _sparse_centre_dot(rows: Csr, gains: Gains, weights: Array, k: int) -> float:
    total = 0.0
    for j in gains.centred:
        total += gains.centre[j] * weights[j, k]
    return total


fetch = by_storage(_dense_fetch, _sparse_fetch)  # (rows, i): start loading row i
look_ahead = by_storage(_dense_look_ahead, _sparse_look_ahead)  # (rows, later, soon, weights)
span = by_storage(_dense_span, _sparse_span)  # (rows, i): the range of positions p in row i
entry = by_storage(_dense_entry, _sparse_entry)  # (rows, i, p): the column and the value at p
cell = by_storage(_dense_cell, _sparse_cell)  # (rows, k, j): the index of a weight
dots = by_storage(_dense_dots, _sparse_dots)  # (rows, i, coming, weights, out): with every class
centre_dot = by_storage(_dense_centre_dot, _sparse_centre_dot)  # (rows, gains, weights, k)
# Dense rows are centred value by value, sparse rows in a pass of their own.
_shifted = by_storage(_dense_shifted, _sparse_shifted)
_add_centre = by_storage(_dense_add_centre, _sparse_add_centre)
_norm_of_gaps = by_storage(_dense_norm_of_gaps, _sparse_norm_of_gaps)


@helper
def axpy(rows: Any, i: int, gains: Gains | None, step: float, weights: Array, k: int) -> None:
    """Add `step` times row i, scaled, to the weights of class k."""
    widest_vectors()
    own_step = weights.dtype.type(step)
    start, stop = span(rows, i)
    for p in range(start, stop):
        j, x = entry(rows, i, p)
        if gains is None:
            weights[cell(rows, k, j)] += own_step * x
        else:
            weights[cell(rows, k, j)] += step * (gains.gain[j] * _shifted(rows, gains, j, x))
    if gains is not None:
        _add_centre(rows, gains, step, weights, k)


def _short_is_full(weights: Array, k: int) -> Any:
    widest_vectors()
    peak = np.int16(0)
    for j in range(weights.shape[1]):
        peak = max(peak, np.int16(abs(weights[u64(k), j])))
    return peak > SHORT_PEAK


@by_type
def is_full(weights: Any, k: Any) -> Any:
    """Whether one more step could overflow the weights of class k."""
    return _short_is_full if weights.dtype == types.int16 else lambda weights, k: False


@helper
def squared_norm(rows: Any, i: int, gains: Gains | None) -> float:
    """Of row i, scaled."""
    widest_vectors()
    total = 0.0
    start, stop = span(rows, i)
    for p in range(start, stop):
        j, x = entry(rows, i, p)
        if gains is None:
            total = add_any_order(total, np.float64(x) * x)
        else:
            total = add_any_order(total, gains.gain[j] * (x - gains.centre[j]) * (x - gains.centre[j]))
    if gains is not None:
        total += _norm_of_gaps(rows, i, gains)
    return total
