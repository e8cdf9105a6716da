"""Learning on once the budget of support rows is full.

A row that is no support row then passes its corrections to the nearest one, shrunk to their projection on it.
Like corrections are kept as one, so time and memory per row stay bounded.
"""

from dataclasses import replace

import numpy as np

from fastperc.base.arrays import Array, Rows, frozen, stacked, take
from fastperc.base.threads import parallel_map, spans
from fastperc.features.dataset import Block
from fastperc.kernels import gram
from fastperc.kernels.state import Targets
from fastperc.learners.kernel.state import KernelState, measured, new_panel, panel_size

_FREED = 0.1  # of the support rows, when new rows find the budget full


def stand_ins(state: KernelState, rows: Rows, picks: Array, barred: Array, threads: int) -> tuple[Array, Array]:
    """The nearest support row to each picked row, and the share of a step that it takes in that row's place."""
    found = gram.Neighbours(np.zeros(len(picks), np.int64), np.full(len(picks), np.inf))

    def search(part: slice) -> None:
        panel = new_panel(rows, state.support, state.counted_scaling, state.class_count)
        some = gram.Neighbours(found.rows[part], found.gaps[part])
        gram.nearest(rows, picks[part], state.counted_scaling.gains, panel, state.measured, barred[part], some)

    parallel_map(search, spans(len(picks), 4 * panel_size(rows.shape[1])), threads)
    own_norms, norms = measured(take(rows, picks), state.counted_scaling).norms, state.measured.norms[found.rows]
    products = (norms - found.gaps) / 2
    shares = state.similarity(products, own_norms, norms) / state.similarity(norms, norms, norms)
    return found.rows, np.nan_to_num(np.maximum(shares, 0), posinf=0)


def coalesced(state: KernelState) -> KernelState:
    """The same state, with like corrections as one. It stands at their mean time, which keeps the average."""
    first, group = state.like_corrections()
    steps = np.bincount(group, state.steps)
    clocks = np.rint(np.bincount(group, state.steps * state.clocks) / np.where(steps > 0, steps, 1)).astype(np.int64)
    return replace(state, rows=state.rows[first], classes=state.classes[first], steps=steps, clocks=clocks)


def with_room(state: KernelState, budget: int, threads: int) -> KernelState:
    """The state with a tenth of the budget free, by merging the support rows that are missed least into others."""
    count = state.support.shape[0]
    excess = count - int(budget * (1 - _FREED))
    if count < 2 or excess <= 0:
        return state
    every = frozen(np.arange(count))
    nearest, shares = stand_ins(state, state.support, every, every, threads)
    losses = np.bincount(state.rows, state.steps, count) ** 2 * np.maximum(1 - shares**2, 0)
    target = np.arange(count)
    is_target = np.zeros(count, bool)
    for row in np.argsort(losses, kind="stable").tolist():
        if excess and not is_target[row] and target[nearest[row]] == nearest[row]:
            target[row] = nearest[row]
            is_target[nearest[row]] = True
            excess -= 1
    kept = target == every
    merged = replace(
        state,
        support=take(state.support, np.flatnonzero(kept)),
        origins=state.origins[kept],
        rows=(np.cumsum(kept) - 1)[target[state.rows]],
        steps=state.steps * np.where(kept, 1.0, shares)[state.rows],
    )
    return with_room(coalesced(merged), budget, threads)


class FullBudget:
    """Learns from some rows at a time, with the support rows that there are."""

    def __init__(self, state: KernelState, block: Block, class_weights: Array, margin: float, threads: int) -> None:
        self.state = coalesced(state)
        self.block, self.class_weights, self.margin, self.threads = block, class_weights, margin, threads
        self._searched = state  # it has the same support rows, and keeps their measures
        self._nearest = np.full(block.uncoded.shape[0], -1)
        self._shares = np.zeros(block.uncoded.shape[0])

    def learn(self, picks: Array) -> tuple[int, int, float]:
        """Returns the mistakes, the corrections and the loss."""
        state, block, count = self.state, self.block, len(picks)
        if len(new := frozen(picks[self._nearest[picks] < 0])):
            barred = frozen(np.full(len(new), -1))
            self._nearest[new], self._shares[new] = stand_ins(self._searched, block.uncoded, new, barred, self.threads)
        nearest = self._nearest[picks]
        rows = stacked([take(block.uncoded, picks), take(state.support, nearest)])  # each row, then each one's stand-in
        current = gram.Corrections(state.rows, state.classes, state.steps)
        parts = spans(count, 4 * panel_size(rows.shape[1]))
        scores = parallel_map(
            lambda part: self._searched.summed(current, block.uncoded, picks[part]), parts, self.threads
        )
        made = gram.Corrections(np.zeros(count, np.int64), np.zeros((count, 2), np.int64), np.zeros(count))
        ledger = gram.Ledger(
            made, np.zeros(count, np.int64), np.concatenate(scores), np.arange(count) + count, self._shares[picks]
        )
        weights = frozen(block.weights[picks]) if len(block.weights) else block.weights
        _, total, _, mistakes, loss = gram.correct(
            measured(rows, state.counted_scaling), frozen(np.arange(count)), state.counted_scaling.gains,
            new_panel(rows, rows, state.counted_scaling, state.class_count), state.shape,
            Targets(frozen(block.labels[picks]), weights, self.class_weights), self.margin, ledger, 0,
            np.zeros(count, np.int64), 0,
        )  # fmt: skip
        visits = ledger.visits[:total]
        grown = state.with_corrections(nearest[visits], made.classes[:total], made.steps[:total], state.clock + visits)
        self.state = coalesced(replace(grown, clock=state.clock + count))
        return mistakes, total, loss
