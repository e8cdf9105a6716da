"""From numbers to bins, and from bins to the codes of crosses.

Bins lie `[input, row]`, so that a cut runs along contiguous bytes. A cut is `(input, low, high)`, and holds
where `low <= bin <= high`. A row's cell in a cross has one bit for each cut, the first cut's highest.
"""

from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.kernels.jit import helper, kernel
from fastperc.kernels.simd import add_any_order, widest_vectors
from fastperc.kernels.state import Index, u64

BINS = 256
MISSING = 255  # the bin of a missing number
GROUPS = 16  # of bins, on each side of a pair
NO_EDGE = 1e300  # pads the edges, beyond any value
FURTHEST = 5.0  # standard deviations
BAND = 512  # rows that are worked on at a time


class Lookup(NamedTuple):
    """Some crosses of one depth."""

    cuts: Array  # [cross, cut, 3]
    codes: Array  # [cross, cell]


@kernel
def describe(ordered: Array, bins: int, edges: Array, means: Array, scales: Array) -> None:
    """The bin edges, mean and inverse deviation of each row of sorted values, in which NaN comes last."""
    for j in range(len(ordered)):
        values = ordered[j]
        count = len(values)
        while count and values[count - 1] != values[count - 1]:
            count -= 1
        if count:
            _place_edges(values, count, bins, edges[j])
            means[j], scales[j] = _mean_and_scale(values, count)


@helper
def _place_edges(values: Array, count: int, bins: int, edges: Array) -> None:
    """Half by rows and half by distinct values, so that a long tail gets bins too."""
    changes = 0
    for i in range(1, count):
        changes += values[i] != values[i - 1]
    seen = used = last = 0
    for i in range(1, count):
        if values[i] != values[i - 1]:
            reached = seen + 1 if changes < bins else int(bins * (i / count + seen / changes) / 2)
            seen += 1
            if reached > last:
                edges[used] = values[i]
                used += 1
                last = reached


@helper
def _mean_and_scale(values: Array, count: int) -> tuple[float, float]:
    """With the outer half percent at each end brought in, unless only those vary."""
    low, high = values[count // 200], values[count - 1 - count // 200]
    if low == high:
        low, high = values[0], values[count - 1]
    middle = values[count // 2]
    total = squares = 0.0
    for i in range(u64(count)):
        gap = min(max(values[i], low), high) - middle
        total = add_any_order(total, gap)
        squares = add_any_order(squares, gap * gap)
    variance = squares / count - (total / count) ** 2
    return middle + total / count, 1 / np.sqrt(variance) if variance > 0 else 0.0


@kernel
def read_numbers(
    numbers: Array, means: Array, scales: Array, binned: Array, edges: Array, values: Array, bins: Array
) -> None:
    """Fill in the standardised `values` of all columns, and the `bins` of those that are `binned`."""
    widest_vectors()
    for first in range(0, len(numbers), 64):
        start, stop = u64(first), u64(min(first + 64, len(numbers)))
        for i in range(start, stop):
            for j in range(u64(len(means))):
                value = (numbers[i, j] - means[j]) * scales[j]
                values[i, j] = min(max(value, -FURTHEST), FURTHEST) if value == value else 0.0
        for n in range(u64(len(binned))):
            column = u64(binned[n])
            for i in range(start, stop):
                bins[n, i] = _bin_of(numbers[i, column], edges, n)


@helper
def _bin_of(value: float, edges: Array, n: Index) -> np.uint64:
    found = u64(0)
    for power in range(7, -1, -1):  # a binary search, whose branches would be unpredictable
        found |= u64(edges[n, found + u64((1 << power) - 1)] <= value) << u64(power)
    return min(found, u64(MISSING - 1)) if value == value else u64(MISSING)


@helper
def add_cut(cells: Array, bins: Array, j: int, low: int, high: int, start: int, count: int) -> None:
    """Give the cells of so many rows from `start` one more bit."""
    least, reach = np.uint8(low), np.uint8(high - low)
    for i in range(u64(count)):
        cells[i] = cells[i] * 2 + (np.uint8(bins[u64(j), u64(start) + i] - least) <= reach)


@helper
def find_cells(cells: Array, bins: Array, cuts: Array, cross: int, start: int, count: int) -> None:
    for i in range(u64(count)):
        cells[i] = 0
    for d in range(cuts.shape[1]):
        add_cut(cells, bins, cuts[cross, d, 0], cuts[cross, d, 1], cuts[cross, d, 2], start, count)


@kernel
def fill_codes(
    levels: Array,
    bins: Array,
    last_bins: Array,
    pairs: Array,
    groups: Array,
    lookups: tuple[Lookup, Lookup],
    band: Array,
    out: Array,
) -> None:
    """Each row's code in each slot: levels, bins, pairs, crosses. `band` is room for `BAND` rows, `[slot, row]`."""
    widest_vectors()
    for start in range(0, len(out), BAND):
        count = min(BAND, len(out) - start)
        first = u64(start)
        slot = u64(0)
        for n in range(u64(len(levels))):
            for i in range(u64(count)):
                band[slot, i] = levels[n, first + i]
            slot += u64(1)
        for n in range(u64(len(last_bins))):
            last = last_bins[n]
            for i in range(u64(count)):
                band[slot, i] = min(bins[n, first + i], last)
            slot += u64(1)
        for n in range(u64(len(pairs))):
            a, b = u64(pairs[n, 0]), u64(pairs[n, 1])
            for i in range(u64(count)):
                band[slot, i] = groups[a, bins[a, first + i]] * GROUPS + groups[b, bins[b, first + i]]
            slot += u64(1)
        for lookup in lookups:
            for cross in range(len(lookup.cuts)):
                find_cells(band[slot], bins, lookup.cuts, cross, start, count)
                for i in range(u64(count)):
                    band[slot, i] = lookup.codes[u64(cross), band[slot, i]]
                slot += u64(1)
        for i in range(u64(count)):
            for n in range(slot):
                out[first + i, n] = band[n, i]


@kernel
def list_cells(bins: Array, cuts: Array, cells: Array, counts: Array, found: Array, sizes: Array) -> None:
    """List in `found[cross, : sizes[cross]]` the cells that rows fall in. If it is too short, the fuller ones.

    `cells` is room for a cell a row, and `counts` holds a 0 for each cell.
    """
    widest_vectors()
    for cross in range(len(cuts)):
        find_cells(cells, bins, cuts, cross, 0, len(cells))
        used = u64(0)
        for i in range(u64(len(cells))):
            cell = cells[i]
            cells[used] = cell
            used += u64(counts[cell] == 0)
            counts[cell] += 1
        least = 1
        while _as_full(cells, used, counts, least + 1) > found.shape[1]:
            least += 1
        size = 0
        for wanted_fuller in (True, False):
            for n in range(used):
                count = counts[cells[n]]
                if size < found.shape[1] and count >= least and (count > least) == wanted_fuller:
                    found[cross, size] = cells[n]
                    size += 1
        sizes[cross] = size
        for n in range(used):
            counts[cells[n]] = 0


@helper
def _as_full(cells: Array, used: np.uint64, counts: Array, least: int) -> int:
    total = 0
    for n in range(used):
        total += counts[cells[n]] >= least
    return total
