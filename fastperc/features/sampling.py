"""A seeded sample of the training rows, of bounded size, on which crosses are grown and the trial is held."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from fastperc.base.arrays import Array, frozen
from fastperc.base.limits import NO_BUDGET
from fastperc.base.parts import Parts
from fastperc.kernels.order import shuffle
from fastperc.tables.examples import Examples

T = TypeVar("T")
_FEWEST, _MOST = 12_288, 65_536  # rows; between these, it is an eighth of all
_MOST_CELLS = 1 << 23  # rows times columns, or times classes
_LEAST_ROWS = 64  # however wide they are
_MEMORY = NO_BUDGET  # the sample is bounded already, and the model should not depend on the budget
_SAMPLE = -3  # in place of an epoch's number


def shuffled(items: Array, seed: int) -> Array:
    order = items.astype(np.int64)
    shuffle(order, seed, _SAMPLE, 0)
    return order


def on_sample(examples: Parts[Examples], seed: int, function: Callable[[Examples], T]) -> T:
    """The function's result for a sample that has no mask. On a cluster, each shard sends one worker its share."""
    counted = examples.map(_weighing)
    total = sum(counted.each(lambda part: part.count))
    shares = (counted if total else examples).map(partial(_share, total=total, seed=seed))
    return shares.together(lambda parts: function(_pooled(parts)))


def _weighing(examples: Examples) -> Examples:
    """Without the rows of weight 0."""
    weights = examples.weights()
    return examples if weights is None or weights.all() else examples.where(weights > 0)


def _share(examples: Examples, total: int, seed: int) -> Examples:
    schema, count = examples.schema, examples.count
    breadth = max(len(schema.columns.features) if schema.columns else schema.numeric, len(schema.labels.names))
    wanted = min(int(np.clip(total // 8, _FEWEST, _MOST)), max(_LEAST_ROWS, _MOST_CELLS // breadth))
    size = min(count, -(-wanted * count // total) if total else wanted)
    if size == examples.total:
        return Examples(schema, examples.tables, examples.labels, _MEMORY, memo=examples.memo)
    # One row from each of so many equal stretches, so that a sorted file gives a fair sample.
    bounds = np.arange(size + 1) * count // max(1, size)
    positions = bounds[:-1] + shuffled(np.arange(size), seed) * np.diff(bounds) // max(1, size)
    tables = [table.take(np.asarray(picks)) for table, picks in examples.sample(positions)]
    return Examples(schema, tables, frozen(examples.own(examples.labels)[positions]), _MEMORY)


def _pooled(shares: Sequence[Examples]) -> Examples:
    if len(shares) == 1:
        return shares[0]
    tables = [table for share in shares for table in share.tables if table.rows]
    return Examples(shares[0].schema, tables, frozen(np.concatenate([share.labels for share in shares])), _MEMORY)
