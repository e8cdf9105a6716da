"""Learning from shards that stay apart: the tasks that run beside each, and how their weights are mixed.

Every task is a pure function, and results are combined in shard order, so the model depends on the
shards but not on where or how often a task ran.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from threading import Event
from typing import Any

import numpy as np

from fastperc.arrays import Array, frozen
from fastperc.data.dataset import Dataset
from fastperc.epochs import Tally, require_finite, visits
from fastperc.errors import SettingsError
from fastperc.linear import LinearState
from fastperc.linear_learner import LinearLearner
from fastperc.notices import log, progress
from fastperc.scaling import all_extents, all_moments
from fastperc.settings import Settings

_SKEW = 0.1  # the share of rows that would have to move for each shard to hold every class's share
_ROUNDS = 24  # per epoch, on skewed shards
_MOMENTUM = 0.9
_NUDGE = 2.0**-24  # a step this small leaves the weights as good as still


def learn_share(
    data: Dataset,
    shard: int,
    settings: Settings,
    state: LinearState,
    class_weights: Array,
    epoch: int,
    share: int,
    shares: int,
) -> tuple[LinearState, Tally]:
    """Run the ordinary learner over one of `shares` equal stretches of a shard's epoch."""
    learner = LinearLearner(data, replace(settings, threads=1), state, frozen(class_weights), shard)
    plan = ((block, np.array_split(order, shares)[share]) for block, order in visits(data, settings, epoch, shard))
    tally = learner.learn(plan, Event(), time.perf_counter())
    return learner.snapshot(last=True), tally


def is_skewed(counts: Array) -> bool:
    """Whether shards with these class counts differ by more than chance and `_SKEW`."""
    sizes, overall = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    chance = 0.8 * np.sqrt(sizes * overall * (1 - overall))  # a binomial's mean absolute deviation
    return bool((np.abs(counts - sizes * overall) - chance).sum() / 2 > _SKEW * counts.sum())


class MixingLearner:
    """Iterative parameter mixing (McDonald, Hall and Mann, 2010), with averaging."""

    def __init__(self, shards: Any, settings: Settings, start: LinearState, class_weights: Array) -> None:
        self.shards, self.settings, self.state, self.class_weights = shards, settings, start, class_weights

    def snapshot(self, last: bool = False) -> LinearState:
        require_finite(self.state.weights, self.state.sums, self.state.bias)
        return self.state

    def epochs(self, numbers: Iterable[int], stop: Event) -> Iterator[Tally]:
        for number in numbers:
            began = time.perf_counter()
            rows, mistakes, updates, loss = zip(*(tally[:4] for tally in self._epoch(number, stop)), strict=True)
            if stop.is_set():
                return
            yield Tally(sum(rows), sum(mistakes), sum(updates), sum(loss), time.perf_counter() - began)

    def _epoch(self, number: int, stop: Event) -> Iterable[Tally]:
        results = self.shards.each_shard(learn_share, self.settings, self.state, self.class_weights, number, 0, 1)
        states, tallies = zip(*results, strict=True)
        shares = np.array([tally.rows for tally in tallies]) / self.shards.count
        names = ["weights", "bias", *(["sums", "bias_sums"] if self.settings.average else [])]
        mixed: dict[str, Any] = {
            name: sum(share * getattr(state, name) for share, state in zip(shares, states, strict=True))
            for name in names
        }
        self.state = replace(self.state, clock=max(state.clock for state in states), **mixed)
        return tallies


class PooledLearner(MixingLearner):
    """For shards that differ in their classes, where each would learn only to answer with its own.

    Many times an epoch, the shards add up the steps that some of their rows ask for while the weights
    stand still. The sum is what one mixed batch would have asked for. Centring it, and momentum, make up
    for there being so few steps.
    """

    def __init__(self, shards: Any, settings: Settings, start: LinearState, class_weights: Array) -> None:
        super().__init__(shards, settings, start, class_weights * _NUDGE)
        columns, scaling = all_moments(shards, all_extents(shards, 1)), start.scaling
        self.mean = (
            columns.share * columns.mean - (0 if scaling.centre is None else scaling.centre)
        ) * settings.intercept
        self.mean_step = self.mean * scaling.factors(len(self.mean)) ** 2  # per unit of a step in the bias
        self.velocity, self.bias_velocity = np.zeros(start.weights.shape), np.zeros(start.outputs)

    def _epoch(self, number: int, stop: Event) -> Iterator[Tally]:
        settings = replace(self.settings, average=False)
        for share in range(_ROUNDS):
            state = self.state
            weights, bias = (state.weights + _MOMENTUM * self.velocity, state.bias + _MOMENTUM * self.bias_velocity)
            sent = LinearState(state.scaling, state.unit, weights, bias)
            results = self.shards.each_shard(learn_share, settings, sent, self.class_weights, number, share, _ROUNDS)
            bias_step = sum(nudged.bias - bias for nudged, _ in results) / _NUDGE
            step = sum(nudged.weights - weights for nudged, _ in results) / _NUDGE - np.outer(bias_step, self.mean_step)
            self.velocity = _MOMENTUM * self.velocity + step
            self.bias_velocity = _MOMENTUM * self.bias_velocity + bias_step - (step * self.mean).sum(axis=1)
            self.state = self._moved(sum(tally.rows for _, tally in results))
            yield from (tally for _, tally in results)
            progress("Training", share + 1, _ROUNDS)
            if stop.is_set():
                return

    def _moved(self, rows: int) -> LinearState:
        old = self.state
        new = replace(
            old, weights=old.weights + self.velocity, bias=old.bias + self.bias_velocity, clock=old.clock + rows
        )
        if not self.settings.average:
            return new
        sums, bias_sums = (0 if sums is None else sums for sums in (old.sums, old.bias_sums))
        return replace(new, sums=sums + old.clock * self.velocity, bias_sums=bias_sums + old.clock * self.bias_velocity)


def learner_for(shards: Any, settings: Settings, start: LinearState, class_weights: Array) -> MixingLearner:
    if not is_skewed(shards.counts):
        return MixingLearner(shards, settings, start, class_weights)
    for name, usual in {"rule": "perceptron", "multiclass": "joint"}.items():
        if getattr(settings, name) != usual:
            raise SettingsError(
                f"--{name} {getattr(settings, name)} cannot be distributed over shards that differ in their classes. "
                "Shuffle the rows among the files."
            )
    log.info(
        f"The shards differ in their classes, so their steps are pooled {_ROUNDS} times an epoch. "
        "Shuffling the rows among the files would make training faster."
    )
    return PooledLearner(shards, settings, start, class_weights)
