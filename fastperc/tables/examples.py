"""The rows of a data set, in the schema's form and with their class numbers. Subsets of it share its tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import RLock
from typing import NamedTuple, TypeVar, cast

import numpy as np

from fastperc.base.arrays import Array, Picks, starts_of
from fastperc.base.threads import spans
from fastperc.tables.schema import Schema
from fastperc.tables.table import Table

T = TypeVar("T")
_PIECE_CELLS = 1 << 21


class Memo:
    """Things that are made once, by whichever thread first needs them."""

    def __init__(self) -> None:
        self._made: dict[str, object] = {}
        self._lock = RLock()

    def get(self, name: str, make: Callable[[], T]) -> T:
        if name not in self._made:
            with self._lock:
                if name not in self._made:
                    self._made[name] = make()
        return cast(T, self._made[name])

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()


class Piece(NamedTuple):
    """Some rows of one table."""

    table: Table
    picks: Picks


@dataclass(frozen=True)
class Examples:
    schema: Schema
    tables: Sequence[Table]
    labels: Array  # each row's class number, or `UNSEEN`; empty if there are none
    memory: int  # that its rows of features may take
    mask: Array | None = None  # the rows that belong to this subset
    shard: int = 0  # its number among the shards of a cluster
    memo: Memo = field(default_factory=Memo)

    @cached_property
    def starts(self) -> Array:
        """The position of each table's first row, and then the number of rows in all."""
        return starts_of(np.array([table.rows for table in self.tables]))

    @property
    def total(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def count(self) -> int:
        return self.total if self.mask is None else int(np.count_nonzero(self.mask))

    def where(self, mask: Array) -> "Examples":
        """The rows of this set where `mask`, which has a flag for each, is true. No row is copied."""
        whole = np.zeros(self.total, bool)
        whole[slice(None) if self.mask is None else self.mask] = mask
        return replace(self, mask=whole)

    def own(self, by_row: Array) -> Array:
        """Of an entry for every row of the tables, those of this subset."""
        return by_row if self.mask is None else by_row[self.mask]

    def class_counts(self) -> Array:
        counts = np.zeros(len(self.schema.labels.names) + 1, np.int64)
        labels = self.own(self.labels)
        for part in spans(len(labels), _PIECE_CELLS):
            counts += np.bincount(labels[part] + 1, minlength=len(counts))
        return counts[1:]

    def weights(self) -> Array | None:
        if self.tables[0].weights is None:
            return None
        return self.own(np.concatenate([np.asarray(table.weights) for table in self.tables]))

    def by_table(self) -> Iterator[Piece]:
        """This subset's rows, table by table."""
        for table, start in zip(self.tables, self.starts.tolist(), strict=False):
            if self.mask is None:
                yield Piece(table, slice(0, table.rows))
            else:
                yield Piece(table, np.flatnonzero(self.mask[start : start + table.rows]))

    def pieces(self, cells_per_row: int) -> Iterator[Piece]:
        """The same in pieces of bounded size. They depend on the rows alone, and so do sums over them."""
        for table, picks in self.by_table():
            count = table.rows if isinstance(picks, slice) else len(picks)
            for part in spans(count, _PIECE_CELLS // max(1, cells_per_row)):
                yield Piece(table, part if isinstance(picks, slice) else picks[part])
                if table.rows * cells_per_row * 8 > self.memory // 2:
                    table.release()

    def spread_positions(self, most: int) -> Array:
        """So many positions from all over the rows, at uneven steps so that no period in the data shows in them."""
        if self.count <= most:
            return np.arange(self.count)
        return np.sort(np.arange(most) * 2654435761 % self.count)

    def sample(self, positions: Array) -> list[Piece]:
        """The rows of this subset at these positions, which are in rising order."""
        rows = positions if self.mask is None else np.flatnonzero(self.mask)[positions]
        if len(self.tables) == 1:
            return [Piece(self.tables[0], rows)]
        cuts = np.searchsorted(rows, self.starts).tolist()
        found = zip(self.tables, self.starts, cuts, cuts[1:], strict=False)
        return [Piece(table, rows[first:stop] - start) for table, start, first, stop in found if stop > first]

    def locate(self, position: int) -> tuple[Table, int]:
        """The table and line of the row at this position."""
        ((table, rows),) = self.sample(np.array([position]))
        return table, table.line(int(np.asarray(rows)[0]))

    def kept(self, start: int, stop: int) -> list[list[str]]:
        """The columns that were kept as written, for the rows between these positions."""
        pieces = self.sample(np.arange(start, stop))
        return [
            [cell.strip() for table, picks in pieces for cell in table.kept[name].tolist(picks)]
            for name in self.tables[0].kept
        ]
