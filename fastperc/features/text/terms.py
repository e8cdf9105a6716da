"""Finding and counting the terms of texts: words, word pairs and character grams."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.errors import DataError
from fastperc.features.text.characters import characters_for
from fastperc.kernels import text as kernels
from fastperc.kernels.text import LONGEST_TERM, PADDING, Cells, Slices, TermRows, Terms, TermTable

BLOCK_BYTES = 1 << 20  # of text to scan at a time, so that its table of terms stays in the CPU's cache
MAX_BLOCK_BYTES = 1 << 30  # folded, it still has uint32 positions
MAX_BLOCK_TERMS = 1 << 24
MAX_COUNTED = 1 << 22  # terms whose counts are kept while merging


class TermCounts(NamedTuple):
    """Document frequencies. They are plain arrays, so they can be sent between processes."""

    terms: Terms
    counts: Array  # for each term, the rows that have it
    rows: int


class Scan(NamedTuple):
    """A block of rows, tokenised. It does not depend on any vocabulary."""

    counts: TermCounts
    terms: Array  # uint32; the distinct terms of each row, by their place in `counts`
    starts: Array

    def counts_among(self, mask: Array) -> TermCounts:
        """The counts of just the flagged rows. A term that only the others have counts 0."""
        terms = self.terms[np.repeat(mask, np.diff(self.starts))]
        counts = np.bincount(terms, minlength=len(self.counts.counts))
        return TermCounts(self.counts.terms, counts, int(np.count_nonzero(mask)))


def scan(cells: Cells, grams: bool) -> Scan:
    """Tokenise a block of rows."""
    sizes = cells.stops - cells.starts
    if (cells.starts < 0).any() or (sizes < 0).any() or (cells.stops > len(cells.text)).any():
        raise ValueError("The rows must lie within the text.")
    size = int(sizes.sum())
    if size > MAX_BLOCK_BYTES:
        raise DataError(f"A text has {sizes.max():,} bytes, which is too long. Shorten it, or split it into rows.")
    folded, slices = _sliced(cells, size, grams)
    room = min(size, BLOCK_BYTES) // 5 + 4096  # enough for prose
    while True:
        table = new_table(room)
        rows = TermRows(
            terms=np.empty(slices.starts[-1], np.uint32),
            starts=np.zeros(len(sizes) + 1, np.int64),
            counts=np.zeros(room, np.uint32),
            last_row=np.zeros(room, np.uint32),
        )
        if kernels.count_terms(folded, slices, table, rows, np.empty(kernels.AHEAD, np.uint64)):
            terms = Terms(*map(np.copy, terms_of(table)))  # a scan may be kept for long, so drop the spare room
            counts = TermCounts(terms, rows.counts[: table.size[0]].copy(), len(sizes))
            return Scan(counts, rows.terms[: rows.starts[-1]], rows.starts)
        if room == MAX_BLOCK_TERMS:
            raise DataError(
                f"A text of {sizes.max():,} bytes has over {room:,} different words and word pairs. "
                "Shorten it, or leave the column out."
            )
        room = min(4 * room, MAX_BLOCK_TERMS)


def _sliced(cells: Cells, size: int, grams: bool) -> tuple[Array, Slices]:
    edges = len(cells.starts) + 1
    # At most, each byte is a token, with a space and two terms, and each row adds three spaces and a term.
    most = 2 * size + 3 * edges
    folded = np.empty(most + PADDING, np.uint8)
    spaces = np.empty(most, np.uint32)
    row_spaces = np.empty(edges, np.int64)
    kernels.fold(cells, characters_for(cells), folded, spaces, row_spaces)
    slices = Slices(np.empty(most, np.uint32), np.empty(most, np.uint8), np.zeros(edges, np.int64))
    kernels.slice_terms(folded, spaces, row_spaces, grams, slices)
    return folded, slices


def merge_counts(parts: Iterable[TermCounts]) -> TermCounts:
    """Add up the counts of blocks or shards, one at a time.

    Up to MAX_COUNTED terms, the result is exact, and the same however the rows were split. Beyond that the rarer half
    is forgotten, which gives the same result for the same parts in the same order.
    """
    parts = iter(parts)
    first_two = list(islice(parts, 2))
    if len(first_two) == 1:
        return first_two[0]
    table = new_table(0)
    counts = np.zeros(0, np.int64)
    rows = 0
    for part in chain(first_two, parts):
        present = np.flatnonzero(part.counts)
        coming = len(present)
        size = int(table.size[0])
        if size + coming > len(table.keys):
            kept = np.arange(size)
            if size > MAX_COUNTED:
                kept = np.sort(commonest(counts, kept)[: MAX_COUNTED // 2])
            earlier = terms_of(table)
            table = new_table(min(4 * (size + coming), MAX_COUNTED + coming))
            add_terms(table, earlier, kept)
            counts = np.concatenate([counts[kept], np.zeros(len(table.keys) - len(kept), np.int64)])
        counts[add_terms(table, part.terms, present)] += part.counts[present]
        rows += part.rows
    return TermCounts(terms_of(table), counts[: table.size[0]], rows)


def new_table(room: int) -> TermTable:
    return TermTable(
        slots=np.zeros(1 << (room + room // 4).bit_length(), np.uint32),
        keys=np.empty(room, np.uint64),
        starts=np.zeros(room + 1, np.int64),
        spellings=np.empty(room * LONGEST_TERM + PADDING, np.uint8),  # pages that stay untouched cost nothing
        size=np.zeros(1, np.int64),
    )


def terms_of(table: TermTable) -> Terms:
    size = table.size[0]
    return Terms(table.keys[:size], table.starts[: size + 1], table.spellings[: table.starts[size] + PADDING])


def add_terms(table: TermTable, source: Terms, picks: Array) -> Array:
    numbers = np.empty(len(picks), np.int64)
    kernels.add_terms(table, source, picks, numbers)
    return numbers


def find_terms(table: TermTable, terms: Terms) -> Array:
    numbers = np.empty(len(terms.keys), np.int64)
    kernels.find_terms(table, terms.keys, numbers)
    return numbers


def commonest(counts: Array, picks: Array) -> Array:
    """The picked terms by falling count, which keeps the busiest weights together in the cache."""
    clipped = np.minimum(counts[picks], 0xFFFF).astype(np.uint16)  # which NumPy sorts by radix
    return picks[np.argsort(~clipped, kind="stable")]
