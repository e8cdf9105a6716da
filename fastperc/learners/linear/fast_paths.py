"""When dense rows take a narrower path to the same result. docs/benchmarks.md has what each one buys."""

import numpy as np

from fastperc.base.arrays import Array, aligned_zeros, frozen
from fastperc.base.threads import parallel_map, spans, threads_for
from fastperc.features.dataset import Dataset
from fastperc.features.quanta import as_counts
from fastperc.features.scaling import part_extents
from fastperc.features.statistics import extents_of
from fastperc.kernels.storage.dense import SHORT_PEAK, SHORT_WIDTH
from fastperc.kernels.storage.screened import SKETCH_PEAK, Screened, error_bound, sketch
from fastperc.learners.linear.state import LinearState
from fastperc.settings import Settings

WORTH_NARROWING = 1 << 24  # multiplications in a whole run, below which the plain path is as good
_CACHED_WEIGHTS = 6000  # that fit the L1 cache


def worth_narrowing(data: Dataset, settings: Settings, outputs: int) -> bool:
    work = data.count * data.row_size * outputs * settings.epochs
    return not data.sparse and not settings.l1_l2[0] and work >= WORTH_NARROWING


def fits_int16(data: Dataset, settings: Settings, start: LinearState, class_weights: Array) -> bool:
    """Whether every step is a whole row of bytes, so that int16 weights are exact until they fill up."""
    return bool(
        data.dtype == np.uint8
        and data.width <= SHORT_WIDTH
        and start.scaling.gains is None
        and settings.rule == "perceptron"
        and not (settings.penalty or data.weighted)
        and (class_weights == 1).all()
        and np.abs(start.weights).max() <= SHORT_PEAK
        and (start.weights == np.rint(start.weights)).all()
    )


def worth_screening(data: Dataset, classes: int) -> bool:
    """It costs each update a second look, so it needs weights beyond the L1 cache, or long float rows."""
    return 32 <= data.width <= 1 << 18 and (
        classes * data.width >= _CACHED_WEIGHTS or (data.dtype.kind == "f" and data.width >= 400)
    )


def worth_sketching(data: Dataset, settings: Settings) -> bool:
    return data.resident and settings.epochs >= 5 and 2 * data.nbytes <= data.examples.memory // 2


def screened(data: Dataset, rows: Array, settings: Settings, classes: int) -> Screened | Array:
    """A block's rows with a screen for so many classes, or as they are if none would pay."""
    width, is_whole = data.width, data.dtype.kind != "f"
    if not worth_screening(data, classes) or not (classes > 1 if is_whole else worth_sketching(data, settings)):
        return rows
    weights, doubt = aligned_zeros(classes, width + -width % 16, np.float32), np.zeros(classes)
    unit = aligned_zeros(1, width)[0]
    if is_whole:
        unit += 1
        peak = 255.0 if data.dtype == np.uint8 else max(float(rows.max()), -float(rows.min()))
        return Screened(rows, rows, unit, error_bound(width, peak, False), weights, doubt)
    if found := as_counts(data):
        counts, quantum = found
        one_row = aligned_zeros(1, width, rows.dtype)
        unit += quantum.size
        return Screened(one_row, counts, unit, error_bound(width, 255.0, False), weights, doubt, quantum)
    if data.dtype == np.float32 and classes * width < _CACHED_WEIGHTS:  # a sketch would save too few bytes
        return rows
    rough, unit[:] = data.memo.get("sketch", lambda: _sketch(data, rows))
    return Screened(rows, rough, unit, error_bound(width, SKETCH_PEAK, True), weights, doubt)


def _sketch(data: Dataset, rows: Array) -> tuple[Array, Array]:
    """All rows as int16, and what 1 stands for in each column."""
    found = (
        part_extents(data) if data.mask is None else extents_of([(rows, frozen(np.arange(len(rows))))], data.threads)
    )
    unit = np.maximum(found.peaks, 1e-200) / SKETCH_PEAK
    out = np.empty(rows.shape, np.int16)
    parts = spans(len(rows), (1 << 22) // rows.shape[1])
    parallel_map(lambda part: sketch(rows[part], 1 / unit, out[part]), parts, threads_for(rows.size, data.threads))
    return frozen(out), unit
