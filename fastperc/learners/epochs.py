"""What all learners share: the order of the rows, their weights, and the check for overflow."""

from collections.abc import Iterator, Mapping

import numpy as np

from fastperc.base.arrays import Array, frozen
from fastperc.base.parts import Parts
from fastperc.errors import DataError, SettingsError, listed, quoted
from fastperc.features.dataset import Block, Dataset
from fastperc.kernels.order import shuffle
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.labels import Labels
from fastperc.tables.levels import UNSEEN


def visits(data: Dataset, settings: Settings, epoch: int) -> Iterator[tuple[Block, Array]]:
    """The blocks of one epoch, each with the order of its rows."""
    if not settings.shuffle:
        yield from ((block, block.picks) for block in data.blocks())
        return
    shard = data.examples.shard
    for n, block in enumerate(data.blocks(lambda runs: shuffle(runs, settings.seed, epoch, -1 - shard))):
        order = block.picks.copy()
        shuffle(order, settings.seed, epoch, (shard << 32) + n)
        order.setflags(write=False)
        yield block, order


def class_weights(examples: Parts[Examples], labels: Labels, settings: Settings) -> Array:
    given = settings.class_weight
    weights = np.ones(len(labels.names))
    if isinstance(given, Mapping):
        known = Labels(labels.names, labels.kind, verbatim=labels.verbatim)  # a binarised task's classes are -1 and 1
        for (name, weight), k in zip(given.items(), known.numbers(list(given)), strict=True):
            if k == UNSEEN:
                raise SettingsError(
                    f"--class-weight names {quoted(name)}, but the classes are {listed(labels.names, 10)}."
                )
            weights[k] = weight
    elif given:
        counts = np.sum(examples.each(Examples.class_counts), axis=0)
        weights = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    return frozen(weights)


def _weight_total(examples: Examples) -> tuple[float, int]:
    weights = examples.weights()
    return (1.0, 1) if weights is None else (float(weights.sum(dtype=np.float64)), int(np.count_nonzero(weights)))


def weight_unit(examples: Parts[Examples], by_class: Array) -> float:
    """The weight of a usual row. A default margin is so many usual steps, whatever unit the weights come in."""
    total, count = map(sum, zip(*examples.each(_weight_total), strict=True))
    return (total / count if count else 1.0) * (min(1.0, float(by_class.max())) or 1.0)


def require_finite(*arrays: Array | None) -> None:
    if not all(array is None or np.isfinite(array).all() for array in arrays):
        raise DataError("The numbers overflowed. Scale the features (--scale auto), or lower --lr or the weights.")
