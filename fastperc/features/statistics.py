"""Statistics of columns. They can be joined across blocks, shards and the batches of a stream."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, Rows, row_size, values_of
from fastperc.base.threads import parallel_map, spans, threads_for
from fastperc.kernels.columns import extents, moments

_STRIDE = 1 << 26  # values per kernel call, which keeps Ctrl-C prompt

Stretch = tuple[Rows, Array]  # rows, and which of them count


class Extents(NamedTuple):
    rows: int
    filled: Array  # how many values are not 0
    low: Array
    high: Array

    def join(self, other: "Extents") -> "Extents":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Extents(self.rows + other.rows, np.add(self.filled, other.filled, dtype=np.int64), low, high)

    @property
    def peaks(self) -> Array:
        depths = np.negative(self.low, dtype=np.float64)
        return np.maximum(self.high, depths, out=depths)

    @property
    def pivot(self) -> Array:
        """The end of each range that is further from 0."""
        return np.where(self.high >= self.peaks, self.high, self.low).astype(np.float64)


def _strides(rows: Rows, picks: Array) -> list[Array]:
    return [picks[part] for part in spans(len(picks), _STRIDE // row_size(rows))]


def _blank_extents(rows: Rows) -> Extents:
    dtype, width = values_of(rows).dtype, rows.shape[1]
    least, most = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # Counting in 32 bits doubles the lanes of a vector.
    return Extents(0, np.zeros(width, np.int32), np.full(width, most, dtype), np.full(width, least, dtype))


def _stretch_extents(rows: Rows, picks: Array, threads: int | None) -> Extents:
    def measure(share: slice) -> Extents:
        found = _blank_extents(rows)
        for some in _strides(rows, picks[share]):
            extents(rows, some, *found[1:])
        return found

    threads = threads_for(len(picks) * row_size(rows) - 16 * rows.shape[1], threads)
    shares = spans(max(1, len(picks)), min(-(-len(picks) // threads), 2**31 - 1))
    _, filled, low, high = reduce(Extents.join, parallel_map(measure, shares, threads))
    if not isinstance(rows, np.ndarray):  # its zeros are not stored
        has_zeros = filled < len(picks)
        np.minimum(low, 0, out=low, where=has_zeros)
        np.maximum(high, 0, out=high, where=has_zeros)
    return Extents(len(picks), filled, low, high)


def extents_of(stretches: Iterable[Stretch], threads: int | None) -> Extents:
    """A column of nothing but NaN has an empty range, from infinity down."""
    return reduce(Extents.join, (_stretch_extents(rows, picks, threads) for rows, picks in stretches))


def sums_about(stretches: Iterable[Stretch], pivot: Array) -> Array:
    """The sums of each column's non-zeros, and of their squares, less the pivot."""
    sums = np.zeros((2, len(pivot)))
    for rows, picks in stretches:
        for some in _strides(rows, picks):
            moments(rows, some, pivot, *sums)
    return sums


@dataclass(frozen=True)
class Moments:
    """The mean and variance of each column's non-zero values."""

    extents: Extents
    mean: Array
    variance: Array

    @classmethod
    def of(cls, found: Extents, sums: Array) -> "Moments":
        """`sums` are about the pivot of the extents."""
        shift, square = sums / np.maximum(found.filled, 1)
        return cls(found, found.pivot + shift, np.maximum(square - shift**2, 0))

    @property
    def share(self) -> Array:
        """Of the rows that are not 0."""
        return self.extents.filled / self.extents.rows

    @property
    def overall_variance(self) -> Array:
        share = self.share
        return share * (self.variance + (1 - share) * self.mean**2)

    def join(self, other: "Moments") -> "Moments":
        joined = self.extents.join(other.extents)
        share = other.extents.filled / np.maximum(joined.filled, 1)
        gap = other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * gap**2
        return Moments(joined, self.mean + share * gap, variance)

    def among(self, places: Array, width: int) -> "Moments":
        """The same among more columns, the others of which have been 0 so far."""

        def spread(values: Array) -> Array:
            out = np.zeros(width, values.dtype)
            out[places] = values
            return out

        return Moments(
            Extents(self.extents.rows, *map(spread, self.extents[1:])), spread(self.mean), spread(self.variance)
        )
