"""Finding a column that all but gives the label away, as one that is filled in after the outcome does."""

import numpy as np

from fastperc.base.arrays import Array
from fastperc.errors import quoted
from fastperc.features.profile import MOST_COLUMNS, cells_at
from fastperc.tables.examples import Examples

_SAMPLED = 4000  # rows
_FEWEST_ERRORS = 20  # of the baseline; with fewer, a column may look perfect by chance
_ERRORS_LEFT = 0.05  # as a share of the baseline's
_BINS = 64


def _errors(groups: Array, labels: Array) -> int:
    """Of answering with the commonest class of a row's group, as the other half of the rows has it."""
    counts = np.zeros((2, groups.max() + 1, labels.max() + 1))
    half = np.random.default_rng(0).integers(0, 2, len(labels))
    np.add.at(counts, (half, groups, labels), 1)
    counts += np.bincount(labels) / (2 * len(labels))  # settles ties, and groups that the other half lacks
    return int(np.count_nonzero(counts.argmax(axis=2)[1 - half, groups] != labels))


def _groups(cells: Array) -> Array:
    _, groups, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if cells.dtype == object:
        return groups
    middles = (np.cumsum(counts) - counts / 2) * _BINS / len(cells)
    return middles.astype(np.intp)[groups]


def giveaway_notes(examples: Examples) -> list[str]:
    schema = examples.schema
    if (
        schema.columns is None
        or not 1 < len(schema.columns.features) <= MOST_COLUMNS
        or len(schema.labels.names) > _BINS
    ):
        return []
    positions = examples.spread_positions(_SAMPLED)
    labels = examples.own(examples.labels)[positions].astype(np.intp)
    baseline = len(labels) - np.bincount(labels).max()
    if baseline < _FEWEST_ERRORS:
        return []
    notes = []
    for j, cells in cells_at(examples, positions).items():
        errors = _errors(_groups(cells), labels)
        if errors <= _ERRORS_LEFT * baseline:
            notes.append(
                f"Column {quoted(schema.columns.names[j])} alone tells the label in {1 - errors / len(labels):.0%} "
                "of the rows. If it is not known when you predict, leave it out with --ignore."
            )
    return notes[:3]
