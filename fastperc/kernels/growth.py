"""Choosing the cuts of crosses, and the pairs, by the errors that they could explain. See `bins.py` for the terms."""

import math
from typing import NamedTuple

import numpy as np
from numba import intp

from fastperc.base.arrays import Array
from fastperc.kernels.bins import BINS, GROUPS, MISSING, add_cut
from fastperc.kernels.jit import helper, kernel
from fastperc.kernels.order import scrambled
from fastperc.kernels.simd import widest_vectors
from fastperc.kernels.state import u64

_ONE = 2.0**16  # in fixed point, a row's gradient and curvature share one int64, and one addition sums both
_RIDGE = 5.0  # on the curvature of a cell
_SHRINK = 0.25  # the share of its Newton step that a cross takes
_CHANCE = 0.8  # about the squared gradient, per unit of curvature, that a cell has by chance


class Draws(NamedTuple):
    """What random cuts are drawn from."""

    bins: Array
    urn: Array  # inputs, each as often as it deserves to be drawn
    unordered: Array  # flags the inputs whose bins are categories
    state: Array  # one uint64


class Scratch(NamedTuple):
    cells: Array  # uint16, by row
    tried: Array  # uint16, by row of the window
    errors: Array  # int64, by row of the window
    sums: Array  # int64, [4, cell]
    steps: Array  # by cell


@kernel
def count_groups(bins: Array, groups: Array, labels: Array, counts: Array) -> None:
    """Add the rows to `counts[input, group, class]`."""
    for j in range(u64(len(bins))):
        for i in range(u64(len(labels))):
            counts[j, groups[j, bins[j, i]], u64(labels[i])] += 1


@helper
def _below(draws: Draws, count: int) -> int:
    draws.state[0] += u64(0x9E3779B97F4A7C15)
    return intp((scrambled(draws.state[0]) >> u64(32)) * u64(count) >> u64(32))


@helper
def _draw_cut(draws: Draws, cuts: Array, cross: int, depth: int) -> tuple[int, int, int]:
    """One that parts two random rows and, if a few attempts find such, that the cross does not have yet."""
    j = low = high = 0
    for _ in range(8):
        j = draws.urn[_below(draws, len(draws.urn))]
        one = other = intp(draws.bins[j, _below(draws, draws.bins.shape[1])])
        for _ in range(32):
            other = intp(draws.bins[j, _below(draws, draws.bins.shape[1])])
            if other != one:
                break
        if draws.unordered[j]:
            low = high = other if _below(draws, 2) else one
        else:
            low = 0
            high = MISSING - 1 if max(one, other) == MISSING else min(one, other) + _below(draws, abs(one - other))
        is_new = True
        for d in range(depth):
            if cuts[cross, d, 0] == j and cuts[cross, d, 1] == low and cuts[cross, d, 2] == high:
                is_new = False
        if is_new:
            break
    return j, low, high


@kernel
def draw_cuts(draws: Draws, cuts: Array, kept: int) -> None:
    """Fill each cross with random cuts, after its first `kept`."""
    for cross in range(len(cuts)):
        for d in range(kept, cuts.shape[1]):
            cuts[cross, d, 0], cuts[cross, d, 1], cuts[cross, d, 2] = _draw_cut(draws, cuts, cross, d)


@helper
def _pack_errors(odds: Array, labels: Array, k: int, start: int, errors: Array) -> None:
    for i in range(u64(len(errors))):
        row = u64(start) + i
        chance = 1 - 1 / (1 + odds[u64(k), row])
        gradient = (1.0 if labels[row] == k else 0.0) - chance
        errors[i] = (np.int64(np.int32(gradient * _ONE)) << 32) + np.int32(chance * (1 - chance) * _ONE)


@helper
def _unpacked(total: int) -> tuple[float, float]:
    """The gradient and the curvature."""
    return (total >> 32) / _ONE, (total & 0xFFFFFFFF) / _ONE


