"""The epoch kernel's arguments for some classes, laid out as it reads them, and the calls to it."""

from dataclasses import dataclass
from threading import Event

import numpy as np
from numpy.typing import DTypeLike

from fastperc.base.arrays import Array, FeatureRows, aligned_zeros, frozen
from fastperc.base.notes import progress
from fastperc.features.dataset import Block, Dataset
from fastperc.kernels.jit import waited
from fastperc.kernels.loops import learn
from fastperc.kernels.penalty import Penalty, settle_all
from fastperc.kernels.rules import RULES
from fastperc.kernels.state import (
    LEAST_SCALE,
    Binary,
    BinaryOrJoint,
    Gains,
    Joint,
    OneVsRest,
    Strategy,
    Targets,
    Weights,
)
from fastperc.kernels.storage.screened import Screened
from fastperc.learners.linear import fast_paths
from fastperc.learners.linear.state import LinearState
from fastperc.settings import Settings

_STRIDE = 1 << 27  # multiplications per kernel call, which keeps Ctrl-C prompt
_AHEAD_BYTES = 10_000  # how far the prefetch runs ahead
# Coded rows share a step among many small gains, and a whole one for the bias would drown them.
_CODED_BIAS_GAIN = 1 / 32


@dataclass(slots=True)
class _Totals:
    mistakes: int = 0
    updates: int = 0
    loss: float = 0.0
    compiling: float = 0.0  # seconds


