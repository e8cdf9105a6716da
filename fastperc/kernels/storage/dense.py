"""A matrix of rows. Beside bytes and whole steps, the weights may be int16 until they fill up."""

from typing import Any

import numpy as np
from numba import types

from fastperc.base.arrays import Array
from fastperc.kernels.jit import by_type, helper
from fastperc.kernels.simd import add_any_order, dot_tile, prefetch, widest_vectors
from fastperc.kernels.state import Gains, Weights, u64

TILE = 5
SHORT_PEAK = 32767 - 255  # one more step still fits in int16
SHORT_WIDTH = 4096  # each of 16 or more int32 lanes sums at most 256 products under 2^23
_dot_one, _dot_tile = dot_tile(1, 16), dot_tile(TILE, 16)


def fetch(rows: Array, i: int) -> None:
    prefetch(rows, i * rows.shape[1], min(rows.shape[1], 8192 // rows.itemsize))


def span(rows: Array, i: int) -> tuple[np.uint64, np.uint64]:
    return u64(0), u64(rows.shape[1])


def entry(rows: Array, i: int, p: np.uint64) -> tuple[np.uint64, float]:
    return p, rows[u64(i), p]


@helper
def dot(rows: Array, i: int, weights: Array, k: int) -> float:
    return _dot_one(rows, (i,), weights, k, ())[0]


@helper
def dots(rows: Array, i: int, coming: int, weights: Array, out: Array) -> None:
    tiled = len(out) - len(out) % TILE
    for k in range(0, tiled, TILE):
        out[k], out[k + 1], out[k + 2], out[k + 3], out[k + 4] = _dot_tile(rows, (i,), weights, k, (coming,))
    for k in range(tiled, len(out)):
        out[k] = _dot_one(rows, (i,), weights, k, (coming,))[0]


@helper
def axpy(rows: Array, i: int, gains: Gains | None, step: float, weights: Array, k: int) -> None:
    widest_vectors()
    own_step = weights.dtype.type(step)
    for j in range(u64(rows.shape[1])):
        if gains is None:
            weights[u64(k), j] += own_step * rows[u64(i), j]
        else:
            weights[u64(k), j] += step * (gains.gain[j] * (rows[u64(i), j] - gains.centre[j]))


@helper
def squared_norm(rows: Array, i: int, gains: Gains | None) -> float:
    widest_vectors()
    total = 0.0
    for j in range(u64(rows.shape[1])):
        x = rows[u64(i), j]
        if gains is None:
            total = add_any_order(total, np.float64(x) * x)
        else:
            total = add_any_order(total, gains.gain[j] * (x - gains.centre[j]) * (x - gains.centre[j]))
    return total


@helper
def centre_dot(rows: Array, gains: Gains, weights: Array, k: int) -> float:
    widest_vectors()
    total = 0.0
    for j in range(len(gains.centre)):
        total = add_any_order(total, gains.centre[j] * weights[u64(k), j])
    return total


def refresh(rows: Array, model: Weights, k: int) -> None:
    if _could_overflow(model.weights, k):
        model.full[0] = True


def _short_could_overflow(weights: Array, k: int) -> np.bool_:
    widest_vectors()
    peak = np.int16(0)
    for j in range(weights.shape[1]):
        peak = max(peak, np.int16(abs(weights[u64(k), j])))
    return peak > SHORT_PEAK


@by_type
def _could_overflow(weights: Any, k: Any) -> Any:
    """Whether one more step could overflow the weights of class k."""
    return _short_could_overflow if weights.dtype == types.int16 else lambda weights, k: False
