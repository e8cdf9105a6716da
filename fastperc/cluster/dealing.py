"""Dealing the rows across the shards, once, so that each is a fair sample however the files were split."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Csr, csr
from fastperc.cluster.client import Remote
from fastperc.tables.examples import Examples
from fastperc.tables.labelling import UNLABELLED, Labelled
from fastperc.tables.loading import as_examples
from fastperc.tables.schema import Schema
from fastperc.tables.store import Store
from fastperc.training.splits import folds

# From fewer rows, each shard would learn too little for mixing to keep the accuracy.
_FEWEST_ROWS, _FEWEST_PER_CLASS = 5000, 500
_MOST_SHARDS = 64  # each takes a piece from every other


def shard_count(parts: int, rows: int, classes: int) -> int:
    return max(1, min(parts, _MOST_SHARDS, rows // max(_FEWEST_ROWS, _FEWEST_PER_CLASS * classes)))


def _within(memory: int, part: Labelled) -> Labelled:
    """The part, with its matrix in a temporary file if it is too large to hold."""
    matrix = part.table.matrix
    with Store(memory) as store:
        if isinstance(matrix, Csr):
            matrix = csr(store.keep(matrix.values), store.keep(matrix.indices), matrix.starts, matrix.shape[1])
        else:
            matrix = store.keep(matrix)
    return Labelled(replace(part.table, matrix=matrix), part.labels)


def _pieces(shard: int, count: int, first: int, memory: int | None, *parts: Labelled) -> list[Labelled]:
    """One shard's rows of these parts: its share of each class, drawn at random."""
    room = (memory or limits.default_memory()) // (4 * count * len(parts))
    pieces = []
    for n, (table, labels) in enumerate(parts, first):
        picks = np.flatnonzero(((folds(labels, count, n) + n) % count == shard) & (labels != UNLABELLED))
        if len(picks):
            pieces.append(_within(room, Labelled(replace(table, label=None).take(picks), labels[picks])))
            table.release()
    return pieces


def _arrived(count: int, memory: int | None, pieces: list[Labelled]) -> list[Labelled]:
    return [_within((memory or limits.default_memory()) // (4 * count * len(pieces)), piece) for piece in pieces]


def _shard(schema: Schema, number: int, memory: int | None, *groups: Sequence[Labelled]) -> Examples:
    return as_examples(
        schema, [piece for group in groups for piece in group], memory or limits.default_memory(), number
    )


def dealt(parts: Remote[Labelled], schema: Schema, rows: int, memory: int | None) -> Remote[Examples]:
    cluster, futures = parts.cluster, parts.futures
    count = shard_count(len(futures), rows, len(schema.labels.names))
    if count == 1:
        return Remote(cluster, [cluster.submit(lambda *parts: _shard(schema, 0, memory, parts), *futures, place=0)])
    shards = []
    for shard in range(count):
        sent = [
            cluster.submit(partial(_pieces, shard, count, n * len(futures), memory), *futures[n::count], place=n)
            for n in range(count)
        ]
        arrived = [cluster.submit(partial(_arrived, count, memory), pieces, place=shard) for pieces in sent]
        shards.append(cluster.submit(partial(_shard, schema, shard, memory), *arrived, place=shard))
    return Remote(cluster, shards)
