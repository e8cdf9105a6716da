"""Training a linear model: laying out the weights, and choosing the fastest path that is exact."""

import math
import time
from collections.abc import Iterable, Iterator
from threading import Event
from typing import Any

import numpy as np

from fastperc.arrays import Array, aligned_zeros, frozen, threads_for
from fastperc.data.dataset import Block, Dataset
from fastperc.epochs import Tally, require_finite, visits
from fastperc.kernels import loops, rules
from fastperc.kernels.order import shuffle
from fastperc.kernels.penalty import Penalty, settle_all
from fastperc.kernels.rows import SHORT_PEAK, SHORT_WIDTH
from fastperc.kernels.screen import STEPS, Screen, error_bound, sketch
from fastperc.linear import LinearState
from fastperc.notices import progress
from fastperc.scaling import Scaling, all_extents, extents_of
from fastperc.settings import Settings
from fastperc.threads import ahead, mapped, spans

WORTH_NARROWING = 1 << 24  # multiplications in a whole run, below which the plain path is as good
_STRIDE = 1 << 27  # multiplications per kernel call, which keeps Ctrl-C prompt
_AHEAD_BYTES = 6000  # how far the prefetch runs ahead


def blank_state(scaling: Scaling, settings: Settings, classes: int, width: int) -> LinearState:
    outputs = classes if classes > 2 else 1
    rate = settings.lr if settings.rule == "perceptron" else 1.0  # for PA, lr bounds the step instead
    return LinearState(
        scaling, rate / scaling.peak**2, np.broadcast_to(0.0, (outputs, width)), np.zeros(outputs)
    )


