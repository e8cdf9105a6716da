"""The holdout. Rows that a model has learned from never become its validation rows, however the file changes."""

from typing import NamedTuple

import numpy as np
import xxhash

from fastperc.base.arrays import Array, count_of
from fastperc.errors import DataError
from fastperc.kernels.columns import hash_rows
from fastperc.model.record import Learned, Record
from fastperc.tables.examples import Examples
from fastperc.tables.table import CATEGORY, TEXT, TIME, Column
from fastperc.training.splits import held_out

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Holdout(NamedTuple):
    mask: Array  # of the validation rows
    learned: Learned  # once the others are learned too
    is_new: bool  # whether these are other validation rows than in the model's last run


def _text_hashes(column: Column) -> Array:
    """Of each text in a column's pool. Case and spacing do not count."""
    assert column.cells is not None
    texts = column.cells.pool.tolist()
    return np.array([xxhash.xxh3_64_intdigest("".join(text.casefold().split()).encode()) for text in texts], np.uint64)


def row_hashes(examples: Examples) -> Array:
    """Of each row's feature columns, whatever their storage and their order in the file."""
    schema, found = examples.schema, []
    pools = {
        id(table): {j: _text_hashes(table.column(j)) for j in schema.having(CATEGORY, TEXT)}
        for table in examples.tables
    }
    for table, picks in examples.pieces(min(schema.numeric, 1000) + 8):
        hashes = np.zeros(count_of(picks), np.uint64)
        if schema.numeric:
            hash_rows(table.numbers(schema.number_columns, picks), hashes)
        for j in schema.having(CATEGORY, TIME, TEXT):
            hashes *= _ODD
            hashes ^= hashes >> np.uint64(29)
            column = table.column(j)
            if column.cells is not None and j in pools[id(table)]:
                hashes += pools[id(table)][j][column.cells.codes[picks]]
            else:
                hashes += np.nan_to_num(np.asarray(column.values, np.float64)[picks]).view(np.uint64)
        found.append(hashes)
    return np.concatenate(found)


def _keys(hashes: Array) -> Array:
    """A short key for each row. Equal rows get the keys of a first, a second and a third copy."""
    order = np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    positions = np.arange(len(hashes))
    first = np.maximum.accumulate(np.where(np.append(True, ordered[1:] != ordered[:-1]), positions, 0))
    keys = np.empty(len(hashes), np.uint32)
    keys[order] = ((ordered + (positions - first).astype(np.uint64)) * _ODD) >> np.uint64(32)
    return keys


def draw(examples: Examples, fraction: float, seed: int, earlier: Record | None) -> Holdout:
    labels, hashes = examples.own(examples.labels), row_hashes(examples)
    mask = held_out(labels, fraction, seed)
    if not mask.any():
        raise DataError(f"Holding out {fraction:g} of {len(labels):,} rows leaves no validation row. Raise --holdout.")
    drawn = xxhash.xxh3_64_hexdigest(hashes[~mask].tobytes())
    if earlier is None:
        return Holdout(mask, Learned(np.sort(_keys(hashes[~mask])), drawn), True)
    learned = earlier.learned or _presumed(earlier, hashes, mask, fraction)
    if learned.drawn != drawn:
        mask = held_out(labels, fraction, seed, ~np.isin(_keys(hashes), learned.keys))
    if not mask.any():
        raise DataError("The model has learned from all these rows, so none can validate it. Add new rows.")
    keys = np.union1d(learned.keys, _keys(hashes[~mask]))
    is_new = len(keys) > len(np.unique(learned.keys)) or np.count_nonzero(~mask) != earlier.history[-1].rows
    # Once it has learned other rows too, the first draw may hold some of them.
    return Holdout(mask, Learned(keys, "" if is_new else learned.drawn), is_new)


def _presumed(earlier: Record, hashes: Array, mask: Array, fraction: float) -> Learned:
    """For a model that kept no record: its rows are these if they are as many, and else the first of these."""
    if np.count_nonzero(~mask) == earlier.history[-1].rows:
        return Learned(np.sort(_keys(hashes[~mask])), xxhash.xxh3_64_hexdigest(hashes[~mask].tobytes()))
    return Learned(np.sort(_keys(hashes[: int(earlier.history[-1].rows / (1 - fraction)) + 1])), "")
