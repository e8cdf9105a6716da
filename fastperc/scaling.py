"""Feature scaling: chosen from the training values, and folded into learning so that no row is copied."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from fastperc import limits
from fastperc.arrays import Array, Rows, frozen, threads_for, values_of
from fastperc.data.dataset import Dataset
from fastperc.errors import DataError
from fastperc.kernels.columns import extents, moments
from fastperc.kernels.rows import Gains
from fastperc.settings import Settings
from fastperc.threads import shared_out, spans

_FEWEST_ROWS = 4  # fewer, as in a first call of `partial_fit`, say nothing of a column's spread
_STRIDE = 1 << 26  # values per kernel call, which keeps Ctrl-C prompt


@dataclass(frozen=True)
class Scaling:
    """The learner sees `(x - centre) * sqrt(gain) / peak`."""

    kind: str  # "standard", "common" or "none"
    peak: float = 1.0
    gain: Array | None = None
    centre: Array | None = None

    @cached_property
    def gains(self) -> Gains | None:
        if self.gain is None or self.centre is None:
            return None
        return Gains(frozen(self.gain), frozen(self.centre), frozen(np.flatnonzero(self.centre)))

    def factors(self, width: int) -> Array:
        """What each feature is multiplied by."""
        return np.full(width, 1 / self.peak) if self.gain is None else np.sqrt(self.gain)

    def describe(self) -> str:
        common = f"common (every feature divided by {self.peak:g})"
        return {"standard": "standard (column by column)", "common": common}.get(self.kind, self.kind)


class Extents(NamedTuple):
    filled: Array  # how many values are not 0
    low: Array
    high: Array

    def join(self, other: "Extents") -> "Extents":
        return Extents(self.filled + other.filled, np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    @property
    def peaks(self) -> Array:
        return np.maximum(self.high, -self.low.astype(np.float64))


def _strides(rows: Rows, picks: Array) -> list[Array]:
    return [picks[part] for part in spans(len(picks), _STRIDE * rows.shape[0] // max(1, values_of(rows).size))]


def extents_of(rows: Rows, picks: Array, threads: int | None) -> Extents:
    def measure(share: slice) -> Extents:
        # Counting in 32 bits doubles the lanes of a vector.
        filled = np.zeros(rows.shape[1], np.int32 if len(picks) < 2**31 else np.int64)
        found = Extents(filled, *np.zeros((2, rows.shape[1]), values_of(rows).dtype))
        for some in _strides(rows, picks[share]):
            extents(rows, some, *found)
        return found

    threads = threads_for(values_of(rows).size - 16 * rows.shape[1], threads)
    return reduce(Extents.join, shared_out(measure, spans(max(1, len(picks)), -(-len(picks) // threads)), threads))


def _part_extents(data: Dataset, threads: int | None) -> Extents:
    def measure() -> Extents:
        found = (extents_of(block.rows, block.picks, threads) for block in data.blocks())
        return reduce(Extents.join, (one._replace(filled=one.filled.astype(np.int64)) for one in found))

    return data.shared("extents", measure) if data.mask is None else measure()


def _part_peak(data: Dataset, threads: int | None) -> float:
    if data.mask is None and (data.sparse or data.dtype == np.uint8):  # NumPy is as fast, and compiles nothing
        values = (values_of(block.rows) for block in data.blocks())
        return max(max(float(v.max(initial=0)), 0 if v.dtype == np.uint8 else -float(v.min(initial=0))) for v in values)
    return float(_part_extents(data, threads).peaks.max())


def _part_moments(data: Dataset, pivot: Array) -> Array:
    sums = np.zeros((2, len(pivot)))
    for block in data.blocks():
        for some in _strides(block.rows, block.picks):
            moments(block.rows, some, pivot, *sums)
    return sums


class Moments(NamedTuple):
    """Of each column's non-zero values."""

    share: Array  # of the rows
    mean: Array
    variance: Array

    @property
    def overall_variance(self) -> Array:
        return self.share * (self.variance + (1 - self.share) * self.mean**2)


def all_extents(data: Any, threads: int | None) -> Extents:
    return reduce(Extents.join, data.each_part(_part_extents, threads))


def all_moments(data: Any, found: Extents) -> Moments:
    pivot = np.where(found.high >= found.peaks, found.high, found.low).astype(np.float64)
    shift, square = sum(data.each_part(_part_moments, pivot)) / np.maximum(found.filled, 1)
    return Moments(found.filled / data.count, pivot + shift, np.maximum(square - shift**2, 0))


def fit_scaling(data: Any, settings: Settings) -> Scaling:
    """`data` is a `Dataset`, or the shards on a cluster."""
    if settings.scale == "none" or (settings.scale == "auto" and data.count < _FEWEST_ROWS):
        return Scaling("none")
    if settings.scale == "common":
        return _common(max(data.each_part(_part_peak, settings.threads)))
    found = all_extents(data, settings.threads)
    if settings.scale == "auto" and _shares_a_scale(found, data.count):
        return _common(max(float(found.high.max()), -float(found.low.min())))
    return _standard(all_moments(data, found), settings.intercept)


def _common(peak: float) -> Scaling:
    if 0 < peak < 1 / limits.MAGNITUDE:
        raise DataError(f"The largest feature value is {peak:g}, too small to compute with. Rescale the data.")
    return Scaling("common", peak or 1.0)


def _shares_a_scale(found: Extents, rows: int) -> bool:
    """Whether the columns are like pixels or word weights: often 0, and of one range where they are not."""
    width = len(found.filled)
    if found.filled.sum() > 0.6 * rows * width:
        return False
    busy = np.flatnonzero(found.filled >= min(max(10, rows / 100), rows / 2))
    filled, low, high = (column[busy] for column in found)
    peaks = Extents(filled, low, high).peaks
    if not len(busy) or (peaks == 1).all():
        return True
    return bool(filled.max() < 0.98 * rows and peaks.min() * (32 if width >= 1000 else 4) >= peaks.max())


def _standard(nonzero: Moments, intercept: bool) -> Scaling:
    """Standardise columns that are mostly non-zero. In the others, and in flags, make a typical non-zero 1.

    That keeps sparse rows sparse, and does not blow up a rare value as its tiny variance would.
    """
    centred = (nonzero.share > 0.5) & ((nonzero.variance > 0) | (nonzero.share == 1)) & intercept
    square = np.where(centred, nonzero.overall_variance, nonzero.variance + nonzero.mean**2)
    # A constant column is all 0 once centred. It keeps a gain all the same, as later rows may vary in it.
    square = np.where(square > limits.MAGNITUDE**-2, square, np.maximum(nonzero.mean**2, 1))
    return Scaling("standard", 1.0, 1 / square, np.where(centred, nonzero.share * nonzero.mean, 0.0))
