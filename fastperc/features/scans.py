"""Tokenising a text column in blocks of rows. Where the scans fit in memory, they are kept, and serve every fit."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Picks, frozen
from fastperc.base.threads import lazy_map, spans, threads_for
from fastperc.features import terms
from fastperc.features.terms import Scan, TermCounts, merge_counts, scan
from fastperc.kernels.text import Cells
from fastperc.tables.examples import Examples
from fastperc.tables.table import TEXT, Table

_ROWS_AT_ONCE = 1 << 18
_SCAN_BYTES = 10  # about, for each byte of text


class Scanned(NamedTuple):
    rows: slice  # of a table
    scan: Scan


def cells_of(table: Table, column: int, picks: Picks) -> Cells:
    spelled = table.column(column).cells
    assert spelled is not None
    codes = spelled.codes[picks]
    starts = spelled.pool.starts.astype(np.int64, copy=False)
    return Cells(frozen(spelled.pool.data), starts[:-1][codes], starts[1:][codes])


def text_size(examples: Examples, column: int) -> int:
    """The bytes in this subset's cells."""
    found = (cells_of(table, column, picks) for table, picks in examples.pieces(8))
    return sum(int((cells.stops - cells.starts).sum()) for cells in found)


def whole_size(examples: Examples, column: int) -> int:
    """The bytes in the cells of all rows, whatever the subset."""
    whole = Examples(examples.schema, examples.tables, examples.labels, examples.memory)
    return examples.memo.get(f"text size {column}", lambda: text_size(whole, column))


def blocks_of(cells: Cells) -> list[slice]:
    """Rows of about `BLOCK_BYTES` each. They depend on neither the threads nor the memory."""
    ends = np.cumsum(cells.stops - cells.starts)
    cuts = np.flatnonzero(np.diff(ends // terms.BLOCK_BYTES)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *cuts.tolist(), len(ends)])]


def scan_block(cells: Cells, block: slice, grams: bool) -> Scan:
    return scan(Cells(cells.text, cells.starts[block], cells.stops[block]), grams)


def kept_scans(examples: Examples, column: int, grams: bool) -> dict[int, list[Scanned]]:
    """By the `id` of each table that has been scanned."""
    return examples.memo.get(f"scans {column} {grams}", dict)


def count_terms(examples: Examples, column: int, grams: bool, threads: int | None) -> TermCounts:
    """How many of this subset's rows have each term."""

    def by_block() -> Iterator[TermCounts]:
        for table, first in zip(examples.tables, examples.starts.tolist(), strict=False):
            for rows, found in _scans(examples, table, column, grams, threads):
                mask = examples.mask
                yield found.counts if mask is None else found.counts_among(mask[first:][rows])

    return merge_counts(by_block())


def _scans(examples: Examples, table: Table, column: int, grams: bool, threads: int | None) -> Iterator[Scanned]:
    kept = kept_scans(examples, column, grams)
    if id(table) in kept:
        yield from kept[id(table)]
        return
    size = whole_size(examples, column)
    fits = _SCAN_BYTES * size * len(examples.schema.having(TEXT)) <= examples.memory // 4
    # Each thread holds a block's working space, so a small memory allows few.
    most_threads = max(1, examples.memory // (100 * terms.BLOCK_BYTES))

    def scanned(rows: slice) -> Scanned:
        return Scanned(rows, scan(cells_of(table, column, rows), grams))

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
        for block in blocks_of(cells_of(table, column, part)):
            yield slice(part.start + block.start, part.start + block.stop)
