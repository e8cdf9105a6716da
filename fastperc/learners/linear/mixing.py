"""Learning from shards that stay apart: iterative parameter mixing (McDonald, Hall and Mann, 2010), with averaging.

Every task is a pure function, and results are combined in shard order, so the model depends on the
shards but not on where or how often a task ran. Each shard must be a fair sample of the rows.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any

from fastperc.base.arrays import Array, frozen
from fastperc.base.parts import Parts
from fastperc.features.dataset import Dataset
from fastperc.learners.epochs import require_finite, visits
from fastperc.learners.linear.learner import LinearLearner
from fastperc.learners.linear.state import LinearState
from fastperc.learners.protocol import Tally
from fastperc.settings import Settings


def learn_shard(
    data: Dataset, settings: Settings, state: LinearState, class_weights: Array, epoch: int
) -> tuple[LinearState, Tally]:
    learner = LinearLearner(data, replace(settings, threads=1), state, frozen(class_weights))
    tally = learner.learn(visits(data, settings, epoch), Event(), time.perf_counter())
    return learner.snapshot(last=True), tally


class MixingLearner:
    def __init__(self, shards: Parts[Dataset], settings: Settings, start: LinearState, class_weights: Array) -> None:
        self.shards, self.settings, self.state, self.class_weights = shards, settings, start, class_weights

    def snapshot(self, last: bool = False) -> LinearState:
        require_finite(self.state.weights, self.state.sums, self.state.bias)
        return self.state

    def epochs(self, numbers: Iterable[int], stop: Event) -> Iterator[Tally]:
        for number in numbers:
            began = time.perf_counter()
            task = partial(
                learn_shard, settings=self.settings, state=self.state, class_weights=self.class_weights, epoch=number
            )
            states, tallies = zip(*self.shards.each(task), strict=True)
            rows, mistakes, updates, loss = map(sum, zip(*(tally[:4] for tally in tallies), strict=True))
            names = ["weights", "bias", "sums", "bias_sums"] if self.settings.average else ["weights", "bias"]
            mixed: dict[str, Any] = {
                name: sum(
                    tally.rows / rows * getattr(state, name) for tally, state in zip(tallies, states, strict=True)
                )
                for name in names
            }
            self.state = replace(self.state, clock=max(state.clock for state in states), **mixed)
            yield Tally(rows, mistakes, updates, loss, time.perf_counter() - began)
