"""A table of typed columns: what readers give, and what the cache holds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastperc.base.arrays import Array, Picks, Rows, count_of, frozen, stacked, take, values_of
from fastperc.base.limits import NO_BUDGET
from fastperc.base.strings import Strings, packed
from fastperc.base.system import release_pages
from fastperc.base.threads import spans

T = TypeVar("T")
KINDS = NUMBER, CATEGORY, TIME, TEXT = "number", "category", "time", "text"
FRAME = "data frame"  # a layout's form
UNIQUE = "unique"  # too many values for categories, and no sentences
UNREAD = "unread"  # not asked for, or of a type that has no meaning here


@dataclass(frozen=True)
class Format:
    """A column's kind, and what its cells showed of how it is written."""

    kind: str = NUMBER
    decimal: str | None = None
    unit: str | None = None
    order: str | None = None  # of the numbers in a date: "dmy", "mdy" or "ymd"
    pattern: str | None = None  # as for `strptime`


class Spelled(NamedTuple):
    """Cells as text. Cell i is `pool[codes[i]]`; the pool may hold a text more than once."""

    pool: Strings
    codes: Array

    @classmethod
    def of(cls, cells: Iterable[object]) -> "Spelled":
        places: dict[str, int] = {}
        codes = [places.setdefault("" if cell is None else str(cell), len(places)) for cell in cells]
        return cls(packed(list(places)), np.array(codes, np.int32))

    def take(self, picks: Picks) -> "Spelled":
        """Some cells, with a pool of just their texts."""
        used, codes = np.unique(self.codes[picks], return_inverse=True)
        return Spelled(self.pool.take(used), codes.astype(np.int32))

    def tolist(self, picks: Picks) -> list[str]:
        return self.pool.take(self.codes[picks]).tolist()


def spelled_numbers(values: Array) -> Spelled:
    """Each distinct number in its plainest spelling, with "" for NaN."""
    if values.dtype.kind in "iub" and len(values) and values.min() >= 0 and values.max() < 4096:
        small = values.astype(np.intp)  # counting beats sorting
        present = np.bincount(small) > 0
        distinct = np.flatnonzero(present)
        codes: Array = (np.cumsum(present, dtype=np.int16) - 1)[small]
    else:
        distinct, codes = np.unique(values, return_inverse=True)
    texts = ["" if value != value else str(value + 0).removesuffix(".0") for value in distinct.tolist()]
    return Spelled(packed(texts), codes)


@dataclass(frozen=True)
class Column:
    format: Format
    values: Array | None = None  # numbers, or seconds since 1970; NaN where one is missing
    cells: Spelled | None = None  # of categories and text, and of any column that could be the label
    problem: str | None = None  # why it cannot be used as its kind. That is an error only if it is used
    value_type: str | None = None  # in a typed source: "bool", "int", "float" or "str"
    verbatim: bool = False  # the caller passed these values themselves, so each is what it is

    def take(self, picks: Picks) -> "Column":
        values = None if self.values is None else self.values[picks]
        return replace(self, values=values, cells=self.cells and self.cells.take(picks))

    @cached_property
    def levels(self) -> tuple[list[str], Array]:
        """The texts that the cells have, and each cell's position among them."""
        assert self.values is not None or self.cells is not None
        cells = self.cells or spelled_numbers(np.asarray(self.values))
        return cells.pool.tolist(), cells.codes

    def counts(self, picks: Picks = slice(None)) -> dict[str, int]:
        """How many of these cells have each text."""
        texts, codes = self.levels
        counts = np.bincount(codes[picks], minlength=len(texts)).tolist()
        return {text: count for text, count in zip(texts, counts, strict=True) if count}


@dataclass(frozen=True)
class Layout:
    """What a reader knows of a table before it has read the rows."""

    form: str
    names: list[str] | None = None  # None for a bare matrix
    named: bool = False  # if not, the names are the positions
    unit: str = "row"  # what a row's number in the source counts
    typed: bool = True  # if not, its numbers were text, whose spellings may matter
    indexed: bool = False  # each value came with its feature's index, so the width says nothing
    image: list[int] | None = None  # the shape of a row, if the source gave one
    notes: list[str] = field(default_factory=list)


class Origin(NamedTuple):
    name: str
    cache: str = "off"  # or "hit", "miss" or "unwritable"
    reread: Callable[[Mapping[int, Format]], "Table"] | None = None  # with these columns in these formats
    memory: int = NO_BUDGET  # that its rows may take


_NO_SLOTS = frozen(np.zeros(0, np.int64))
_UNREAD = Column(Format(UNREAD))


