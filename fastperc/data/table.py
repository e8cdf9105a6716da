"""A table as arrays, before any schema: what readers yield in batches, and what the cache holds."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastperc.arrays import Array, Rows, csr
from fastperc.data.columns import Columns


class Coded(NamedTuple):
    texts: list[str]
    codes: Array  # positions in `texts`


class Batch(NamedTuple):
    numbers: Rows  # NaN where a value is missing
    lines: Array  # where each row starts in its file
    label: Coded | Array | None = None
    texts: tuple[Coded, ...] = ()
    weights: Array | None = None
    rival: Coded | Array | None = None
    kept: list[str] | None = None  # row by row


@dataclass
class Facts:
    """All that is known of a table apart from its rows. It is small, and survives JSON."""

    form: str = "array"
    columns: Columns | None = None
    notes: list[str] = field(default_factory=list)
    image: list[int] | None = None  # the shape of a row, if the file gave one
    unit: str = "row"  # what `lines` counts
    rows: int = 0
    width: int = 0  # of the numbers
    labels: dict[str, int] = field(default_factory=dict)  # counts by text, in the order of their codes
    label_kind: str | None = None
    text_names: list[str] = field(default_factory=list)
    texts: list[dict[str, int]] = field(default_factory=list)  # as `labels`; "" stands for missing
    rival: dict[str, int] = field(default_factory=dict)
    sums: list[float] = field(default_factory=list)  # of each numeric column
    missing: list[int] = field(default_factory=list)
    unlabelled: int | None = None  # the first line whose label is missing
    kept_names: list[str] = field(default_factory=list)


class Part(NamedTuple):
    """What agreeing on a schema needs to know of a table, which may be on another machine."""

    name: str
    facts: Facts
    cache: str = "off"


class Opened(NamedTuple):
    facts: Facts  # what is known before the rows are read
    batches: Iterator[Batch]


@dataclass
class Table:
    name: str
    facts: Facts
    arrays: dict[str, Array]
    cache: str = "off"  # or "hit", "miss" or "unwritable"

    @property
    def numbers(self) -> Rows:
        if "starts" not in self.arrays:
            return self.arrays["numbers"]
        return csr(self.arrays["numbers"], self.arrays["indices"], self.arrays["starts"], self.facts.width)

    def line(self, row: int) -> int:
        """`jumps` holds the row and line wherever lines stop counting up by one."""
        jumps = self.arrays.get("jumps", np.array([[0, 1]]))
        first_row, first_line = jumps[np.searchsorted(jumps[:, 0], row, side="right") - 1]
        return int(first_line + row - first_row)

    def kept(self, rows: slice) -> list[list[str]]:
        """The columns kept as they were written, for these rows."""
        count = len(self.facts.kept_names)
        ends = self.arrays["kept_ends"][rows.start * count : rows.stop * count + 1]
        text, ends = self.arrays["kept"][ends[0] : ends[-1]].tobytes(), (ends - ends[0]).tolist()
        cells = [text[start:stop].decode() for start, stop in pairwise(ends)]
        return [cells[j::count] for j in range(count)]

    def release(self) -> None:
        """Hand back the memory of what was read from disk. It is read again when it is next touched."""
        for array in self.arrays.values():
            while isinstance(array, np.ndarray | memoryview):
                array = array.obj if isinstance(array, memoryview) else array.base  # type: ignore[assignment]
            if isinstance(array, mmap.mmap):
                array.madvise(mmap.MADV_DONTNEED)
