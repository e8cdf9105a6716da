"""The L1 penalty, alone or in the elastic net, charged to a weight only when a row is about to read it.

After each row, every weight is multiplied by `1 - l2` and then shrunk towards 0 by the cumulative
penalty of Tsuruoka, Tsujii and Ananiadou (2009). A run of rows that leave a feature alone has a
closed form, so sparse rows cost in proportion to their non-zeros and give the dense result.
L2 on its own is simpler still: see `Weights.decay`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, Csr, FeatureRows
from fastperc.kernels.jit import helper, kernel
from fastperc.kernels.rows import by_layout, entry, span
from fastperc.kernels.simd import widest_vectors
from fastperc.kernels.state import Gains, u64


class Penalty(NamedTuple):
    l2: float
    l1: Array  # per feature, in the weights' units. Sparse rows take a single value for all
    paid: Array  # per weight: the signed sum of what L1 has taken
    settled: Array  # per feature: the clock up to which it was charged. Dense rows use only the first
    series: Array  # [n]: the sum of (1 - l2)^k for k below n, and the sum of those sums up to n


@helper
def _charge_one(weight: float, paid: float, l1: float, l2: float, clock: int) -> tuple[float, float]:
    """The weight's magnitude after the row at `clock`, and what L1 took from it."""
    size = abs(weight) * (1.0 - l2)
    taken = max(0.0, min(size, (clock + 1) * l1 + math.copysign(1.0, weight) * paid))
    return size - taken, taken


@helper
def _charge_idle(size: float, l1: float, l2: float, series: Array, count: int) -> tuple[float, float, float]:
    """The magnitude after `count` idle rows, what L1 took, and the sum of the magnitudes on the way."""
    if l2 == 0:
        alive = float(count)  # the rows after which some of it is left
        if size <= count * l1:
            alive = np.floor(size / l1) if size > 0 else 0.0
        left = max(0.0, size - count * l1)
        return left, size - left, alive * (size - l1 * (alive + 1) / 2)
    taken = area = 0.0
    while count > 0 and size > 0:
        hop = lived = min(count, len(series) - 1)
        fall = l2 * size + l1
        if fall * series[hop, 0] >= size:  # it reaches 0 on the way: find the last row before that
            lived, dead = 0, hop
            while dead - lived > 1:
                middle = (lived + dead) >> 1
                lived, dead = (middle, dead) if fall * series[middle, 0] < size else (lived, middle)
        area += lived * size - fall * series[lived, 1]
        size -= fall * series[lived, 0]
        taken += lived * l1
        if lived < hop:
            taken += (1.0 - l2) * size
            size = 0.0
        count -= hop
    return size, taken, area


@helper
def _settle_feature(j: np.uint64, penalty: Penalty, weights: Array, sums: Array, clock: int) -> None:
    since = penalty.settled[j]
    l1 = penalty.l1[min(j, u64(len(penalty.l1) - 1))]
    if since == clock:
        return
    penalty.settled[j] = clock
    for k in range(weights.shape[1]):
        weight = weights[j, k]
        sign = math.copysign(1.0, weight)
        first, taken = _charge_one(weight, penalty.paid[j, k], l1, penalty.l2, since)
        size, idle_taken, area = _charge_idle(first, l1, penalty.l2, penalty.series, clock - since - 1)
        weights[j, k] = sign * size
        penalty.paid[j, k] -= sign * (taken + idle_taken)
        if sums.size:
            sums[j, k] += sign * (clock * size - first - area) - since * weight


def _settle_dense(
    rows: Array, i: int, gains: Gains | None, penalty: Penalty, weights: Array, sums: Array, clock: int
) -> None:
    since = penalty.settled[0]
    paid = penalty.paid
    averaged = sums.size > 0
    if since == clock:
        return
    penalty.settled[0] = clock
    for k in range(len(weights)):
        for j in range(rows.shape[1]):
            weight = weights[k, j]
            size, taken = _charge_one(weight, paid[k, j], penalty.l1[j], penalty.l2, since)
            weights[k, j] = math.copysign(size, weight)
            paid[k, j] -= math.copysign(taken, weight)
            if averaged:
                sums[k, j] += since * (math.copysign(size, weight) - weight)


def _settle_sparse(
    rows: Csr, i: int, gains: Gains | None, penalty: Penalty, weights: Array, sums: Array, clock: int
) -> None:
    if i < 0:
        for j in range(rows.shape[1]):
            _settle_feature(u64(j), penalty, weights, sums, clock)
        return
    start, stop = span(rows, i)
    for p in range(start, stop):
        _settle_feature(entry(rows, i, p)[0], penalty, weights, sums, clock)
    if gains is not None:
        for centred in gains.centred:
            _settle_feature(u64(centred), penalty, weights, sums, clock)


settle = by_layout(_settle_dense, _settle_sparse)  # the weights that row i reads; all of them for -1


@kernel
def settle_all(rows: FeatureRows, penalty: Penalty, weights: Array, sums: Array, clock: int) -> None:
    widest_vectors()
    settle(rows, -1, None, penalty, weights, sums, clock)
