"""Training the averaged kernel perceptron of Freund and Schapire (1999).

Every row's scores are kept, so a visit pays only for the corrections made since the last one.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from threading import Event

import numpy as np

from fastperc.arrays import Array, Rows, frozen, row_size, stacked, take, threads_for, to_csr
from fastperc.data.dataset import Dataset
from fastperc.epochs import Tally, require_finite, visits
from fastperc.errors import DataError
from fastperc.kernels import gram, loops
from fastperc.kernels.order import shuffle
from fastperc.notices import progress
from fastperc.scaling import Scaling, all_extents, all_moments
from fastperc.settings import Settings
from fastperc.support import KernelState, measured, new_panel, panel_size
from fastperc.threads import shared_out, spans

ROUND_PANELS = 32  # panels that are brought up to date together, on all threads, and then learned in turn
_STRIDE = 1 << 30  # multiplications per kernel call, which keeps Ctrl-C prompt


def default_gamma(data: Dataset, scaling: Scaling, settings: Settings) -> float:
    """From the spread of the scaled rows: about their mean for RBF, and about 0 for the polynomial."""
    columns = all_moments(data, all_extents(data, settings.threads))
    squares = columns.overall_variance
    if settings.kernel == "poly":
        squares = squares + (columns.share * columns.mean - (0 if scaling.centre is None else scaling.centre)) ** 2
    spread = float((squares * scaling.factors(len(squares)) ** 2).sum())
    return (1.0 if settings.kernel == "poly" else 1.5) / spread if spread > 0 else 1.0


def blank_state(data: Dataset, scaling: Scaling, settings: Settings) -> KernelState:
    assert settings.kernel is not None
    gamma = settings.gamma or (1.0 if settings.kernel == "linear" else default_gamma(data, scaling, settings))
    none = np.zeros(0, np.int64)
    support = take(next(data.blocks()).rows, none)
    classes = len(data.schema.labels.names)
    return KernelState(
        scaling,
        settings.kernel,
        gamma,
        settings.degree,
        settings.average,
        classes,
        support,
        none,
        none,
        none.reshape(0, 2),
        np.zeros(0),
        none,
    )


class KernelLearner:
    """Corrections made in this run name rows of the data. A snapshot copies those rows out, once each."""

    def __init__(self, data: Dataset, settings: Settings, start: KernelState, class_weights: Array) -> None:
        if not data.resident or data.total * (start.class_count + 4) * 8 > data.memory // 2:
            raise DataError("--kernel needs all rows and their scores in memory. Raise --memory, or train on a sample.")
        self.data, self.settings, self.start = data, settings, start
        self.clock, self.converged = start.clock, start.converged
        self.block = block = next(data.blocks())
        self.measured = measured(block.rows, start.scaling)
        self.batch = loops.Batch(block.labels, block.weights, class_weights, 0)
        self.margin = (
            settings.margin_for(start.scaling.kind) / start.unit * (2 if start.outputs == 1 else 1)
        )  # two scores, equal and opposite
        self.threads = threads_for(data.count * (row_size(block.rows) + 100) * 16, settings.threads)
        self.panels = [new_panel(block.rows, block.rows, start.scaling, start.class_count) for _ in range(self.threads)]
        self.made = gram.Corrections(np.zeros(0, np.int64), np.zeros((0, 2), np.int64), np.zeros(0))
        self.clocks, self.count = np.zeros(0, np.int64), 0
        self.slots = _slots_of_known_rows(start, block.rows)
        self.is_support, self.support_count = self.slots >= 0, start.support.shape[0]
        self.scores = np.zeros((data.total, start.class_count))
        none = block.picks[:0]  # load or compile the kernels before anything is timed
        shuffle(np.arange(0), 0, 0, 0)
        self._call_catch_up(self.panels[0], none, np.arange(0))
        self._correct(none, np.arange(0))

    def _call_catch_up(self, panel: gram.Panel, picks: Array, seen: Array) -> None:
        start = self.start
        gram.catch_up(
            self.block.rows,
            picks,
            start.scaling.gains,
            panel,
            start.shape,
            self.measured,
            self.made,
            seen,
            self.count,
            self.scores,
            picks,
        )

    def _pieces(self, count: int, corrections: int, most: int) -> list[slice]:
        size = panel_size(self.data.schema.width)
        panels = _STRIDE // (size * (corrections + 1) * (row_size(self.block.rows) + 100))
        return spans(count, size * max(1, min(panels, most)))

    def _catch_up(self, order: Array, seen: Array, stop: Event) -> None:
        pieces = self._pieces(len(order), self.count - int(seen[0]), max(1, ROUND_PANELS // (2 * self.threads)))
        waiting = iter(pieces)

        def work(panel: gram.Panel) -> None:
            for piece in waiting:
                if not stop.is_set():
                    self._call_catch_up(panel, order[piece], seen[piece])

        shared_out(work, self.panels, self.threads if len(pieces) > 1 else 1)

    def _correct(self, picks: Array, seen: Array) -> tuple[int, int, float]:
        if self.count + len(picks) > len(self.clocks):
            size = 2 * self.count + len(picks)
            *made, self.clocks = (np.resize(old, (size, *old.shape[1:])) for old in (*self.made, self.clocks))
            self.made = gram.Corrections(*made)
        start, before = self.start, self.count
        room = max(0, self.settings.budget - self.support_count)
        done, self.count, left, mistakes, loss = gram.correct(
            self.measured, picks, start.scaling.gains, self.panels[0], start.shape, self.batch, self.margin,
            self.made, self.clocks[before:], before, self.scores, seen, self.is_support, room,
        )  # fmt: skip
        self.clocks[before : self.count] += self.clock
        self.clock, self.support_count = self.clock + done, self.support_count + room - left
        return done, mistakes, loss

    def _replay(self, stop: Event) -> None:
        """Score the rows under the corrections of earlier runs, in their order, which restores every bit."""
        start, picks = self.start, self.block.picks
        made = gram.Corrections(start.rows, start.classes, start.steps)

        def work(piece: slice) -> None:
            if not stop.is_set():
                self.scores[picks[piece]] = start.summed(made, self.block.rows, picks[piece])

        if len(start.rows):
            shared_out(work, self._pieces(len(picks), len(start.rows), ROUND_PANELS), self.threads)

    def epochs(self, numbers: Iterable[int], stop: Event) -> Iterator[Tally]:
        self._replay(stop)
        numbers, seen, order = iter(numbers), np.zeros(self.data.count, np.int64), self.block.picks
        for number in numbers:
            began, first, before, mistakes, loss = time.perf_counter(), self.clock, self.count, 0, 0.0
            self._catch_up(order, seen, stop)  # in the last epoch's panels, whose rows have seen alike
            seen[:] = before
            ((_, order),) = visits(self.data, self.settings, number)
            ending = None
            for part in self._pieces(len(order), 256, ROUND_PANELS):
                self._catch_up(order[part], seen[part], stop)
                if stop.is_set():
                    return
                done, wrong, lost = self._correct(order[part], seen[part])
                mistakes, loss = mistakes + wrong, loss + lost
                progress("Training", part.stop, len(order))
                if done < part.stop - part.start:
                    ending = (
                        f"the budget of {self.settings.budget:,} support rows is full, {self.clock - first:,} rows "
                        "into this epoch (--budget raises it)"
                    )
                    break
            require_finite(self.scores)
            rows, clean = self.clock - first, self.count == before and not ending
            if clean:
                ending = "nothing is left to correct"
                if self.start.kernel == "linear":  # the linear trainer would go on averaging
                    self.clock += rows * sum(1 for _ in numbers)
                elif self.converged:  # resuming changes nothing
                    self.clock = first
            self.converged = clean
            loss *= self.start.unit / (2 if self.start.outputs == 1 else 1)
            yield Tally(
                rows, mistakes, self.count - before, loss, time.perf_counter() - began, self.support_count, ending
            )
            if ending:
                return

    def snapshot(self, last: bool = False) -> KernelState:
        start, made = self.start, gram.Corrections(*(array[: self.count] for array in self.made))
        slots = self.slots.copy()
        new, first = np.unique(made.rows, return_index=True)
        new = new[np.argsort(first)]
        new = new[slots[new] < 0]
        slots[new] = len(start.origins) + np.arange(len(new))
        return replace(
            start,
            support=stacked([start.support, take(self.block.rows, new)]),
            origins=np.concatenate([start.origins, new]),
            rows=np.concatenate([start.rows, slots[made.rows]]),
            classes=np.concatenate([start.classes, made.classes]),
            steps=np.concatenate([start.steps, made.steps]),
            clocks=np.concatenate([start.clocks, self.clocks[: self.count]]),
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
