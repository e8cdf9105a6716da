"""What the labels shape: which inputs count, and which are crossed, at which cuts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, frozen
from fastperc.base.stored import need, need_array
from fastperc.features.crosses.inputs import Inputs
from fastperc.kernels.bins import BINS, GROUPS, MISSING, Lookup, list_cells
from fastperc.kernels.growth import Draws, Scratch, count_groups, draw_cuts, grow, rate_pairs, sum_errors

MOST_INPUTS = 64  # that are binned and crossed: those that tell most about the label
COARSE_CROSSES, COARSE_DEPTH = 48, 6
FINE_CROSSES = 64  # twice as many for more than two classes
FINE_DEPTHS = 8, 14  # the least and the most; it grows with the rows
PAIRS = 8
_PAIRED_INPUTS = 24
_TRIES = 12  # for each cut of a coarse cross; half as many on few rows, where the best is mostly luck
_FEW_ROWS = 1500
_WINDOW = 4096  # the fewest rows by which a cut is judged
_INHERITED = 3  # cuts that a fine cross takes from a coarse one
_FINE_WEIGHTS = 1 << 22  # classes times cells, over all fine crosses
_URN = 1024
_QUANTILE_GROUPS = 8
_EMPHASES = 0.6, 20.0  # the least and the most
_ROUGH = 1.5  # standard errors, from which on each adds so much emphasis:
_PER_ERROR = 8.0
_BIN_RIDGE = 0.3
_MOST_CROSSES = 1024  # in a model file


@dataclass(frozen=True)
class Grids:
    """Crosses of one depth. Each has a feature for every listed cell, after one that all other cells share."""

    cuts: Array  # [cross, cut, 3]
    cells: Array  # of one cross after another
    counts: Array  # of each cross's cells

    @classmethod
    def none(cls) -> "Grids":
        return cls(np.zeros((0, 1, 3), np.int64), np.zeros(0, np.uint16), np.zeros(0, np.int64))

    @classmethod
    def of(cls, cuts: Array, bins: Array, most: int) -> "Grids":
        """With the cells that these rows fall in, or the `most` fullest of each cross."""
        rows, possible = bins.shape[1], 1 << cuts.shape[1]
        found = np.empty((len(cuts), min(most, rows, possible)), np.uint16)
        counts = np.empty(len(cuts), np.int64)
        list_cells(bins, cuts, np.empty(rows, np.uint16), np.zeros(possible, np.int32), found, counts)
        return cls(cuts, np.concatenate([own[:count] for own, count in zip(found, counts, strict=True)]), counts)

    @cached_property
    def cells_by_cross(self) -> list[Array]:
        stops = np.cumsum(self.counts).tolist()
        return [self.cells[stop - count : stop] for stop, count in zip(stops, self.counts.tolist(), strict=True)]

    @cached_property
    def lookup(self) -> Lookup:
        codes = np.zeros((len(self.cuts), 1 << self.cuts.shape[1]), np.uint16)
        numbers = np.arange(1, codes.shape[1] + 1, dtype=np.uint16)
        for own, cells in zip(codes, self.cells_by_cross, strict=True):
            own.put(cells, numbers[: len(cells)])
        return Lookup(frozen(self.cuts), frozen(codes))

    def check(self, inputs: int) -> None:
        need_array(self.cuts, "the cuts", None, None, 3, dtypes=[np.int64])
        count, depth, _ = self.cuts.shape
        need(count <= _MOST_CROSSES and 0 < depth <= FINE_DEPTHS[1], "the cuts")
        need(((self.cuts >= 0) & (self.cuts < [inputs, BINS, BINS])).all(), "the cuts")
        need((self.cuts[..., 1] <= self.cuts[..., 2]).all(), "the cuts")
        need_array(self.counts, "the cells", count, dtypes=[np.int64], below=(1 << depth) + 1)
        need_array(self.cells, "the cells", int(self.counts.sum()), dtypes=[np.uint16], below=1 << depth)


class Grown(NamedTuple):
    inputs: Inputs  # with bins for the quantities that count
    bins: Array  # of those inputs
    emphasis: Array
    groups: Array
    pairs: Array
    coarse: Grids
    fine: Grids


def grown(inputs: Inputs, bins: Array, labels: Array, learned: Array, classes: int, seed: int) -> Grown:
    """`learned` are the rows whose labels may be seen, in random order."""
    seen, labels = bins.take(learned, axis=1), labels[learned].astype(np.int32)
    groups, information = _grouped(seen, inputs.unordered, labels, classes)
    best = np.argsort(-information, kind="stable")[:MOST_INPUTS]
    quantities = best[best < len(inputs.binned)]
    kept = np.concatenate([quantities, np.arange(len(inputs.binned), inputs.count)])
    places = np.zeros(inputs.count, np.int64)
    places[kept] = np.arange(len(kept))
    inputs, bins, seen, groups = inputs.with_bins_for(quantities), bins[kept], seen[kept], groups[kept]

    worth = np.cumsum(np.sqrt(information[best]))
    urn = places[best][np.searchsorted(worth / worth[-1], (np.arange(_URN) + 0.5) / _URN)]
    draws = Draws(seen, urn, inputs.unordered, np.array([seed], np.uint64))
    rows = len(labels)
    counts = np.bincount(labels, minlength=classes)
    odds = np.repeat(((counts + 0.5) / (rows - counts + 0.5))[:, None], rows, axis=1)
    coarse = np.zeros((COARSE_CROSSES, COARSE_DEPTH, 3), np.int64)
    tries = _TRIES // 2 if bins.shape[1] < _FEW_ROWS else _TRIES
    grow(draws, labels, odds, tries, _scratch(rows, min(rows, max(_WINDOW, rows // 4))), coarse)
    k = 1 if classes == 2 else int(counts.argmax())  # the class whose errors stand for all
    pairs = _best_pairs(seen, groups, places[best][:_PAIRED_INPUTS], labels, odds, k)
    emphasis = _emphasis(seen[: len(quantities)], labels, odds, k)

    count = FINE_CROSSES if classes == 2 else 2 * FINE_CROSSES
    fine = np.zeros((count, np.clip(bins.shape[1].bit_length() + 2, *FINE_DEPTHS), 3), np.int64)
    fine[:, :_INHERITED] = coarse[np.arange(count) % len(coarse), :_INHERITED]
    draw_cuts(draws, fine, _INHERITED)
    most = max(1, _FINE_WEIGHTS // (classes * count))
    grids = Grids.of(coarse, bins, 1 << COARSE_DEPTH), Grids.of(fine, bins, most)
    return Grown(inputs, bins, emphasis, groups, pairs, *grids)


def _scratch(rows: int, window: int) -> Scratch:
    cells, tried = np.empty(rows, np.uint16), np.empty(window, np.uint16)
    return Scratch(
        cells, tried, np.empty(window, np.int64), np.empty((4, BINS + 8), np.int64), np.empty(1 << COARSE_DEPTH)
    )


def _grouped(bins: Array, unordered: Array, labels: Array, classes: int) -> tuple[Array, Array]:
    """The group of each input's bins, and the groups' mutual information with the label."""
    inputs, rows = bins.shape
    by_bin = np.zeros((inputs, BINS, 1), np.int32)
    count_groups(bins, np.tile(np.arange(BINS, dtype=np.uint8), (inputs, 1)), np.zeros_like(labels), by_bin)
    counts = by_bin[..., 0]
    as_they_are = unordered | ~counts[:, GROUPS - 1 : MISSING].any(axis=1)
    quantiles = (np.cumsum(counts, axis=1) - counts // 2) * _QUANTILE_GROUPS // (rows + 1)
    groups = np.where(as_they_are[:, None], np.minimum(np.arange(BINS), GROUPS - 1), quantiles).astype(np.uint8)
    groups[:, MISSING] = GROUPS - 1

    joint = np.zeros((inputs, GROUPS, classes), np.int32)
    count_groups(bins, groups, labels, joint)
    expected = joint.sum(axis=2, keepdims=True) * (joint.sum(axis=1, keepdims=True) / rows)
    ratios = np.divide(joint, expected, out=np.ones(joint.shape), where=joint > 0)
    information = (joint * np.log(ratios)).sum(axis=(1, 2)) / rows
    # An input that says nothing alone may still do so in a cross, unless it is constant.
    return groups, np.where(counts.max(axis=1) < rows, information + 1e-4, 1e-12)


def _emphasis(bins: Array, labels: Array, odds: Array, k: int) -> Array:
    """For each quantity, a factor on the gain of its bins. It is high where neighbouring bins have unlike errors.

    There single values matter, as with codes and tariffs, and no cut can stand in for the bins. Where the errors
    vary smoothly or not at all, the bins would mostly learn noise.
    """
    sums = np.empty((len(bins), BINS, 2))
    sum_errors(bins, labels, odds, k, _scratch(len(labels), len(labels)), sums)
    gradients, curvatures = sums[:, :MISSING, 0], sums[:, :MISSING, 1]
    doubts = 1 / (curvatures + _BIN_RIDGE)
    variances = curvatures * doubts**2  # of each bin's Newton step, by chance
    both_have_rows = (curvatures[:, 1:] > 0) & (curvatures[:, :-1] > 0)
    weights = np.where(both_have_rows, 1 / (doubts[:, 1:] + doubts[:, :-1]), 0.0)
    jumps = weights * np.diff(gradients * doubts) ** 2
    by_chance = weights * (variances[:, 1:] + variances[:, :-1])
    roughness = (jumps - by_chance).sum(axis=1) / np.sqrt(3 * (by_chance**2).sum(axis=1) + 1)
    return np.clip(_EMPHASES[0] + _PER_ERROR * (roughness - _ROUGH), *_EMPHASES)


def _best_pairs(bins: Array, groups: Array, among: Array, labels: Array, odds: Array, k: int) -> Array:
    grouped = np.array([groups[j].take(bins[j]) for j in among])
    merits = np.full((len(among), len(among)), -np.inf)
    rate_pairs(grouped, labels, odds, k, _scratch(len(labels), len(labels)), merits)
    best = np.argsort(-merits.ravel(), kind="stable")[: min(PAIRS, len(among) * (len(among) - 1) // 2)]
    return among[np.column_stack(np.divmod(best, len(among)))]
