"""Rows of codes: a few dense values, one feature that is on in each slot, and perhaps sparse features after those.

No column is centred, and all features of a slot have the gain of its first.
"""

from typing import Any

import numpy as np

from fastperc.base.arrays import Array, Coded
from fastperc.kernels.jit import helper
from fastperc.kernels.simd import code_mixer, dot_tile, prefetch
from fastperc.kernels.state import Gains, Index, u64

_dot_values = dot_tile(1, 16)
_mix_few, _mix_many = code_mixer(8), code_mixer(32)


@helper
def _slots(rows: Coded) -> np.uint64:
    return u64(len(rows.bases) - 1)


@helper
def _feature(rows: Coded, i: int, slot: Index) -> Index:
    return u64(rows.bases[slot]) + u64(rows.codes[u64(i), slot])


@helper
def _rest_span(rows: Coded, i: int) -> tuple[np.uint64, np.uint64]:
    if not len(rows.rest.values):
        return u64(0), u64(0)
    return u64(rows.rest.starts[i]), u64(rows.rest.starts[i + 1])


@helper
def _rest_feature(rows: Coded, p: Index) -> Index:
    return u64(rows.bases[_slots(rows)]) + u64(rows.rest.indices[p])


@helper
def fetch(rows: Coded, i: int) -> None:
    prefetch(rows.codes, i * rows.codes.shape[1], len(rows.bases) + 31)  # a row may start anywhere in a line
    prefetch(rows.values, i * rows.values.shape[1], min(rows.values.shape[1], 256) + 15)


def span(rows: Coded, i: int) -> tuple[np.uint64, np.uint64]:
    start, stop = _rest_span(rows, i)
    return u64(0), u64(rows.values.shape[1]) + _slots(rows) + (stop - start)


def entry(rows: Coded, i: int, p: np.uint64) -> tuple[np.uint64, float]:
    dense = u64(rows.values.shape[1])
    if p < dense:
        return p, np.float64(rows.values[i, p])
    if p - dense < _slots(rows):
        return _feature(rows, i, p - dense), 1.0
    place = u64(rows.rest.starts[i]) + (p - dense - _slots(rows))
    return _rest_feature(rows, place), np.float64(rows.rest.values[place])


def dots(rows: Coded, i: int, coming: int, weights: Array, out: Array) -> None:
    fetch(rows, coming)
    if len(out) == 1:
        # The weights of a lone class lie end to end, as they do beside dense rows.
        out[0] = _dot_values(rows.values, (i,), weights, 0, ())[0] + _slot_sum(rows, i, weights)
    elif len(out) <= 8:
        _mix_few(rows.values, rows.codes, rows.bases, i, weights, out)
    else:
        _mix_many(rows.values, rows.codes, rows.bases, i, weights, out)
    start, stop = _rest_span(rows, i)
    for p in range(start, stop):
        j = _rest_feature(rows, p)
        for k in range(u64(len(out))):
            out[k] += rows.rest.values[p] * weights[j, k]


@helper
def _slot_sum(rows: Coded, i: int, weights: Array) -> float:
    flat: Any = weights.flat
    a = b = c = d = 0.0  # four sums, so that one addition need not wait for the last
    slot = u64(0)
    while slot + u64(4) <= _slots(rows):
        a += flat[_feature(rows, i, slot)]
        b += flat[_feature(rows, i, slot + u64(1))]
        c += flat[_feature(rows, i, slot + u64(2))]
        d += flat[_feature(rows, i, slot + u64(3))]
        slot += u64(4)
    for last in range(slot, _slots(rows)):
        a += flat[_feature(rows, i, last)]
    return (a + b) + (c + d)


def axpy(rows: Coded, i: int, gains: Gains, step: float, weights: Array, k: int) -> None:
    for j in range(u64(rows.values.shape[1])):
        weights[j, u64(k)] += step * (gains.gain[j] * rows.values[u64(i), j])
    for slot in range(_slots(rows)):
        weights[_feature(rows, i, slot), u64(k)] += step * gains.gain[rows.bases[slot]]
    start, stop = _rest_span(rows, i)
    for p in range(start, stop):
        feature = _rest_feature(rows, p)
        weights[feature, u64(k)] += step * (gains.gain[feature] * rows.rest.values[p])


def squared_norm(rows: Coded, i: int, gains: Gains) -> float:
    total = 0.0
    for j in range(u64(rows.values.shape[1])):
        total += gains.gain[j] * rows.values[i, j] * rows.values[i, j]
    for slot in range(_slots(rows)):
        total += gains.gain[rows.bases[slot]]
    start, stop = _rest_span(rows, i)
    for p in range(start, stop):
        total += gains.gain[_rest_feature(rows, p)] * rows.rest.values[p] * rows.rest.values[p]
    return total


def centre_dot(rows: Coded, gains: Gains, weights: Array, k: int) -> float:
    return 0.0