@dataclass(frozen=True)
class Table:
    """Plain numbers lie in one matrix, row by row, so that a learner can read them where they are."""

    layout: Layout
    matrix: Rows
    slots: Array = field(default_factory=lambda: _NO_SLOTS)  # per column: where it is in the matrix, or -1
    columns: dict[int, Column] = field(default_factory=dict)  # the others
    has_gaps: bool = False  # in the matrix
    blanks: list[float] = field(default_factory=list)  # numbers that stand for a gap
    label: Column | None = None  # if it came apart from the columns, or has been picked out of them
    weights: Array | None = None
    kept: dict[str, Spelled] = field(default_factory=dict)  # columns as they were written, for the output
    jumps: Array | None = None  # the row and line wherever lines stop counting up by one
    origin: Origin = field(default_factory=lambda: Origin("X"))

    @property
    def rows(self) -> int:
        return self.matrix.shape[0]

    def line(self, row: int) -> int:
        if self.jumps is None:
            return row + 1
        first_row, first_line = self.jumps[np.searchsorted(self.jumps[:, 0], row, side="right") - 1]
        return int(first_line + row - first_row)

    def where(self, row: int) -> str:
        return f"{self.layout.unit} {self.line(row):,}"

    def column(self, j: int) -> Column:
        if self.slots[j] < 0:
            return self.columns.get(j, _UNREAD)
        values = np.asarray(self.matrix)[:, self.slots[j]]
        if self._held_rows < self.rows:
            values = np.concatenate(
                [*self._released(values[part].copy() for part in spans(self.rows, self._held_rows))]
            )
        return Column(Format(), values)

    @cached_property
    def _held_rows(self) -> int:
        """How many rows to read through before their pages are handed back. A value brings its neighbours along."""
        size, memory = self.matrix.nbytes, self.origin.memory
        return self.rows if size <= memory // 2 else max(1, self.rows * (memory // 16) // size)

    def _released(self, parts: Iterable[T]) -> Iterator[T]:
        for part in parts:
            yield part
            self.release()

    def _picked(self, picks: Picks) -> Rows:
        """Rows of the matrix, which may lie all over it."""
        if isinstance(picks, slice) or self._held_rows == self.rows:
            return take(self.matrix, picks)
        groups = np.split(picks, np.flatnonzero(np.diff(picks // self._held_rows)) + 1)
        return stacked([*self._released(take(self.matrix, group) for group in groups)])

    def is_matrix(self, columns: Array | None) -> bool:
        """Whether these columns are the matrix as it stands. `None` stands for all of a bare matrix."""
        if columns is None:
            return True
        return len(columns) == self.matrix.shape[1] and bool((self.slots[columns] == np.arange(len(columns))).all())

    def _apart(self, columns: Array | None) -> dict[int, Array]:
        """The values of those that are not in the matrix, by their place among these columns."""
        if columns is None:
            return {}
        places = np.flatnonzero(self.slots[columns] < 0).tolist()
        return {n: np.asarray(self.columns[int(columns[n])].values) for n in places}

    def dtype_of(self, columns: Array | None) -> np.dtype[Any]:
        dtypes = {values_of(self.matrix).dtype, *(values.dtype for values in self._apart(columns).values())}
        return np.result_type(*dtypes, np.float32 if self.blanks else np.uint8)

    def may_have_gaps(self, columns: Array | None) -> bool:
        return self.has_gaps or bool(self.blanks) or any(np.isnan(v).any() for v in self._apart(columns).values())

    def numbers(self, columns: Array | None, picks: Picks) -> Rows:
        """These number columns of these rows. Where it can, it copies nothing."""
        rows = self._picked(picks)
        if columns is not None and not self.is_matrix(columns):
            dtype = self.dtype_of(columns)
            if rows.shape[1]:
                gathered = np.asarray(rows).take(self.slots[columns], axis=1).astype(dtype, copy=False)
            else:
                gathered = np.empty((count_of(picks), len(columns)), dtype)
            for n, values in self._apart(columns).items():
                gathered[:, n] = values[picks]
            rows = frozen(gathered)
        if self.blanks and isinstance(rows, np.ndarray):
            rows = frozen(np.where(np.isin(rows, self.blanks), np.float32("nan"), rows))
        return rows

    def take(self, picks: Array) -> "Table":
        """A copy of some rows, which no longer know their lines."""
        return replace(
            self,
            matrix=self._picked(picks),
            columns={j: column.take(picks) for j, column in self.columns.items()},
            label=self.label and self.label.take(picks),
            weights=None if self.weights is None else self.weights[picks],
            kept={},
            jumps=None,
            origin=Origin(self.origin.name),
        )

    def release(self) -> None:
        """Hand back the memory of what was read from disk."""
        arrays: list[object] = [*self.matrix[:3]] if isinstance(self.matrix, tuple) else [self.matrix]
        for column in self.columns.values():
            arrays += [column.values, *([column.cells.codes, *column.cells.pool] if column.cells else [])]
        for holder in arrays:
            while isinstance(holder, np.ndarray | memoryview):
                holder = holder.obj if isinstance(holder, memoryview) else holder.base
            release_pages(holder)