class Workspace:
    def __init__(
        self, data: Dataset, settings: Settings, start: LinearState, class_weights: Array, classes: slice
    ) -> None:
        self.data, self.settings, self.start, self.class_weights = data, settings, start, class_weights
        self.classes = classes
        self.count = classes.stop - classes.start
        self.clock = start.clock
        l1, l2 = settings.l1_l2
        self.rule = RULES[settings.rule](settings.margin_for(start.scaling.kind) / start.unit, settings.lr, start.unit)
        self.penalty = self._penalty() if l1 else None
        self.stride = max(1, _STRIDE // ((data.row_size + 20) * self.count * (8 if l1 else 1)))
        self.narrow = fast_paths.worth_narrowing(data, settings, start.outputs)
        is_small = data.small and not fast_paths.worth_screening(data, start.outputs)  # one loop serves all such
        self.strategy = _strategy(settings, start.outputs, classes.start, specialised=not (is_small or data.sparse))
        self.gains = start.scaling.gains or (_unit_gains(data.width) if is_small else None)
        is_short = self.narrow and fast_paths.fits_int16(data, settings, start, class_weights)
        self.model = Weights(
            weights=self._laid_out(start.weights, np.int16 if is_short else np.float64),
            sums=self._laid_out(start.sums) if settings.average else np.zeros((0, 0)),
            bias=start.bias[classes].copy(),
            bias_sums=np.zeros(self.count) if start.bias_sums is None else start.bias_sums[classes].copy(),
            offset=np.zeros(self.count),
            scores=np.zeros(self.count),
            room=np.ones(1, np.int64),
            decay=np.array([1.0, start.clock]),
            keep=1.0 if l1 else 1 - l2,
            boost=1 / (1 - l2),
            bias_gain=(_CODED_BIAS_GAIN if data.coded else start.scaling.peak**2) if settings.intercept else 0.0,
        )
        self.totals = _Totals()
        self._prepared: Array | None = None  # the labels of the block that `rows` and `targets` are for

    def learn(self, block: Block, order: Array, before: int, stop: Event) -> None:
        """Learn from a block's rows in this order, after so many rows of the same epoch."""
        totals, waited_before = self.totals, waited.seconds
        at = 0
        while at < len(order) and not stop.is_set():
            if self._prepared is not block.labels:
                self._prepare(block)
            done, mistakes, updates, loss = learn(
                self.rows, order[at : at + self.stride], self.ahead, self.clock, self.targets, self.model,
                self.strategy, self.rule, self.gains, self.penalty,
            )  # fmt: skip
            at += done
            self.clock += done
            totals.mistakes += mistakes
            totals.updates += updates
            totals.loss += loss
            if self.narrow and self.model.room[0] <= 0:
                self._widen()
            if self.model.keep < 1 and self.model.decay[0] < LEAST_SCALE:
                self._rescale()
            if before + at < self.data.count and not self.classes.start:
                progress("Training", before + at, self.data.count)
        totals.compiling += waited.seconds - waited_before

    def finish(self, block: Block, rows: int) -> tuple[int, int, float, float]:
        """End an epoch of so many rows. Returns its mistakes, updates, loss, and seconds spent compiling."""
        totals = self.totals
        self.totals = _Totals()
        if self.narrow and self.count == 1 and totals.updates > rows / 2:  # most rows are read in full anyway
            self.narrow = self.model.weights.dtype == np.int16
            self._prepared = None
        if self.penalty is not None:
            waited_before = waited.seconds
            settle_all(block.rows, self.penalty, self.model.weights, self.model.sums, self.clock)
            totals.compiling += waited.seconds - waited_before
        if self.model.keep < 1:
            self._rescale()
        return totals.mistakes, totals.updates, totals.loss, totals.compiling

    def _prepare(self, block: Block) -> None:
        self.rows: FeatureRows | Screened = block.rows
        if self.narrow and self.model.weights.dtype != np.int16:
            self.rows = fast_paths.screened(self.data, np.asarray(block.rows), self.settings, self.count)
        row_bytes = (
            self.rows.rough.strides[0] if isinstance(self.rows, Screened) else self.data.nbytes // self.data.total
        )
        self.ahead = min(24, 1 + _AHEAD_BYTES // max(1, row_bytes))
        self.targets = Targets(block.labels, block.weights, self.class_weights)
        self._prepared = block.labels

    def _widen(self) -> None:
        wide = self._laid_out(None)
        wide[:] = self.model.weights[:, : wide.shape[1]]
        self.model = self.model._replace(weights=wide, room=np.ones(1, np.int64))
        self._prepared = None

    def _rescale(self) -> None:
        """Fold the factor of L2 into the weights, leaving their mean as it is."""
        weights, sums = self.model.weights, self.model.sums
        scale, scaled_clock = self.model.decay
        if sums.size:
            sums += (self.clock * scale - scaled_clock) * weights
        weights *= scale
        self.model.decay[:] = 1.0, self.clock

    def _laid_out(self, source: Array | None, dtype: DTypeLike = np.float64) -> Array:
        width = self.data.width
        if self.data.sparse:
            out = aligned_zeros(width, self.count)
        else:  # each class starts on a cache line
            out = aligned_zeros(self.count, width + -width % (64 // np.dtype(dtype).itemsize), dtype)
        if source is not None and any(source.strides):  # a blank state's zeros need no copying
            (out.T if self.data.sparse else out[:, :width])[:] = source[self.classes]
        return out

    def _penalty(self) -> Penalty:
        start, width, sparse = self.start, self.data.width, self.data.sparse
        l1, l2 = self.settings.l1_l2
        sums = np.cumsum(np.append(0, (1 - l2) ** np.arange(min(self.data.total, 1 << 16))))
        return Penalty(
            l2,
            start.scaling.factors(1 if sparse else width) * (l1 / start.unit),
            self._laid_out(start.paid),
            np.full(width if sparse else 1, start.clock),
            np.column_stack([sums, np.cumsum(sums)]),
        )


def _strategy(settings: Settings, outputs: int, first: int, specialised: bool) -> Strategy:
    if outputs > 1 and settings.multiclass == "ovr":
        return OneVsRest(first)
    if not specialised:
        return BinaryOrJoint()
    return Binary() if outputs == 1 else Joint(outputs)


def _unit_gains(width: int) -> Gains:
    return Gains(frozen(np.ones(width)), frozen(np.zeros(width)), frozen(np.arange(0)))
