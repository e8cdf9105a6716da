"""Bounds that keep a far-off value, such as 99999 for "unknown", from costing the other rows their accuracy.

A value is far off if it lies more than four times the span of a column's core beyond that core. The core is
taken over distinct values, so a marker counts once however often it occurs. Such values are moved to just beyond
the furthest ordinary one, which keeps their order. Columns without any are bounded only far outside their range.

One far-off value that recurs, and says little about the class, is a marker for "unknown". It goes to the middle.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, Csr, Rows, csr, frozen, indices_of, select_columns, to_dense, values_of
from fastperc.base.graph import Graph, Tensor
from fastperc.base.stored import need, need_array
from fastperc.features.statistics import Extents, Stretch, extents_of

FEWEST_ROWS = 8
_SPANS = 4
_TRIMMED = 0.02  # of the distinct values, at each end
_FEWEST_MARKED = 3  # rows
_TELLING = 0.25  # of the marked rows: the share, beyond chance, by which their classes must differ to say something
_STEP = 0.1  # of the ordinary values' range: how far beyond them the far-off ones go


def sample_size(row_size: int) -> int:
    """Rows enough to find the core of each column."""
    return min(1024, max(64, (1 << 18) // row_size))


class Markers(NamedTuple):
    """Values beyond the bounds that stand for a gap. A column may have one at each end."""

    columns: Array
    values: Array
    fills: Array


@dataclass(frozen=True)
class Bounds:
    columns: Array  # in rising order
    low: Array
    high: Array
    markers: Markers | None = None

    @cached_property
    def _tightest(self) -> tuple[float, float]:
        return float(self.low.max(initial=-np.inf)), float(self.high.min(initial=np.inf))

    def cover(self, dtype: np.dtype[np.generic]) -> bool:
        """Whether no value of this type can be out of bounds."""
        least, most = (0, 255) if dtype == np.uint8 else (-np.inf, np.inf)
        return self._tightest[0] <= least and most <= self._tightest[1]

    def hold(self, found: Extents) -> bool:
        return bool((found.low[self.columns] >= self.low).all() and (found.high[self.columns] <= self.high).all())

    def clipped(self, rows: Rows) -> Rows:
        """The rows within the bounds: themselves if they are, and else a float64 copy."""
        values = values_of(rows)
        if self.cover(values.dtype) or not values.size:
            return rows
        if not isinstance(rows, Csr):
            if self.hold(extents_of([(rows, frozen(np.arange(len(rows))))], 1)):
                return rows
            out = rows.astype(np.float64)
            for j, marker, fill in zip(*self.markers or (), strict=True):
                out[out[:, j] == marker, j] = fill
            out[:, self.columns] = np.clip(out[:, self.columns], self.low, self.high)
            return frozen(out)
        suspects = np.flatnonzero((values < self._tightest[0]) | (values > self._tightest[1]))
        places = np.searchsorted(self.columns, indices_of(rows)[suspects])
        bounded = np.append(self.columns, -1)[places] == indices_of(rows)[suspects]
        suspects, places = suspects[bounded], places[bounded]
        inside = np.clip(values[suspects], self.low[places], self.high[places])
        if (inside == values[suspects]).all():
            return rows
        for j, marker, fill in zip(*self.markers or (), strict=True):
            inside[(self.columns[places] == j) & (values[suspects] == marker)] = fill
        values = values.astype(np.float64)
        values[suspects] = inside
        return csr(values, indices_of(rows), rows.starts - rows.starts[0], rows.shape[1])

    def widened(self, other: "Bounds | None") -> "Bounds | None":
        """Bounds that hold all that either does."""
        if other is None:
            return None
        columns, own, theirs = np.intersect1d(self.columns, other.columns, return_indices=True)
        low = np.minimum(self.low[own], other.low[theirs])
        high = np.maximum(self.high[own], other.high[theirs])
        markers = self.markers or other.markers
        if markers is not None:  # one that the bounds now hold is an ordinary value
            places = np.searchsorted(columns, markers.columns)
            is_bounded = np.append(columns, -1)[places] == markers.columns
            beyond = (markers.values < np.append(low, 0)[places]) | (markers.values > np.append(high, 0)[places])
            markers = Markers(*(array[is_bounded & beyond] for array in markers))
        return Bounds(columns, low, high, markers)

    def among(self, places: Array) -> "Bounds":
        """The same, once its columns have moved to these places."""
        markers = self.markers and self.markers._replace(columns=places[self.markers.columns])
        return Bounds(places[self.columns], self.low, self.high, markers)

    def export(self, graph: Graph, values: Tensor, width: int) -> Tensor:
        for j, marker, fill in zip(*self.markers or (), strict=True):
            marker_by_column = np.where(np.arange(width) == j, marker, np.nan)
            values = graph.add("Where", graph.add("Equal", values, marker_by_column), fill, values)
        low, high = np.full(width, -np.inf), np.full(width, np.inf)
        low[self.columns], high[self.columns] = self.low, self.high
        return graph.clipped(values, low, high)

    def check(self, width: int) -> None:
        need_array(self.columns, "the bounds", None, dtypes=[np.int64], below=width)
        for bound in (self.low, self.high):
            need_array(bound, "the bounds", len(self.columns))
        if self.markers is not None:
            need_array(self.markers.columns, "the markers", None, dtypes=[np.int64], below=width)
            for array in self.markers[1:]:
                need_array(array, "the markers", len(self.markers.columns))
        need((np.diff(self.columns) > 0).all() and (self.low <= self.high).all(), "the bounds")


def core_of(sample: Rows) -> Bounds:
    """The range of the bulk of each column that is in regular use, and not constant."""
    if isinstance(sample, Csr):
        used, counts = np.unique(indices_of(sample)[values_of(sample) != 0], return_counts=True)
    else:
        used, counts = np.arange(sample.shape[1]), np.count_nonzero(sample, axis=0)
    busy = used[counts >= max(FEWEST_ROWS, 0.05 * sample.shape[0])].astype(np.int64)
    values = to_dense(sample if len(busy) == sample.shape[1] else select_columns(sample, busy))
    ordered = np.array(values.T, np.promote_types(values.dtype, np.float32), order="C")
    ordered.sort()  # NaN comes last
    ranks = np.zeros(ordered.shape, np.int16)  # among the distinct values
    np.cumsum(ordered[:, 1:] > ordered[:, :-1], axis=1, out=ranks[:, 1:])
    last = ranks[:, -1]
    trimmed = np.maximum(1, _TRIMMED * (last + 1)).astype(np.int16)
    each = np.arange(len(busy))

    def at(rank: Array) -> Array:
        return ordered[each, (ranks >= np.clip(rank, 0, last)[:, None]).argmax(axis=1)].astype(np.float64)

    low, high = at(trimmed), at(last - trimmed)
    if (few := last < 5).any():  # these lose an end only if it is far off from all the rest
        least, most = at(0 * last), at(last)
        low = np.where(few & ~((most > low) & (low - least > _SPANS * (most - low))), least, low)
        high = np.where(few & ~((high > least) & (most - high > _SPANS * (high - least))), most, high)
    varied = high > low
    return Bounds(busy[varied], low[varied], high[varied])


def ordinary_range(stretches: Iterable[Stretch], fences: Bounds) -> Array:
    """The least and the greatest value within the fences, for each of their columns."""
    found = np.array([fences.high, fences.low])
    for rows, picks in stretches:
        values = to_dense(select_columns(rows, fences.columns))[picks]
        inside = (values >= fences.low) & (values <= fences.high)
        found[0] = np.minimum(found[0], np.where(inside, values, np.inf).min(axis=0, initial=np.inf))
        found[1] = np.maximum(found[1], np.where(inside, values, -np.inf).max(axis=0, initial=-np.inf))
    return found


def fit_bounds(core: Bounds, found: Extents, ranges_within: Callable[[Bounds], list[Array]]) -> Bounds:
    """`ranges_within` gives the `ordinary_range` of each part of the training rows."""
    reach = _SPANS * (core.high - core.low)
    fences = Bounds(core.columns, core.low - reach, core.high + reach)
    least, most = (ends[core.columns].astype(np.float64) for ends in (found.low, found.high))
    below, above = least < fences.low, most > fences.high
    if (far := below | above).any():
        ranges = np.array(ranges_within(Bounds(core.columns[far], fences.low[far], fences.high[far])))
        least[far], most[far] = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    span = most - least
    return Bounds(
        core.columns, least - span * np.where(below, _STEP, _SPANS), most + span * np.where(above, _STEP, _SPANS)
    )


def suspected_markers(bounds: Bounds, core: Bounds, found: Extents) -> Markers:
    """The ends of the columns that are far off."""
    ends = np.array([found.low[bounds.columns], found.high[bounds.columns]], np.float64)
    sides, places = np.nonzero([ends[0] < bounds.low, ends[1] > bounds.high])
    return Markers(bounds.columns[places], ends[sides, places], ((core.low + core.high) / 2)[places])


def marked_classes(stretches: Iterable[Stretch], labels: Array, classes: int, markers: Markers) -> Array:
    """For each marker, and then for all rows: the rows of each class."""
    counts = np.zeros((len(markers.columns) + 1, classes), np.int64)
    columns, places = np.unique(markers.columns, return_inverse=True)
    start = 0
    for rows, picks in stretches:
        marked, which = np.nonzero(to_dense(select_columns(rows, columns))[picks][:, places] == markers.values)
        np.add.at(counts, (which, labels[start + marked]), 1)
        start += len(picks)
    counts[-1] = np.bincount(labels, minlength=classes)
    return counts


def true_markers(suspects: Markers, counts: Array) -> Markers | None:
    """Those that recur, in rows whose classes are much like the others'."""
    marked, shares = counts[:-1].sum(axis=1, keepdims=True), counts[-1] / counts[-1].sum()
    chance = 0.8 * np.sqrt(marked * shares * (1 - shares))  # a binomial's mean absolute deviation
    difference = (np.abs(counts[:-1] - marked * shares) - chance).sum(axis=1) / 2
    # A rare class may lie wholly among the marked rows and yet be few of them.
    gathers_a_class = ((counts[:-1] > counts[-1] / 2) & (counts[:-1] > 2 * marked * shares)).any(axis=1)
    kept = (marked[:, 0] >= _FEWEST_MARKED) & (difference < _TELLING * marked[:, 0]) & ~gathers_a_class
    return Markers(*(array[kept] for array in suspects)) if kept.any() else None
