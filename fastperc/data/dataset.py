"""Encoded rows, in blocks that fit a memory budget: one block if they all fit, else a stream of them."""

from collections.abc import Callable, Iterator, Sequence
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from fastperc.arrays import Array, Csr, Rows, frozen, stacked, to_csr
from fastperc.data.encoder import Encoder
from fastperc.data.reading import about
from fastperc.data.schema import Schema
from fastperc.data.table import Table
from fastperc.threads import ahead, spans

_BYTES_PER_ROW = 48  # beside its features: its label, its weight, and its place in this epoch's order and the next
_RUNS_PER_BLOCK = 128  # enough that each block of a file sorted by class is a fair sample of it
_ENCODED_BYTES = 4 << 20  # at a time, which bounds the temporary arrays
_NOTHING = frozen(np.zeros(0))


class Block(NamedTuple):
    rows: Rows
    labels: Array  # class numbers; empty if there are none
    weights: Array  # empty if there are none
    picks: Array  # the rows that belong to the data set, in order


class Run(NamedTuple):
    """Consecutive rows of one table."""

    encoder: Encoder
    part: slice
    first: int  # the position of its table's first row in the data set


class Dataset:
    def __init__(self, schema: Schema, tables: Sequence[Table], memory: int) -> None:
        self.schema, self.tables, self.memory = schema, tables, memory
        self.notes: list[str] = []
        self._encoders = []
        for table in tables:
            with about(table.name):
                self._encoders.append(Encoder(schema, table))
        self.total = self.count = sum(table.facts.rows for table in tables)
        self.mask: Array | None = None
        self.sparse = any(encoder.sparse for encoder in self._encoders)
        self.dtype = np.result_type(*(encoder.dtype for encoder in self._encoders))
        self.weighted = "weights" in tables[0].arrays
        self.nbytes = sum(encoder.nbytes for encoder in self._encoders)
        self.row_size = max(1, self.nbytes // max(1, self.total) // (self.dtype.itemsize + 4 * self.sparse))
        copies = len(tables) > 1 or self._encoders[0].copies
        self.resident = (2 if copies else 1) * self.nbytes + _BYTES_PER_ROW * self.total <= memory // 2
        self._shared: dict[str, Any] = {}
        self._lock = RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.schema, self.tables, self.memory)  # for Dask, which only ever moves a whole one

    def where(self, mask: Array) -> "Dataset":
        """The rows of this data set where `mask`, which has a flag for each, is true. No row is copied."""
        subset = object.__new__(Dataset)
        vars(subset).update(vars(self), count=int(mask.sum()), mask=np.zeros(self.total, bool))
        subset.mask[slice(None) if self.mask is None else self.mask] = mask  # type: ignore[index]
        return subset

    def each_part(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """`function(part, *args)` for each part. There is one here; on a cluster, one per shard."""
        return [function(self, *args)]

    def shared(self, name: str, make: Callable[[], Any]) -> Any:
        """Something made once for the whole data set and all its subsets."""
        if name not in self._shared:
            with self._lock:
                if name not in self._shared:
                    self._shared[name] = make()
        return self._shared[name]

    def labels(self) -> Array:
        labels = np.concatenate([encoder.labels(slice(None)) for encoder in self._encoders])
        return labels if self.mask is None else labels[self.mask]

    def class_counts(self) -> Array:
        counts = np.zeros(len(self.schema.labels.names) + 1, np.int64)
        for encoder, part, first in self._runs(_ENCODED_BYTES * 16):
            labels = encoder.labels(part)
            labels = labels if self.mask is None else labels[self.mask[first + part.start : first + part.stop]]
            counts += np.bincount(labels + 1, minlength=len(counts))
        return counts[1:]

    def locate(self, position: int) -> tuple[Table, int]:
        """The table and line of the row at this position."""
        row = position if self.mask is None else int(np.flatnonzero(self.mask)[position])
        for table in self.tables:
            if row < table.facts.rows:
                break
            row -= table.facts.rows
        return table, table.line(row)

    def kept(self, start: int, stop: int) -> list[list[str]]:
        """The columns that were kept as written, for the rows between these positions."""
        columns: list[list[str]] = [[] for _ in self.tables[0].facts.kept_names]
        for table in self.tables:
            if columns and start < table.facts.rows and stop > 0:
                for column, more in zip(
                    columns, table.kept(slice(max(start, 0), min(stop, table.facts.rows))), strict=True
                ):
                    column += more
            start, stop = start - table.facts.rows, stop - table.facts.rows
        return columns

    def blocks(self, shuffle: Callable[[Array], None] | None = None) -> Iterator[Block]:
        """The rows in order. If they are streamed, `shuffle` deals long runs of them among the blocks."""
        if self.resident:
            whole = self.shared("whole", self._whole)
            yield whole if self.mask is None else whole._replace(picks=frozen(np.flatnonzero(self.mask)))
            return
        size = self.memory // 10
        runs = self._runs(min(size // _RUNS_PER_BLOCK, _ENCODED_BYTES))
        count = -(-(self.nbytes + _BYTES_PER_ROW * self.total) // size)
        groups = np.array_split(np.arange(len(runs)), count)
        if shuffle is not None:
            # Each block takes one run from every stretch of the data, so it holds every class's share.
            places = np.arange(len(runs))
            shuffle(places)
            dealt = np.lexsort((places, np.arange(len(runs)) // count))
            groups = [dealt[n::count] for n in range(count)]
        yield from ahead(self._block([runs[n] for n in group], True) for group in groups if len(group))

    def _runs(self, size: int) -> list[Run]:
        runs, first = [], 0
        for encoder in self._encoders:
            count = encoder.table.facts.rows
            runs += [
                Run(encoder, part, first)
                for part in spans(count, size // (encoder.nbytes // max(count, 1) + _BYTES_PER_ROW))
            ]
            first += count
        return runs

    def _whole(self) -> Block:
        if len(self.tables) == 1 and not (self._encoders[0].copies and self.total):
            return self._block([Run(self._encoders[0], slice(0, self.total), 0)], False)
        return self._block(self._runs(_ENCODED_BYTES), False)

    def _block(self, runs: Sequence[Run], streamed: bool) -> Block:
        count = sum(run.part.stop - run.part.start for run in runs)

        def encoded() -> Iterator[Rows]:
            for encoder, part, _ in runs:
                yield encoder.rows(part)
                encoder.table.release()

        if len(runs) == 1 and not streamed:
            rows = runs[0].encoder.rows(runs[0].part)
        elif self.sparse:
            rows = stacked([stacked([to_csr(part)]) for part in encoded()])
        else:
            out, start = np.empty((count, self.schema.width), self.dtype), 0
            for part in encoded():
                assert not isinstance(part, Csr)
                out[start : start + len(part)], start = part, start + len(part)
            rows = frozen(out)
        arrays, labels, weights = self.tables[0].arrays, _NOTHING, _NOTHING
        if "labels" in arrays:
            labels = frozen(np.concatenate([encoder.labels(part) for encoder, part, _ in runs]))
        if self.weighted:
            weights = frozen(
                np.concatenate([run.encoder.table.arrays["weights"][run.part] for run in runs], dtype=np.float64)
            )
        picks = np.arange(count)
        if streamed and self.mask is not None:
            picks = picks[
                np.concatenate([self.mask[first + part.start : first + part.stop] for _, part, first in runs])
            ]
        return Block(rows, labels, weights, frozen(picks))