class LinearLearner:
    def __init__(
        self, data: Dataset, settings: Settings, start: LinearState, class_weights: Array, shard: int = 0
    ) -> None:
        self.data, self.settings, self.start, self.shard = data, settings, start, shard
        self.class_weights, self.clock = class_weights, start.clock
        self.row_bytes = max(1, data.nbytes // data.total)
        self.row_size = max(1, self.row_bytes // (data.dtype.itemsize + 4 * data.sparse))
        self.work = data.count * self.row_size * start.outputs
        self.threads = threads_for(self.work, settings.threads)
        # Classes that learn apart are shared among the threads. A share never is a single class, whose
        # sparse dot product is summed in another order.
        shares = max(1, min(self.threads, start.outputs // 2)) if settings.multiclass == "ovr" else 1
        self.parts = [
            _Part(self, slice(some[0], some[-1] + 1)) for some in np.array_split(range(start.outputs), shares)
        ]
        if settings.shuffle:
            shuffle(np.arange(0), 0, 0, 0)  # load or compile it before anything is timed

    def epochs(self, numbers: Iterable[int], stop: Event) -> Iterator[Tally]:
        data, settings = self.data, self.settings
        plans: Iterator[Iterable[tuple[Block, Array]]] = (
            visits(data, settings, n, self.shard) for n in numbers
        )
        if data.resident and settings.shuffle and self.threads > 1:
            plans = ahead(list(plan) for plan in plans)
        began = time.perf_counter()
        for plan in plans:
            tally = self.learn(plan, stop)
            if stop.is_set():
                return
            yield tally._replace(seconds=time.perf_counter() - began - tally.seconds)
            began = time.perf_counter()

    def learn(self, plan: Iterable[tuple[Block, Array]], stop: Event) -> Tally:
        """One pass. The tally's seconds are those spent compiling."""
        first, mistakes, updates, loss, compiling = self.clock, 0, 0, 0.0, 0.0
        for block, order in plan:
            if stop.is_set():
                break
            done = self.clock - first
            results = mapped(lambda part: part.learn(block, order, done, stop), self.parts, len(self.parts))  # noqa: B023
            wrong, moved, lost, waited = zip(*results, strict=True)
            mistakes, updates, loss = mistakes + sum(wrong), updates + sum(moved), loss + sum(lost)
            self.clock, compiling = self.clock + len(order), compiling + max(waited)
        for part in self.parts:
            compiling += part.finish(block, updates / max(1, self.clock - first))
        return Tally(self.clock - first, mistakes, updates, loss * self.start.unit, compiling)

    def snapshot(self) -> LinearState:
        width, sparse, settings = self.data.schema.width, self.data.sparse, self.settings

        def joined(arrays: Iterable[Array]) -> Array:
            if sparse:
                return np.concatenate(list(arrays), axis=1).T
            return np.concatenate([array[:, :width] for array in arrays], dtype=np.float64)

        states = [part.state for part in self.parts]
        state = LinearState(
            self.start.scaling,
            self.start.unit,
            joined(state.weights for state in states),
            np.concatenate([state.bias for state in states]),
            self.clock,
            joined(state.sums for state in states) if settings.average else None,
            np.concatenate([state.bias_sums for state in states]) if settings.average else None,
            joined(part.penalty.paid for part in self.parts if part.penalty) if settings.l1_l2[0] else None,
        )
        require_finite(state.weights, state.sums, state.bias)
        return state


class _Part:
    """Some of the classes, or all of them, as the kernel's arguments."""

    def __init__(self, learner: LinearLearner, classes: slice) -> None:
        self.data, self.settings, self.start = data, settings, start = (
            learner.data,
            learner.settings,
            learner.start,
        )
        self.classes, self.count, self.clock = classes, int(classes.stop - classes.start), start.clock
        self.class_weights, self.row_bytes, self.gains = (
            learner.class_weights,
            learner.row_bytes,
            start.scaling.gains,
        )
        self.stride = max(
            1, _STRIDE // ((learner.row_size + 20) * self.count * (8 if settings.penalty else 1))
        )
        self.contest: Any = (
            loops.Separate(1, True) if start.outputs == 1 else loops.Separate(int(classes.start), False)
        )
        if start.outputs > 1 and settings.multiclass == "joint":
            self.contest = loops.Joint(self.count)
        self.rule = _rule(settings, start)
        self.penalty = self._penalty() if any(settings.l1_l2) else None
        self.narrow = (
            not data.sparse and not self.penalty and learner.work * settings.epochs >= WORTH_NARROWING
        )
        self.state = loops.State(
            self._laid_out(start.weights, np.int16 if self._fits_short() else np.float64),
            self._laid_out(start.sums) if settings.average else np.zeros((0, 0)),
            start.bias[classes].copy(),
            np.zeros(self.count) if start.bias_sums is None else start.bias_sums[classes].copy(),
            np.zeros(self.count),
            np.zeros(self.count),
            np.zeros(1, bool),
            start.scaling.peak**2 if settings.intercept else 0.0,
            1 / (1 - settings.l1_l2[1]),
        )
        self.screen: Screen | None = None
        self.ready = self.settles = False

    def _laid_out(self, source: Array | None, dtype: Any = np.float64) -> Array:
        width = self.data.schema.width
        if self.data.sparse:
            out = aligned_zeros(width, self.count)
        else:  # each class starts on a cache line
            out = aligned_zeros(self.count, width + -width % (64 // np.dtype(dtype).itemsize), dtype)
        if source is not None and any(source.strides):  # untouched zeros cost no memory
            (out.T if self.data.sparse else out[:, :width])[:] = source[self.classes]
        return out

    def _penalty(self) -> Penalty:
        start, width, (l1, l2) = self.start, self.data.schema.width, self.settings.l1_l2
        sums = np.cumsum(np.append(0, (1 - l2) ** np.arange(min(self.data.total, 1 << 16))))
        return Penalty(
            l2,
            start.scaling.factors(width) * (l1 / start.unit) if l1 else np.zeros(width),
            self._laid_out(start.paid),
            np.full(width if self.data.sparse else 1, start.clock),
            np.column_stack([sums, np.cumsum(sums)]),
        )

    def _fits_short(self) -> bool:
        """Whether every step is a whole number of bytes, so that int16 weights are exact until they fill up."""
        data, weights = self.data, self.start.weights[self.classes]
        return bool(
            self.narrow
            and data.dtype == np.uint8
            and data.schema.width <= SHORT_WIDTH
            and self.gains is None
            and self.settings.rule == "perceptron"
            and not data.weighted
            and (self.class_weights == 1).all()
            and np.abs(weights).max() <= SHORT_PEAK
            and (weights == np.rint(weights)).all()
        )

    def _screen(self, block: Block) -> Screen | None:
        data, width = self.data, self.data.schema.width
        if not self.narrow or self.state.weights.dtype == np.int16 or not 64 <= width <= 1 << 18:
            return None
        if data.dtype.kind != "f":
            if self.count == 1:
                return None
            peak = (
                255.0
                if data.dtype == np.uint8
                else float(all_extents(data, self.settings.threads).peaks.max())
            )
            rows, unit, error = block.rows, np.ones(width), error_bound(width, peak, False)
        elif data.resident and self.settings.epochs >= 5 and 2 * data.nbytes <= data.memory // 2:
            rows, unit = data.shared("sketch", lambda: _sketch(data, block, self.settings.threads))
            error = error_bound(width, STEPS, True)
        else:
            return None
        weights = aligned_zeros(self.count, width + -width % 16, np.float32)
        return Screen(rows, unit, error, weights, np.zeros(self.count))  # type: ignore[arg-type]

    def _call(self, block: Block, order: Array) -> tuple[int, int, int, float]:
        screen, row_bytes = self.screen, self.row_bytes
        if screen is not None:
            screen = screen if self.data.resident else screen._replace(rows=block.rows)  # type: ignore[arg-type]
            row_bytes = screen.rows.strides[0]
        batch = loops.Batch(
            block.labels, block.weights, self.class_weights, min(24, 1 + _AHEAD_BYTES // row_bytes)
        )
        return loops.learn(
            block.rows,
            order,
            self.clock,
            batch,
            self.state,
            self.contest,
            self.rule,
            self.gains,
            self.penalty,
            screen,
        )

    def learn(self, block: Block, order: Array, before: int, stop: Event) -> tuple[int, int, float, float]:
        """Returns the mistakes, the updates, the loss and the seconds spent compiling."""
        at, mistakes, updates, loss, compiling = 0, 0, 0, 0.0, 0.0
        while at < len(order) and not stop.is_set():
            if not self.ready:
                self.screen = self._screen(block)
                began = time.perf_counter()
                self._call(block, order[:0])
                self.ready, compiling = True, compiling + time.perf_counter() - began
            done, wrong, moved, lost = self._call(block, order[at : at + self.stride])
            at, self.clock = at + done, self.clock + done
            mistakes, updates, loss = mistakes + wrong, updates + moved, loss + lost
            if self.state.full[0]:
                wide = self._laid_out(None)
                wide[:] = self.state.weights[:, : wide.shape[1]]
                self.state, self.ready = self.state._replace(weights=wide, full=np.zeros(1, bool)), False
            if before + at < self.data.count and not self.classes.start:
                progress("Training", before + at, self.data.count)
        return mistakes, updates, loss, compiling

    def finish(self, block: Block, update_share: float) -> float:
        """End an epoch. Returns the seconds spent compiling."""
        if self.screen is not None and self.count == 1 and update_share > 0.5:
            self.narrow = self.ready = False  # most rows are read in full anyway
        if self.penalty is None:
            return 0.0
        began = time.perf_counter()
        settle_all(block.rows, self.penalty, self.state.weights, self.state.sums, self.clock)
        first, self.settles = not self.settles, True
        return time.perf_counter() - began if first else 0.0


def _rule(settings: Settings, start: LinearState) -> Any:
    margin = settings.margin_for(start.scaling.kind) / start.unit
    if settings.rule == "perceptron":
        return rules.Perceptron(margin)
    if settings.rule == "pa1":
        return rules.PassiveAggressive(margin, settings.lr, 0.0)
    return rules.PassiveAggressive(margin, math.inf, 0.5 / (settings.lr * start.unit))


def _sketch(data: Dataset, block: Block, threads: int | None) -> tuple[Array, Array]:
    """All rows as int16, and what 1 stands for in each column."""
    rows: Any = block.rows
    found = (
        all_extents(data, threads)
        if data.mask is None
        else extents_of(rows, frozen(np.arange(len(rows))), threads)
    )
    unit, out = np.maximum(found.peaks, 1e-200) / STEPS, np.empty(rows.shape, np.int16)
    parts = spans(len(rows), (1 << 22) // rows.shape[1])
    list(mapped(lambda part: sketch(rows[part], 1 / unit, out[part]), parts, threads_for(rows.size, threads)))
    return frozen(out), unit
