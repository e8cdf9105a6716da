"""What all learners share: the order of the rows, their weights, and the tally of an epoch."""

from collections.abc import Iterable, Iterator, Mapping
from threading import Event
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastperc.arrays import Array, Rows, frozen
from fastperc.data.dataset import Block, Dataset
from fastperc.data.labels import UNSEEN
from fastperc.errors import DataError, SettingsError, listed, quoted
from fastperc.kernels.order import shuffle
from fastperc.scaling import Scaling
from fastperc.settings import Settings


class Tally(NamedTuple):
    rows: int
    mistakes: int
    updates: int
    loss: float  # summed over the rows
    seconds: float
    support: int | None = None
    ending: str | None = None  # why there is no point in another epoch


class State(Protocol):
    """What has been learned after some epoch. It never changes."""

    @property
    def scaling(self) -> Scaling: ...

    @property
    def outputs(self) -> int:
        """Scores per row: one for two classes, else one per class."""

    def cost(self, rows: Rows) -> int:
        """Roughly how many multiplications it takes to score one of these rows."""

    def scores(self, rows: Rows, picks: Array) -> Array: ...

    def with_classes(self, places: Array, count: int) -> "State":
        """The same state among `count` classes, of which its own stand at `places`."""


class Learner(Protocol):
    def epochs(self, numbers: Iterable[int], stop: Event) -> Iterator[Tally]:
        """Learn, and pause after each epoch. Once `stop` is set, it may end at any point."""

    def snapshot(self, last: bool = False) -> State:
        """What is learned so far. If it is the `last`, it need not be a copy."""


def visits(data: Dataset, settings: Settings, epoch: int, shard: int = 0) -> Iterator[tuple[Block, Array]]:
    """The blocks of one epoch, each with the order of its rows."""
    if not settings.shuffle:
        yield from ((block, block.picks) for block in data.blocks())
        return
    for n, block in enumerate(data.blocks(lambda runs: shuffle(runs, settings.seed, epoch, -1 - shard))):
        order = block.picks.copy()
        shuffle(order, settings.seed, epoch, (shard << 32) + n)
        order.setflags(write=False)
        yield block, order


def class_weights(data: Any, settings: Settings) -> Array:
    labels, given = data.schema.labels, settings.class_weight
    weights = np.ones(len(labels.names))
    if isinstance(given, Mapping):
        known = type(labels)(labels.names, labels.kind)  # of a binarised task, the classes are -1 and 1
        for (name, weight), k in zip(given.items(), known.numbers(list(given)), strict=True):
            if k == UNSEEN:
                raise SettingsError(
                    f"--class-weight names {quoted(name)}, but the classes are {listed(labels.names, 10)}."
                )
            weights[k] = weight
    elif given:
        counts = data.class_counts()
        weights = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    return frozen(weights)


def require_finite(*arrays: Array | None) -> None:
    if not all(array is None or np.isfinite(array).all() for array in arrays):
        raise DataError("The numbers overflowed. Scale the features (--scale auto), or lower --lr or the weights.")
