"""A seeded sample of the training rows, of bounded size, on which crosses are grown and the trial is held."""

import numpy as np

from fastperc.base.arrays import Array, frozen
from fastperc.kernels.order import shuffle
from fastperc.tables.examples import Examples

_FEWEST, _MOST = 12_288, 65_536  # rows; between these, it is an eighth of all
_MOST_CELLS = 1 << 23  # rows times columns, or times classes
_SAMPLE = -3  # in place of an epoch's number


def shuffled(items: Array, seed: int) -> Array:
    order = items.astype(np.int64)
    shuffle(order, seed, _SAMPLE, 0)
    return order


def sample_of(examples: Examples, total: int, seed: int) -> Examples:
    """In their order, and with no mask. `total` counts the rows of all shards. Rows of weight 0 are left out."""
    weights = examples.weights()
    if weights is not None and weights.any() and not weights.all():
        total = total * np.count_nonzero(weights) // len(weights)
        examples = examples.where(weights > 0)
    schema, count = examples.schema, examples.count
    breadth = max(len(schema.columns.features) if schema.columns else schema.numeric, len(schema.labels.names))
    size = min(count, int(np.clip(total // 8, _FEWEST, _MOST)), max(64, _MOST_CELLS // breadth))
    memory = 1 << 62  # it is bounded already, and the model should not depend on the budget
    if size == examples.total:
        return Examples(schema, examples.tables, examples.labels, memory, memo=examples.memo)
    # One row from each of so many equal stretches, so that a sorted file gives a fair sample.
    bounds = np.arange(size + 1) * count // size
    positions = bounds[:-1] + shuffled(np.arange(size), seed) * np.diff(bounds) // size
    tables = []
    for table, picks in examples.sample(positions):
        tables.append(table.take(np.asarray(picks)))
        if table.matrix.nbytes > examples.memory // 2:
            table.release()
    return Examples(schema, tables, frozen(examples.own(examples.labels)[positions]), memory)
