"""Training a linear model: the epochs, and sharing the classes among threads."""

import time
from collections.abc import Iterable, Iterator
from itertools import pairwise
from threading import Event

import numpy as np

from fastperc.base.arrays import Array, FeatureRows
from fastperc.base.threads import parallel_map, prefetched, threads_for
from fastperc.features.dataset import Block, Dataset
from fastperc.kernels.order import shuffle
from fastperc.learners.epochs import require_finite, visits
from fastperc.learners.linear.state import LinearState
from fastperc.learners.linear.workspace import Workspace
from fastperc.learners.protocol import Tally
from fastperc.settings import Settings

Schedule = Iterable[tuple[Block, Array]]  # the blocks of an epoch, each with the order of its rows


class LinearLearner:
    def __init__(self, data: Dataset, settings: Settings, start: LinearState, class_weights: Array) -> None:
        self.data, self.settings, self.start = data, settings, start
        self.threads = threads_for(data.count * data.row_size * start.outputs, settings.threads)
        # Classes that learn apart are shared among the threads. A share never is a single class, whose
        # sparse dot product is summed in another order.
        shares = max(1, min(self.threads, start.outputs // 2)) if settings.multiclass == "ovr" else 1
        edges = [start.outputs * n // shares for n in range(shares + 1)]
        self.parts = [Workspace(data, settings, start, class_weights, slice(*pair)) for pair in pairwise(edges)]

    def epochs(self, numbers: Iterable[int], stop: Event) -> Iterator[Tally]:
        schedules: Iterator[Schedule] = (visits(self.data, self.settings, number) for number in numbers)
        if self.settings.shuffle:
            shuffle(np.arange(0), 0, 0, 0)  # load or compile it before anything is timed
            if self.data.resident and self.threads > 1:
                schedules = prefetched(list(schedule) for schedule in schedules)
        began = time.perf_counter()
        for schedule in schedules:
            tally = self.learn(schedule, stop, began)
            if stop.is_set():
                return
            yield tally
            began = time.perf_counter()

    def learn(self, schedule: Schedule, stop: Event, began: float) -> Tally:
        """One pass over the scheduled rows."""
        rows = 0
        for block, order in schedule:
            if len(self.parts) == 1:  # `parallel_map` would do, but its overhead shows in a tiny fit
                self.parts[0].learn(block, order, rows, stop)
            else:
                parallel_map(lambda part: part.learn(block, order, rows, stop), self.parts, len(self.parts))  # noqa: B023
            rows += len(order)
            if stop.is_set():
                break
        mistakes, updates, loss, compiling = map(
            sum, zip(*(part.finish(block, rows) for part in self.parts), strict=True)
        )
        return Tally(rows, mistakes, updates, loss * self.start.unit, time.perf_counter() - began - compiling)

    def scores(self, rows: FeatureRows, picks: Array) -> Array:
        """By what is learned so far."""
        return self.snapshot(last=True).scores(rows, picks)

    def snapshot(self, last: bool = False) -> LinearState:
        def joined(*arrays: Array) -> Array:
            if self.data.sparse:
                return (arrays[0] if last and len(arrays) == 1 else np.concatenate(arrays, axis=1)).T
            return np.concatenate([array[:, : self.data.width] for array in arrays], dtype=np.float64)

        models, averaged = [part.model for part in self.parts], self.settings.average
        state = LinearState(
            self.start.scaling,
            self.start.unit,
            joined(*(model.weights for model in models)),
            np.concatenate([model.bias for model in models]),
            self.parts[0].clock,
            joined(*(model.sums for model in models)) if averaged else None,
            np.concatenate([model.bias_sums for model in models]) if averaged else None,
            joined(*(part.penalty.paid for part in self.parts if part.penalty)) if self.settings.l1_l2[0] else None,
        )
        require_finite(state.weights, state.sums, state.bias)
        return state
