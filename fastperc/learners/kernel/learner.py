"""Training the averaged kernel perceptron of Freund and Schapire (1999).

Every row's scores are kept, so a visit pays only for the corrections made since the last one.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from threading import Event

import numpy as np

from fastperc.base.arrays import Array, Rows, frozen, row_size, stacked, take, to_csr
from fastperc.base.notes import note, progress
from fastperc.base.threads import parallel_map, spans, threads_for
from fastperc.errors import DataError
from fastperc.features.dataset import Dataset
from fastperc.kernels import gram
from fastperc.kernels.order import shuffle
from fastperc.kernels.state import Targets
from fastperc.learners.epochs import require_finite, visits
from fastperc.learners.kernel.budget import FullBudget, with_room
from fastperc.learners.kernel.state import KernelState, measured, new_panel, panel_size
from fastperc.learners.protocol import Tally
from fastperc.settings import Settings

ROUND_PANELS = 32  # panels that are brought up to date together, on all threads, and then learned in turn
_STRIDE = 1 << 30  # multiplications per kernel call, which keeps Ctrl-C prompt
_FULL_ROUND = 1024  # rows that are learned together once the budget is full


class KernelLearner:
    """Corrections made in this run name rows of the data. A snapshot copies those rows out, once each."""

    def __init__(self, data: Dataset, settings: Settings, start: KernelState, class_weights: Array) -> None:
        if not data.resident or data.total * (start.class_count + 6) * 8 > data.examples.memory // 2:
            raise DataError("--kernel needs all rows and their scores in memory. Raise --memory, or train on a sample.")
        self.data, self.settings = data, settings
        whole = next(data.blocks())
        self.block = block = whole._replace(rows=start.in_quanta(whole.uncoded, settings.threads))
        self.threads = threads_for(data.count * (row_size(block.uncoded) + 100) * 16, settings.threads)
        self.slots = _slots_of_known_rows(start, block.uncoded)
        has_new_rows = (self.slots < 0).all()
        if start.support.shape[0] > settings.budget or (start.support.shape[0] == settings.budget and has_new_rows):
            start = with_room(start, settings.budget, self.threads)
            self.slots = _slots_of_known_rows(start, block.uncoded)
        self.start = start
        self.clock, self.converged = start.clock, start.converged
        self.measured = measured(block.uncoded, start.counted_scaling)
        self.targets = Targets(block.labels, block.weights, class_weights)
        self.sides = 2 if start.outputs == 1 else 1  # two classes have two scores, equal and opposite
        self.margin = settings.margin_for(start.scaling.kind) / start.unit * self.sides
        self.panels = [
            new_panel(block.uncoded, block.uncoded, start.counted_scaling, start.class_count)
            for _ in range(self.threads)
        ]
        made = gram.Corrections(np.zeros(0, np.int64), np.zeros((0, 2), np.int64), np.zeros(0))
        stand_ins = np.where(self.slots >= 0, np.arange(data.total), -1)
        scores = np.zeros((data.total, start.class_count))
        self.ledger = gram.Ledger(made, np.zeros(0, np.int64), scores, stand_ins, np.ones(data.total))
        self.count = 0  # of the corrections in the ledger
        self.support_count = start.support.shape[0]
        self.full: FullBudget | None = None
        none = block.picks[:0]  # load or compile the kernels before anything is timed
        shuffle(np.arange(0), 0, 0, 0)
        self._call_catch_up(self.panels[0], none, np.arange(0))
        self._correct(none, np.arange(0))
        if self.support_count >= settings.budget:
            self._fill()

    def _call_catch_up(self, panel: gram.Panel, picks: Array, seen: Array) -> None:
        gram.catch_up(
            self.block.uncoded, picks, self.start.counted_scaling.gains, panel, self.start.shape, self.measured,
            self.ledger.made, seen, self.count, self.ledger.scores, picks,
        )  # fmt: skip

    def _pieces(self, count: int, corrections: int, most: int) -> list[slice]:
        size = panel_size(self.data.width)
        panels = _STRIDE // (size * (corrections + 1) * (row_size(self.block.uncoded) + 100))
        return spans(count, size * max(1, min(panels, most)))

    def _catch_up(self, order: Array, seen: Array, stop: Event) -> None:
        pieces = self._pieces(len(order), self.count - int(seen[0]), max(1, ROUND_PANELS // (2 * self.threads)))
        waiting = iter(pieces)

        def work(panel: gram.Panel) -> None:
            for piece in waiting:
                if not stop.is_set():
                    self._call_catch_up(panel, order[piece], seen[piece])

        parallel_map(work, self.panels, self.threads if len(pieces) > 1 else 1)

    def _correct(self, picks: Array, seen: Array) -> tuple[int, int, float]:
        """Returns the rows done, which are fewer than the picks if the budget is full, their mistakes and loss."""
        if self.count + len(picks) > len(self.ledger.visits):
            size = 2 * self.count + len(picks)
            *made, visited = (np.resize(old, (size, *old.shape[1:])) for old in (*self.ledger.made, self.ledger.visits))
            self.ledger = self.ledger._replace(made=gram.Corrections(*made), visits=visited)
        before = self.count
        room = max(0, self.settings.budget - self.support_count)
        done, self.count, left, mistakes, loss = gram.correct(
            self.measured, picks, self.start.counted_scaling.gains, self.panels[0], self.start.shape, self.targets,
            self.margin, self.ledger, before, seen, room,
        )  # fmt: skip
        self.ledger.visits[before : self.count] += self.clock
        self.clock += done
        self.support_count += room - left
        return done, mistakes, loss

    def _replay(self, stop: Event) -> None:
        """Score the rows under the corrections of earlier runs, in their order, which restores every bit."""
        start, picks = self.start, self.block.picks
        made = gram.Corrections(start.rows, start.classes, start.steps)

        def work(piece: slice) -> None:
            if not stop.is_set():
                self.ledger.scores[picks[piece]] = start.summed(made, self.block.uncoded, picks[piece])

        if len(start.rows):
            parallel_map(work, self._pieces(len(picks), len(start.rows), ROUND_PANELS), self.threads)

    def _fill(self) -> None:
        self.full = FullBudget(self.snapshot(), self.block, self.targets.class_weights, self.margin, self.threads)

    def _grow(self, order: Array, seen: Array, stop: Event) -> tuple[int, int, int, float]:
        """Learn until the budget is full. Returns the rows done, the mistakes, the corrections and the loss."""
        first, before = self.clock, self.count
        mistakes, loss = 0, 0.0
        for part in self._pieces(len(order), 256, ROUND_PANELS):
            self._catch_up(order[part], seen[part], stop)
            if stop.is_set():
                break
            done, wrong, lost = self._correct(order[part], seen[part])
            mistakes += wrong
            loss += lost
            progress("Training", part.stop, len(order))
            if done < part.stop - part.start:
                break
        require_finite(self.ledger.scores)
        if self.support_count >= self.settings.budget:
            note(
                f"The budget of {self.settings.budget:,} support rows is full. From here on, the nearest of them "
                "takes each correction (--budget raises it)."
            )
            self._fill()
        return self.clock - first, mistakes, self.count - before, loss

    def epochs(self, numbers: Iterable[int], stop: Event) -> Iterator[Tally]:
        if self.full is None:
            self._replay(stop)
        numbers = iter(numbers)
        seen = np.zeros(self.data.count, np.int64)
        order = self.block.picks
        for number in numbers:
            began, first = time.perf_counter(), self.clock
            if self.full is None:
                self._catch_up(order, seen, stop)  # in the last epoch's panels, whose rows have seen alike
                seen[:] = self.count
            ((_, order),) = visits(self.data, self.settings, number)
            done, mistakes, updates, loss = (0, 0, 0, 0.0) if self.full else self._grow(order, seen, stop)
            for part in spans(len(order) - done, _FULL_ROUND):
                if stop.is_set() or self.full is None:
                    break
                wrong, made, lost = self.full.learn(order[done:][part])
                mistakes += wrong
                updates += made
                loss += lost
                progress("Training", done + part.stop, len(order))
            if stop.is_set():
                return
            self.clock = first + len(order)
            if not updates and self.start.kernel == "linear":  # the linear trainer would go on averaging
                self.clock += len(order) * sum(1 for _ in numbers)
            elif not updates and self.converged:  # resuming changes nothing
                self.clock = first
            self.converged = not updates
            ending = None if updates else "nothing is left to correct"
            loss *= self.start.unit / self.sides
            yield Tally(len(order), mistakes, updates, loss, time.perf_counter() - began, self.support_count, ending)
            if ending:
                return

    def snapshot(self, last: bool = False) -> KernelState:
        if self.full is not None:
            return replace(self.full.state, clock=self.clock, converged=self.converged)
        start = self.start
        rows, classes, steps = (array[: self.count] for array in self.ledger.made)
        new, first = np.unique(rows, return_index=True)
        new = new[np.argsort(first)]
        new = new[self.slots[new] < 0]
        slots = self.slots.copy()
        slots[new] = len(start.origins) + np.arange(len(new))
        return replace(
            start.with_corrections(slots[rows], classes, steps, self.ledger.visits[: self.count]),
            support=stacked([start.support, take(self.block.uncoded, new)]),
            origins=np.concatenate([start.origins, new]),
            clock=self.clock,
            converged=self.converged,
        )


def _slots_of_known_rows(start: KernelState, rows: Rows) -> Array:
    """For each row, its place among the support rows of an earlier run on the same data, or -1."""
    slots = np.full(rows.shape[0], -1)
    if len(start.origins) and start.origins.max() < len(slots):
        old, new = to_csr(start.support), to_csr(take(rows, frozen(start.origins)))
        if all(np.array_equal(a, b) for a, b in zip(old[:3], new[:3], strict=True)):
            slots[start.origins] = np.arange(len(start.origins))
    return slots