@helper
def _sum_by_cell(cells: Array, errors: Array, sums: Array, count: int) -> None:
    """Into `sums[0]`. Rows take turns among four tallies, so that those of one cell need not wait for one another."""
    for cell in range(u64(count)):
        sums[0, cell] = sums[1, cell] = sums[2, cell] = sums[3, cell] = 0
    first, second, third, fourth = sums[0], sums[1], sums[2], sums[3]
    for n in range(u64(len(errors) // 4)):
        i = u64(4) * n
        first[cells[i]] += errors[i]
        second[cells[i + u64(1)]] += errors[i + u64(1)]
        third[cells[i + u64(2)]] += errors[i + u64(2)]
        fourth[cells[i + u64(3)]] += errors[i + u64(3)]
    for last in range(len(errors) - len(errors) % 4, len(errors)):
        first[cells[last]] += errors[last]
    for cell in range(u64(count)):
        first[cell] += second[cell] + third[cell] + fourth[cell]


@helper
def _merit(sums: Array, count: int, chance: float) -> float:
    total = 0.0
    for cell in range(u64(count)):
        gradient, curvature = _unpacked(sums[0, cell])
        total += (gradient * gradient - chance * curvature) / (curvature + _RIDGE)
    return total


@kernel
def grow(draws: Draws, labels: Array, odds: Array, tries: int, scratch: Scratch, cuts: Array) -> None:
    """Fill `cuts` with crosses whose every cut is the best of some `tries`, on a window of the rows.

    As in boosting, each cross then takes a step on the `odds` of one class against the rest, `[class, row]`, so
    that the next looks for other errors. Those odds serve nothing else.
    """
    widest_vectors()
    cells, tried, errors, sums, steps = scratch
    rows, window = len(labels), len(errors)
    for cross in range(len(cuts)):
        k = 1 if len(odds) == 2 else intp(labels[_below(draws, rows)])
        start = _below(draws, rows - window + 1)
        _pack_errors(odds, labels, k, start, errors)
        for i in range(u64(rows)):
            cells[i] = 0
        for d in range(cuts.shape[1]):
            best = -1.0
            for attempt in range(tries):
                if cross and attempt < tries // 4:  # a cut that served once is likely to serve again
                    earlier, place = _below(draws, cross), _below(draws, cuts.shape[1])
                    j, low, high = cuts[earlier, place, 0], cuts[earlier, place, 1], cuts[earlier, place, 2]
                else:
                    j, low, high = _draw_cut(draws, cuts, cross, d)
                for i in range(u64(window)):
                    tried[i] = cells[u64(start) + i]
                add_cut(tried, draws.bins, j, low, high, start, window)
                _sum_by_cell(tried, errors, sums, 2 << d)
                merit = _merit(sums, 2 << d, 0.0)
                if merit > best:
                    best = merit
                    cuts[cross, d, 0], cuts[cross, d, 1], cuts[cross, d, 2] = j, low, high
            add_cut(cells, draws.bins, cuts[cross, d, 0], cuts[cross, d, 1], cuts[cross, d, 2], 0, rows)
        _sum_by_cell(cells[start:], errors, sums, len(steps))
        for cell in range(len(steps)):
            gradient, curvature = _unpacked(sums[0, cell])
            steps[cell] = math.exp(min(max(_SHRINK * gradient / (curvature + _RIDGE), -5.0), 5.0))
        for i in range(u64(rows)):
            odds[u64(k), i] *= steps[cells[i]]


@kernel
def sum_errors(bins: Array, labels: Array, odds: Array, k: int, scratch: Scratch, out: Array) -> None:
    """The gradient and the curvature on class k, as `out[input, bin]`."""
    widest_vectors()
    _pack_errors(odds, labels, k, 0, scratch.errors)
    for j in range(len(out)):
        _sum_by_cell(bins[j], scratch.errors, scratch.sums, BINS)
        for n in range(BINS):
            out[j, n, 0], out[j, n, 1] = _unpacked(scratch.sums[0, n])


@kernel
def rate_pairs(grouped: Array, labels: Array, odds: Array, k: int, scratch: Scratch, merits: Array) -> None:
    """How much of the error on class k each pair of grouped inputs explains, beyond chance."""
    widest_vectors()
    _pack_errors(odds, labels, k, 0, scratch.errors)
    for a in range(u64(len(grouped))):
        for b in range(a):
            for i in range(u64(len(labels))):
                scratch.cells[i] = grouped[a, i] * GROUPS + grouped[b, i]
            _sum_by_cell(scratch.cells, scratch.errors, scratch.sums, GROUPS * GROUPS)
            merits[a, b] = _merit(scratch.sums, GROUPS * GROUPS, _CHANCE)
