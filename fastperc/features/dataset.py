"""Rows of features, in blocks that fit a memory budget: one block if they all fit, else a stream of them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, Coded, Csr, FeatureRows, Rows, frozen, row_size, stacked, to_csr, uncoded
from fastperc.base.threads import lazy_map, prefetched, spans, threads_for
from fastperc.features.assembly import stacked_codes
from fastperc.features.pipeline import Features, RowEncoder
from fastperc.tables.examples import Examples, Memo
from fastperc.tables.table import Table

_BYTES_PER_ROW = 48  # beside its features: its label, its weight, and its place in this epoch's order and the next
_RUNS_PER_BLOCK = 128  # enough that each block of a file sorted by class is a fair sample of it
_ENCODED_BYTES = 2 << 20  # at a time, which bounds the temporary arrays
_NOTHING = frozen(np.zeros(0))


class Block(NamedTuple):
    rows: FeatureRows
    labels: Array  # class numbers; empty if there are none
    weights: Array  # empty if there are none
    picks: Array  # the rows that belong to the data set, in order

    @property
    def uncoded(self) -> Rows:
        """The rows, for code that coded ones never reach."""
        return uncoded(self.rows)


class Stretch(NamedTuple):
    """Consecutive rows of one table."""

    table: Table
    rows: slice
    positions: slice  # of those rows in the data set


class Dataset:
    def __init__(
        self, examples: Examples, features: Features, threads: int | None = None, encoder: RowEncoder | None = None
    ) -> None:
        self.examples, self.features, self.threads = examples, features, threads
        self._encoder = encoder = encoder or features.encoder(examples)
        self.width, self.sparse, self.dtype = features.width, encoder.sparse, encoder.dtype
        self.coded, self.small = encoder.coded, encoder.small
        self.row_size = max(1, encoder.filled)
        self.total = examples.total
        self.nbytes = self.total * encoder.row_bytes
        self.weighted = examples.tables[0].weights is not None
        self.copies = len(examples.tables) > 1 or encoder.copies
        self.resident = (2 if self.copies else 1) * self.nbytes + _BYTES_PER_ROW * self.total <= examples.memory // 2
        self.memo = Memo() if encoder.copies else examples.memo  # for all its subsets

    @classmethod
    def of_rows(cls, examples: Examples, features: Features, rows: Coded) -> "Dataset":
        """Examples that fit their memory, and whose rows have been encoded already."""
        row_bytes = rows.codes.strides[0] + rows.values.strides[0]
        encoder = RowEncoder(lambda *_: rows, row_size(rows), rows.values.dtype, True, True, row_bytes, coded=True)
        data = cls(examples, features, 1, encoder)
        data.memo.get("whole", lambda: data._block(data._stretches(examples.memory), rows))
        return data

    def sparse_rows(self) -> Csr:
        """All rows of a resident data set, as the rest of coded rows."""
        rows = to_csr(next(self.blocks()).uncoded)
        return rows._replace(values=frozen(rows.values.astype(np.float32, copy=False)))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Dataset, (self.examples, self.features, self.threads)  # for Dask; the rows are encoded anew

    @property
    def count(self) -> int:
        return self.examples.count

    @property
    def mask(self) -> Array | None:
        return self.examples.mask

    def where(self, mask: Array) -> "Dataset":
        """The rows of this data set where `mask`, which has a flag for each, is true. No row is copied."""
        subset = copy.copy(self)
        subset.examples = self.examples.where(mask)
        return subset

    def __copy__(self) -> "Dataset":
        twin = object.__new__(Dataset)
        vars(twin).update(vars(self))
        return twin

    def blocks(self, shuffle: Callable[[Array], None] | None = None) -> Iterator[Block]:
        """The rows in order. If they are streamed, `shuffle` deals long runs of them among the blocks."""
        if self.resident:
            whole = self.memo.get("whole", self._whole)
            yield whole if self.mask is None else whole._replace(picks=frozen(np.flatnonzero(self.mask)))
            return
        size = self.examples.memory // 10
        stretches = self._stretches(min(size // _RUNS_PER_BLOCK, _ENCODED_BYTES))
        count = -(-(self.nbytes + _BYTES_PER_ROW * self.total) // size)
        groups = np.array_split(np.arange(len(stretches)), count)
        if shuffle is not None:
            # Each block takes one run from every stretch of the data, so it holds every class's share.
            places = np.arange(len(stretches))
            shuffle(places)
            dealt = np.lexsort((places, np.arange(len(stretches)) // count))
            groups = [dealt[n::count] for n in range(count)]
        yield from prefetched(self._streamed([stretches[n] for n in group]) for group in groups if len(group))

    def _stretches(self, size: int) -> list[Stretch]:
        rows = size // (self._encoder.row_bytes + _BYTES_PER_ROW)
        return [
            Stretch(table, part, slice(first + part.start, first + part.stop))
            for table, first in zip(self.examples.tables, self.examples.starts.tolist(), strict=False)
            for part in spans(table.rows, rows)
        ]

    def _whole(self) -> Block:
        stretches = self._stretches(_ENCODED_BYTES) if self.copies else []
        if len(stretches) > 1:
            return self._block(stretches, self._gathered(stretches, threads_for(self.nbytes, self.threads)))
        table = next((table for table in self.examples.tables if table.rows), self.examples.tables[0])
        every = slice(0, self.total)
        return self._block([Stretch(table, every, every)], self._encoder.rows(table, every))

    def _streamed(self, stretches: Sequence[Stretch]) -> Block:
        block = self._block(stretches, self._gathered(stretches, 1))
        if self.mask is None:
            return block
        return block._replace(picks=frozen(np.flatnonzero(np.concatenate([self.mask[s.positions] for s in stretches]))))

    def _gathered(self, stretches: Sequence[Stretch], threads: int) -> FeatureRows:
        def encoded(stretch: Stretch) -> FeatureRows:
            rows = self._encoder.rows(stretch.table, stretch.rows)
            if not self.resident:
                rows = rows if isinstance(rows, Coded) else stacked([rows])  # a copy, so that the table's pages can go
                stretch.table.release()
            return rows

        parts = lazy_map(encoded, stretches, threads)
        count = sum(stretch.rows.stop - stretch.rows.start for stretch in stretches)
        if self.coded:
            return stacked_codes((part for part in parts if isinstance(part, Coded)), count)
        if self.sparse:
            return stacked([uncoded(part) for part in parts])
        out = np.empty((count, self.width), self.dtype)
        start = 0
        for part in parts:
            assert isinstance(part, np.ndarray)
            out[start : start + len(part)] = part
            start += len(part)
        return frozen(out)

    def _block(self, stretches: Sequence[Stretch], rows: FeatureRows) -> Block:
        labels = frozen(np.concatenate([self.examples.labels[stretch.positions] for stretch in stretches]))
        weights = _NOTHING
        if self.weighted:
            weights = frozen(np.concatenate([np.asarray(s.table.weights)[s.rows] for s in stretches], dtype=np.float64))
        return Block(rows, labels, weights, frozen(np.arange(rows.shape[0])))
