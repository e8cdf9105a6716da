"""Training a linear model: the epochs, and sharing the classes among threads."""

import time
from collections.abc import Iterable, Iterator
from threading import Event

import numpy as np

from fastperc.arrays import Array, threads_for
from fastperc.data.dataset import Block, Dataset
from fastperc.epochs import Tally, require_finite, visits
from fastperc.kernels.order import shuffle
from fastperc.linear import LinearState
from fastperc.scaling import Scaling
from fastperc.settings import Settings
from fastperc.threads import ahead, shared_out
from fastperc.workspace import Workspace

Plan = Iterable[tuple[Block, Array]]


def blank_state(scaling: Scaling, settings: Settings, classes: int, width: int) -> LinearState:
    outputs = classes if classes > 2 else 1
    rate = settings.lr if settings.rule == "perceptron" else 1.0  # for PA, lr bounds the step instead
    return LinearState(scaling, rate / scaling.peak**2, np.broadcast_to(0.0, (outputs, width)), np.zeros(outputs))


class LinearLearner:
    def __init__(
        self, data: Dataset, settings: Settings, start: LinearState, class_weights: Array, shard: int = 0
    ) -> None:
        self.data, self.settings, self.start, self.shard = data, settings, start, shard
        self.threads = threads_for(data.count * data.row_size * start.outputs, settings.threads)
        # Classes that learn apart are shared among the threads. A share never is a single class, whose
        # sparse dot product is summed in another order.
        shares = max(1, min(self.threads, start.outputs // 2)) if settings.multiclass == "ovr" else 1
        edges = [start.outputs * n // shares for n in range(shares + 1)]
        self.parts = [Workspace(data, settings, start, class_weights, slice(*edges[n : n + 2])) for n in range(shares)]

    def epochs(self, numbers: Iterable[int], stop: Event) -> Iterator[Tally]:
        data, settings = self.data, self.settings
        plans: Iterator[Plan] = (visits(data, settings, number, self.shard) for number in numbers)
        if settings.shuffle:
            shuffle(np.arange(0), 0, 0, 0)  # load or compile it before anything is timed
            if data.resident and self.threads > 1:
                plans = ahead(list(plan) for plan in plans)
        began = time.perf_counter()
        for plan in plans:
            tally = self.learn(plan, stop, began)
            if stop.is_set():
                return
            yield tally
            began = time.perf_counter()

    def learn(self, plan: Plan, stop: Event, began: float) -> Tally:
        """One pass over the planned rows."""
        rows, parts = 0, self.parts
        for block, order in plan:
            if len(parts) == 1:  # `shared_out` would do, but its overhead shows in a tiny fit
                parts[0].learn(block, order, rows, stop)
            else:
                shared_out(lambda part: part.learn(block, order, rows, stop), parts, len(parts))  # noqa: B023
            rows += len(order)
            if stop.is_set():
                break
        mistakes, updates, loss, compiling = 0, 0, 0.0, 0.0
        for part in parts:
            wrong, moved, lost, waited = part.finish(block, rows)
            mistakes, updates, loss, compiling = (mistakes + wrong, updates + moved, loss + lost, compiling + waited)
        return Tally(rows, mistakes, updates, loss * self.start.unit, time.perf_counter() - began - compiling)

    def snapshot(self, last: bool = False) -> LinearState:
        width, sparse, settings = self.data.schema.width, self.data.sparse, self.settings

        def joined(*arrays: Array) -> Array:
            if sparse:
                return (arrays[0] if last and len(arrays) == 1 else np.concatenate(arrays, axis=1)).T
            return np.concatenate([array[:, :width] for array in arrays], dtype=np.float64)

        states = [part.state for part in self.parts]
        state = LinearState(
            self.start.scaling,
            self.start.unit,
            joined(*(state.weights for state in states)),
            np.concatenate([state.bias for state in states]),
            self.parts[0].clock,
            joined(*(state.sums for state in states)) if settings.average else None,
            np.concatenate([state.bias_sums for state in states]) if settings.average else None,
            joined(*(part.penalty.paid for part in self.parts if part.penalty)) if settings.l1_l2[0] else None,
        )
        require_finite(state.weights, state.sums, state.bias)
        return state
