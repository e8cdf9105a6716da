"""A matrix of rows. Beside bytes and whole steps, the weights may be int16 until they fill up."""

from typing import Any

import numpy as np
from numba import types

from fastperc.base.arrays import Array
from fastperc.kernels.jit import by_type, helper
from fastperc.kernels.simd import dot_tile, prefetch, sum_of_squares, vector_dot
from fastperc.kernels.state import Gains, Weights, u64

TILE = 5
SHORT_PEAK = 32767 - 255  # one more step still fits in int16
_LEAST_ROOM = 8  # steps; with less, looking at the weights so often would cost more than widening them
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
    own_step = weights.dtype.type(step)
    for j in range(u64(rows.shape[1])):
        if gains is None:
            weights[u64(k), j] += own_step * rows[u64(i), j]
        else:
            weights[u64(k), j] += step * (gains.gain[j] * (rows[u64(i), j] - gains.centre[j]))


@helper
def squared_norm(rows: Array, i: int, gains: Gains | None) -> float:
    if gains is None:
        return sum_of_squares(rows, i, None, None)
    return sum_of_squares(rows, i, gains.gain, gains.centre)


@helper
def centre_dot(rows: Array, gains: Gains, weights: Array, k: int) -> float:
    return vector_dot(gains.centre, weights, k)


def _count_step(model: Weights) -> None:
    """Look at the weights only when the steps that surely fitted are used up."""
    model.room[0] -= 1
    if model.room[0] == 0:
        peak = np.int16(0)
        flat: Any = model.weights.flat
        for j in range(u64(model.weights.size)):
            peak = max(peak, np.int16(abs(flat[j])))
        room = (SHORT_PEAK - peak) // 255
        model.room[0] = room if room >= _LEAST_ROOM else 0


@by_type
def _count_if_short(model: Any) -> Any:
    return _count_step if model[0].dtype == types.int16 else lambda model: None


def refresh(rows: Array, model: Weights, k: int) -> None:
    """Any change counts as a step, as does the start of a call. That only brings the next look forward."""
    _count_if_short(model)
