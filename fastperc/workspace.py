"""The epoch kernel's arguments for some classes: their layout, and the fastest path that is exact."""

import math
from threading import Event
from typing import Any

import numpy as np

from fastperc.arrays import Array, aligned_zeros, frozen, threads_for
from fastperc.data.dataset import Block, Dataset
from fastperc.kernels import loops, rules
from fastperc.kernels.jit import waited
from fastperc.kernels.penalty import Penalty, settle_all
from fastperc.kernels.rows import SHORT_PEAK, SHORT_WIDTH
from fastperc.kernels.screen import STEPS, Screen, error_bound, sketch
from fastperc.linear import LinearState
from fastperc.notices import progress
from fastperc.scaling import all_extents, extents_of
from fastperc.settings import Settings
from fastperc.threads import shared_out, spans

WORTH_NARROWING = 1 << 24  # multiplications in a whole run, below which the plain path is as good
_STRIDE = 1 << 27  # multiplications per kernel call, which keeps Ctrl-C prompt
_AHEAD_BYTES = 10_000  # how far the prefetch runs ahead


class Workspace:
    def __init__(
        self, data: Dataset, settings: Settings, start: LinearState, class_weights: Array, classes: slice
    ) -> None:
        self.data, self.settings, self.start, self.class_weights = data, settings, start, class_weights
        self.classes, self.count, self.clock = classes, classes.stop - classes.start, start.clock
        l1, l2 = settings.l1_l2
        self.contest = _contest(settings, start.outputs, classes.start)
        self.rule, self.gains = _rule(settings, start), start.scaling.gains
        self.penalty = self._penalty() if l1 else None
        self.stride = max(1, _STRIDE // ((data.row_size + 20) * self.count * (8 if l1 else 1)))
        work = data.count * data.row_size * start.outputs * settings.epochs
        self.narrow = not data.sparse and not l1 and work >= WORTH_NARROWING
        self.state = loops.State(
            weights=self._laid_out(start.weights, np.int16 if self._fits_short() else np.float64),
            sums=self._laid_out(start.sums) if settings.average else np.zeros((0, 0)),
            bias=start.bias[classes].copy(),
            bias_sums=np.zeros(self.count) if start.bias_sums is None else start.bias_sums[classes].copy(),
            offset=np.zeros(self.count),
            scores=np.zeros(self.count),
            full=np.zeros(1, bool),
            decay=np.array([1.0, start.clock]),
            keep=1.0 if l1 else 1 - l2,
            boost=1 / (1 - l2),
            bias_gain=start.scaling.peak**2 if settings.intercept else 0.0,
        )
        self.screen: Screen | None = None
        self.labels: Array | None = None  # of the block that the arguments were last prepared for
        self.tally = 0, 0, 0.0, 0.0

    def learn(self, block: Block, order: Array, before: int, stop: Event) -> None:
        """Learn from a block's rows in this order, after so many rows of the same epoch."""
        at, (mistakes, updates, loss, compiling) = 0, self.tally
        compiling -= waited.seconds
        while at < len(order) and not stop.is_set():
            if self.labels is not block.labels:
                self._prepare(block)
            done, wrong, moved, lost = loops.learn(
                block.rows, order[at : at + self.stride], self.clock, self.batch, self.state,
                self.contest, self.rule, self.gains, self.penalty, self.screen,
            )  # fmt: skip
            at, self.clock = at + done, self.clock + done
            mistakes, updates, loss = mistakes + wrong, updates + moved, loss + lost
            if self.narrow and self.state.full[0]:
                self._widen()
            if self.state.keep < 1 and self.state.decay[0] < loops.LEAST_SCALE:
                self._rescale()
            if before + at < self.data.count and not self.classes.start:
                progress("Training", before + at, self.data.count)
        self.tally = mistakes, updates, loss, compiling + waited.seconds

    def finish(self, block: Block, rows: int) -> tuple[int, int, float, float]:
        """End an epoch of so many rows. Returns its mistakes, updates, loss, and seconds spent compiling."""
        (mistakes, updates, loss, compiling), self.tally = self.tally, (0, 0, 0.0, 0.0)
        if self.screen is not None and self.count == 1 and updates > rows / 2:
            self.narrow, self.labels = False, None  # most rows are read in full anyway
        if self.penalty is not None:
            compiling -= waited.seconds
            settle_all(block.rows, self.penalty, self.state.weights, self.state.sums, self.clock)
            compiling += waited.seconds
        if self.state.keep < 1:
            self._rescale()
        return mistakes, updates, loss, compiling

    def _prepare(self, block: Block) -> None:
        self.labels, self.screen = block.labels, self._screen(block)
        row_bytes = self.data.nbytes // self.data.total if self.screen is None else self.screen.rows.strides[0]
        ahead = min(24, 1 + _AHEAD_BYTES // max(1, row_bytes))
        self.batch = loops.Batch(block.labels, block.weights, self.class_weights, ahead)

    def _widen(self) -> None:
        wide = self._laid_out(None)
        wide[:] = self.state.weights[:, : wide.shape[1]]
        self.state, self.labels = self.state._replace(weights=wide, full=np.zeros(1, bool)), None

    def _rescale(self) -> None:
        """Fold the factor of L2 into the weights, leaving their mean as it is."""
        weights, sums, (scale, scaled_clock) = self.state.weights, self.state.sums, self.state.decay
        if sums.size:
            sums += (self.clock * scale - scaled_clock) * weights
        weights *= scale
        self.state.decay[:] = 1.0, self.clock

    def _laid_out(self, source: Array | None, dtype: Any = np.float64) -> Array:
        width = self.data.schema.width
        if self.data.sparse:
            out = aligned_zeros(width, self.count)
        else:  # each class starts on a cache line
            out = aligned_zeros(self.count, width + -width % (64 // np.dtype(dtype).itemsize), dtype)
        if source is not None and any(source.strides):  # a blank state's zeros need no copying
            (out.T if self.data.sparse else out[:, :width])[:] = source[self.classes]
        return out

    def _penalty(self) -> Penalty:
        start, width, sparse, (l1, l2) = (self.start, self.data.schema.width, self.data.sparse, self.settings.l1_l2)
        sums = np.cumsum(np.append(0, (1 - l2) ** np.arange(min(self.data.total, 1 << 16))))
        return Penalty(
            l2,
            start.scaling.factors(1 if sparse else width) * (l1 / start.unit),
            self._laid_out(start.paid),
            np.full(width if sparse else 1, start.clock),
            np.column_stack([sums, np.cumsum(sums)]),
        )

    def _fits_short(self) -> bool:
        """Whether every step is a whole row of bytes, so that int16 weights are exact until they fill up."""
        data, weights = self.data, self.start.weights[self.classes]
        return bool(
            self.narrow
            and data.dtype == np.uint8
            and data.schema.width <= SHORT_WIDTH
            and self.gains is None
            and self.settings.rule == "perceptron"
            and not (self.settings.penalty or data.weighted)
            and (self.class_weights == 1).all()
            and np.abs(weights).max() <= SHORT_PEAK
            and (weights == np.rint(weights)).all()
        )

    def _screen(self, block: Block) -> Screen | None:
        data, width, threads = self.data, self.data.schema.width, self.settings.threads
        if not self.narrow or self.state.weights.dtype == np.int16 or not worth_screening(data, self.count):
            return None
        rows: Any = block.rows
        if data.dtype.kind != "f":
            if self.count == 1:
                return None
            peak = 255.0 if data.dtype == np.uint8 else max(float(rows.max()), -float(rows.min()))
            unit, error = np.ones(width), error_bound(width, peak, False)
        elif data.resident and self.settings.epochs >= 5 and 2 * data.nbytes <= data.memory // 2:
            rows, unit = data.shared("sketch", lambda: _sketch(data, rows, threads))
            error = error_bound(width, STEPS, True)
        else:
            return None
        weights = aligned_zeros(self.count, width + -width % 16, np.float32)
        return Screen(rows, unit, error, weights, np.zeros(self.count))


def worth_screening(data: Dataset, classes: int) -> bool:
    """It costs each update a second look, so it needs weights beyond the L1 cache, or long float64 rows."""
    width = data.schema.width
    return 32 <= width <= 1 << 18 and (classes * width >= 6000 or (data.dtype == np.float64 and width >= 400))


def _contest(settings: Settings, outputs: int, first: int) -> Any:
    if outputs == 1:
        return loops.Binary()
    return loops.Joint(outputs) if settings.multiclass == "joint" else loops.Separate(first)


def _rule(settings: Settings, start: LinearState) -> Any:
    margin = settings.margin_for(start.scaling.kind) / start.unit
    if settings.rule == "perceptron":
        return rules.Perceptron(margin)
    if settings.rule == "pa1":
        return rules.PassiveAggressive(margin, settings.lr, 0.0)
    return rules.PassiveAggressive(margin, math.inf, 0.5 / (settings.lr * start.unit))


def _sketch(data: Dataset, rows: Array, threads: int | None) -> tuple[Array, Array]:
    """All rows as int16, and what 1 stands for in each column."""
    whole = data.mask is None
    found = all_extents(data, threads) if whole else extents_of(rows, frozen(np.arange(len(rows))), threads)
    unit, out = np.maximum(found.peaks, 1e-200) / STEPS, np.empty(rows.shape, np.int16)
    parts = spans(len(rows), (1 << 22) // rows.shape[1])
    shared_out(lambda part: sketch(rows[part], 1 / unit, out[part]), parts, threads_for(rows.size, threads))
    return frozen(out), unit
