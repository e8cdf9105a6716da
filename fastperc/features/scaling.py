"""Feature scaling: chosen from the training values, and folded into learning so that no row is copied."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, frozen, values_of
from fastperc.base.parts import Parts
from fastperc.base.stored import need, need_array
from fastperc.errors import DataError, counted
from fastperc.features.dataset import Dataset
from fastperc.features.quanta import as_counts, multiples
from fastperc.features.statistics import Extents, Moments, Stretch, extents_of, sums_about
from fastperc.kernels.state import Gains
from fastperc.settings import Settings

_FEWEST_ROWS = 4  # fewer say nothing of a column's spread
_ROUNDING = 1e-12  # a spread this small beside the mean comes from arithmetic, not from the data
_DRIFT = 0.1  # how far a stream's statistics may move, in standard deviations or as a share, before scaling follows


@dataclass(frozen=True)
class Scaling:
    """The learner sees `(x - centre) * sqrt(gain) / peak`."""

    kind: str  # "standard", "common", "none", or "given" by the transforms
    peak: float = 1.0
    gain: Array | None = None
    centre: Array | None = None
    moments: Moments | None = None  # of all rows so far, if the scaling is to follow a stream

    @cached_property
    def gains(self) -> Gains | None:
        if self.gain is None or self.centre is None:
            return None
        return Gains(frozen(self.gain), frozen(self.centre), frozen(np.flatnonzero(self.centre)))

    def factors(self, width: int) -> Array:
        """What each feature is multiplied by."""
        return np.full(width, 1 / self.peak) if self.gain is None else np.sqrt(self.gain) / self.peak

    def centres(self, width: int) -> Array:
        return np.zeros(width) if self.centre is None else self.centre

    def describe(self) -> str:
        if self.kind != "common":
            return {"standard": "standard (column by column)", "given": "set by the features"}.get(self.kind, self.kind)
        apart = "" if self.gain is None else f", but for {counted(int((self.gain != 1).sum()), 'far-off one')}"
        return f"common (every feature divided by {self.peak:g}{apart})"

    def among(self, places: Array, width: int, given: Array | None) -> "Scaling":
        """The same among more features. The new ones have the `given` gains, or else stay as they are."""
        moments = self.moments and self.moments.among(places, width)
        if self.gain is None or self.centre is None:
            return replace(self, moments=moments)
        gain = np.ones(width) if given is None else np.nan_to_num(given, nan=1.0)
        centre = np.zeros(width)
        gain[places], centre[places] = self.gain, self.centre
        return replace(self, gain=gain, centre=centre, moments=moments)

    def check(self, width: int) -> None:
        need(self.kind in ("standard", "common", "none", "given"), "the scaling")
        need(1 / limits.MAGNITUDE <= self.peak <= limits.MAGNITUDE, "the scaling")
        if self.kind in ("standard", "given") or self.gain is not None or self.centre is not None:
            need_array(self.gain, "the gains", width)
            need_array(self.centre, "the centre", width)
            need((np.asarray(self.gain) > 0).all(), "the gains")
        if self.moments is not None:
            need(self.moments.extents.rows > 0, "the statistics")
            for array in (*self.moments.extents[1:], self.moments.mean, self.moments.variance):
                need(array.dtype.kind in "iuf", "the statistics")
                need_array(array, "the statistics", width, dtypes=[array.dtype])


def _stretches(data: Dataset) -> Iterator[Stretch]:
    return ((block.uncoded, block.picks) for block in data.blocks())


def part_extents(data: Dataset) -> Extents:
    def measure() -> Extents:
        return extents_of(_stretches(data), data.threads)

    return data.memo.get("extents", measure) if data.mask is None else measure()


def _part_peak(data: Dataset) -> float:
    if data.mask is None and (data.sparse or data.dtype == np.uint8):  # NumPy is as fast, and compiles nothing
        values = (values_of(block.uncoded) for block in data.blocks())
        return max(max(float(v.max(initial=0)), 0 if v.dtype == np.uint8 else -float(v.min(initial=0))) for v in values)
    if data.mask is None and (as_bytes := as_counts(data)):  # as quick as the extents, and the learner may want them
        return float(multiples(as_bytes.quantum, as_bytes.counts.max(), data.dtype))
    return float(part_extents(data).peaks.max())


def all_extents(data: Parts[Dataset]) -> Extents:
    return reduce(Extents.join, data.each(part_extents))


def _part_sums(data: Dataset, pivot: Array) -> Array:
    return sums_about(_stretches(data), pivot)


def all_moments(data: Parts[Dataset], found: Extents) -> Moments:
    return Moments.of(found, reduce(np.add, data.each(partial(_part_sums, pivot=found.pivot))))


def fit_scaling(data: Parts[Dataset], settings: Settings, given: Array | None, streaming: bool = False) -> Scaling:
    """`given` are the gains that the transforms set, with NaN for the others."""
    if settings.scale == "none":
        return Scaling("none")
    if settings.scale == "common":
        return _common(max(data.each(_part_peak)))
    if settings.scale == "standard":
        return _standard(all_moments(data, all_extents(data)), settings.intercept)
    if given is not None and not np.isnan(given).any():
        return Scaling("none") if (given == 1).all() else Scaling("given", 1.0, given, np.zeros(len(given)))
    found = all_extents(data)
    if not streaming and found.rows < _FEWEST_ROWS:
        return Scaling("none")
    if not streaming and given is None and (shared := _shared_scale(found)):
        return shared
    return _automatic(all_moments(data, found), settings, given)


def _automatic(moments: Moments, settings: Settings, given: Array | None) -> Scaling:
    if given is None:
        shared = _shared_scale(moments.extents) if moments.extents.rows >= _FEWEST_ROWS else None
        return replace(shared or _standard(moments, settings.intercept), moments=moments)
    fitted, free = _standard(moments, settings.intercept), np.isnan(given)
    return Scaling("standard", 1.0, np.where(free, np.asarray(fitted.gain), given), fitted.centres(0) * free, moments)


def followed(scaling: Scaling, data: Parts[Dataset], settings: Settings, given: Array | None) -> Scaling:
    """The automatic scaling of a stream, after these rows. A column keeps its own until it has really moved."""
    if scaling.moments is None:
        return scaling
    new = _automatic(scaling.moments.join(all_moments(data, all_extents(data))), settings, given)
    if new.kind != scaling.kind or new.peak != scaling.peak or new.gain is None or scaling.gain is None:
        return new
    old_centre, new_centre = scaling.centres(0), new.centres(0)
    stretched = np.abs(np.sqrt(new.gain / scaling.gain) - 1) > _DRIFT
    moved = stretched | (np.abs(new_centre - old_centre) * np.sqrt(new.gain) > _DRIFT)
    return replace(new, gain=np.where(moved, new.gain, scaling.gain), centre=np.where(moved, new_centre, old_centre))


def _common(peak: float) -> Scaling:
    if 0 < peak < 1 / limits.MAGNITUDE:
        raise DataError(f"The largest feature value is {peak:g}, too small to compute with. Rescale the data.")
    return Scaling("common", peak or 1.0)


def _shared_scale(found: Extents) -> Scaling | None:
    """One divisor, if the columns are like pixels or word weights: often 0, and of one range where they are not.

    It is judged on the columns in regular use. A rare column that goes far beyond them gets its own.
    """
    rows, width = found.rows, len(found.filled)
    if found.filled.sum() > 0.6 * rows * width:
        return None
    peaks = found.peaks
    busy = found.filled >= min(max(10, rows / 100), rows / 2)
    leeway = 32 if width >= 1000 else 4
    if busy.any():
        usual = peaks[busy]
        if not (usual == 1).all() and (found.filled.max() >= 0.98 * rows or usual.min() * leeway < usual.max()):
            return None
        far = peaks > leeway * usual.max()
    else:
        some = peaks[np.flatnonzero(found.filled > 0)[:100_000]]
        far = peaks > 32 * (np.median(some) if len(some) else 0)
    if not far.any():
        return _common(float(peaks.max()))
    scaling = _common(float(peaks[~far].max()))
    gain = np.ones(width)
    gain[far] = np.maximum((scaling.peak / peaks[far]) ** 2, limits.MAGNITUDE**-2)
    return replace(scaling, gain=gain, centre=np.zeros(width))


def _standard(nonzero: Moments, intercept: bool) -> Scaling:
    """Standardise columns that are mostly non-zero. In the others, and in flags, make a typical non-zero 1.

    That keeps sparse rows sparse, and does not blow up a rare value as its tiny variance would.
    """
    share, mean = nonzero.share, nonzero.mean
    varies = nonzero.variance > (_ROUNDING * mean) ** 2
    centred = (share > 0.5) & (varies | (share == 1)) & intercept
    square = np.where(centred, nonzero.overall_variance * varies, nonzero.variance + mean**2)
    # A constant column is all 0 once centred. It keeps a gain all the same, as later rows may vary in it.
    square = np.where(square > limits.MAGNITUDE**-2, square, np.maximum(mean**2, 1))
    return Scaling("standard", 1.0, 1 / square, np.where(centred, share * mean, 0.0))
