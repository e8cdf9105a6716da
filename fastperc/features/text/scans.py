"""Tokenising a text column in blocks of rows. Where the scans fit in memory, they are kept, and serve every fit."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Picks, frozen
from fastperc.base.threads import lazy_map, spans, threads_for
from fastperc.features.text import terms
from fastperc.features.text.terms import Scan, TermCounts, merge_counts, scan
from fastperc.kernels.text import Cells
from fastperc.tables.examples import Examples
from fastperc.tables.table import TEXT, Table

_ROWS_AT_ONCE = 1 << 18
_CELLS_PER_ROW = 8  # what finding its size takes, counted in numbers
_WORKING_BYTES = 100  # of memory for each thread, for each byte of a block
_SCAN_BYTES = 10  # about, for each byte of text


class Scanned(NamedTuple):
    rows: slice  # of a table
    scan: Scan


def _cells(table: Table, column: int, picks: Picks) -> Cells:
    spelled = table.column(column).cells
    assert spelled is not None
    codes = spelled.codes[picks]
    starts = spelled.pool.starts.astype(np.int64, copy=False)
    return Cells(frozen(spelled.pool.data), starts[:-1][codes], starts[1:][codes])


def text_size(examples: Examples, column: int) -> int:
    """The bytes in this subset's cells."""
    found = (_cells(table, column, picks) for table, picks in examples.pieces(_CELLS_PER_ROW))
    return sum(int((cells.stops - cells.starts).sum()) for cells in found)


def whole_size(examples: Examples, column: int) -> int:
    """The bytes in the cells of all rows, whatever the subset."""
    whole = replace(examples, mask=None)
    return examples.memo.get(f"text size {column}", lambda: text_size(whole, column))


def _blocks(cells: Cells) -> list[slice]:
    """Rows of about `BLOCK_BYTES` each. They depend on neither the threads nor the memory."""
    ends = np.cumsum(cells.stops - cells.starts)
    cuts = np.flatnonzero(np.diff(ends // terms.BLOCK_BYTES)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *cuts.tolist(), len(ends)])]


def scans_of(table: Table, column: int, picks: Picks, grams: bool) -> Iterator[Scan]:
    cells = _cells(table, column, picks)
    for block in _blocks(cells):
        yield scan(Cells(cells.text, cells.starts[block], cells.stops[block]), grams)


def kept_scans(examples: Examples, column: int, grams: bool) -> dict[int, list[Scanned]]:
    """By the `id` of each table that has been scanned."""
    return examples.memo.get(f"scans {column} {grams}", dict)


def count_terms(examples: Examples, column: int, grams: bool, threads: int | None) -> TermCounts:
    """How many of this subset's rows have each term."""

    def by_block() -> Iterator[TermCounts]:
        for table, first in zip(examples.tables, examples.starts.tolist(), strict=False):
            for rows, found in _scans(examples, table, column, grams, threads):
                yield found.counts if examples.mask is None else found.counts_among(examples.mask[first:][rows])

    return merge_counts(by_block())


def _scans(examples: Examples, table: Table, column: int, grams: bool, threads: int | None) -> Iterator[Scanned]:
    kept = kept_scans(examples, column, grams)
    if id(table) in kept:
        yield from kept[id(table)]
        return
    size = whole_size(examples, column)
    fits = _SCAN_BYTES * size * len(examples.schema.having(TEXT)) <= examples.memory // 4
    most_threads = max(1, examples.memory // (_WORKING_BYTES * terms.BLOCK_BYTES))

    def scanned(rows: slice) -> Scanned:
        return Scanned(rows, scan(_cells(table, column, rows), grams))

    found = []
    for one in lazy_map(scanned, _table_blocks(table, column), min(threads_for(2 * size, threads), most_threads)):
        yield one
        if fits:
            found.append(one)
        else:
            table.release()
    if fits:
        kept[id(table)] = found


def _table_blocks(table: Table, column: int) -> Iterator[slice]:
    for part in spans(table.rows, _ROWS_AT_ONCE):
        for block in _blocks(_cells(table, column, part)):
            yield slice(part.start + block.start, part.start + block.stop)
