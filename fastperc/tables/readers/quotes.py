"""Splitting delimited text into rows and cells, and telling a quoted cell from a quote that is plain text."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastperc.errors import DataError
from fastperc.tables.cells import is_nearly_unique
from fastperc.tables.numbers import is_number_like
from fastperc.tables.readers.streams import Chunk
from fastperc.tables.shapes import shape_of
from fastperc.tables.source import WHITESPACE

# Neither is left in a chunk's text, so they can mark where its cells and rows end.
CELL_END = "\0"
_ROW_END = "\r"
_LINES_JUDGED = 100  # of a cell that spans many


def has_simple_quotes(data: bytes, separator: str) -> bool:
    """Whether all its quotes belong to quoted cells, and none of those spans lines."""
    if b'"' not in data:
        return True
    codes = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero((codes == ord('"')) | (codes == ord("\n")))
    quotes = np.flatnonzero(codes[marks] == ord('"'))
    opening, closing = quotes[::2], quotes[1::2]
    if not np.array_equal(opening + 1, closing):
        return False
    may_touch = np.zeros(256, bool)
    may_touch[[ord(separator), ord("\n"), ord('"')]] = True
    # The data ends in a line end, which is thus also what stands before its first byte.
    return bool(may_touch[codes[marks[opening] - 1]].all() and may_touch[codes[marks[closing] + 1]].all())


@functools.cache
def _quoted_cell(separator: str) -> re.Pattern[str]:
    """A cell that starts with a quote, and either ends with one or is still open where the text ends."""
    ends = " \t\n" if separator == WHITESPACE else re.escape(separator) + "\n"
    padding = "" if separator == WHITESPACE else " *+"
    return re.compile(rf'(?<![^{ends}]){padding}"(?P<cell>(?:[^"]++|"")*+)(?:(?P<closed>"){padding}(?![^{ends}])|\Z)')


def _marked(text: str, separator: str) -> str:
    """Text outside quotes, with the ends of its cells and rows marked."""
    if separator == WHITESPACE:
        text = text.replace("\t", " ")
        while "  " in text:
            text = text.replace("  ", " ")
        text = text.replace(" \n", "\n").replace("\n ", "\n")
    return text.replace(separator, CELL_END).replace("\n", _ROW_END)


def _cells_of_line(line: str, separator: str) -> list[str]:
    rows = split_rows(Chunk(line.encode() + b"\n", 1, 1), separator).rows
    return [cell.strip() for cell in rows[0].split(CELL_END)] if rows else []


def _form(cell: str) -> str:
    return "0" if is_number_like(cell) else shape_of(cell)


class UsualRow:
    """What the rows of a file look like, by its first lines."""

    def __init__(self, text: str, separator: str, widths: set[int]) -> None:
        self._text = text
        self._separator = separator
        self._widths = widths

    @functools.cached_property
    def _forms(self) -> dict[int, set[str]]:
        """For each column whose cells resemble each other: the forms that they take."""
        rows = [_cells_of_line(line, self._separator) for line in self._text.split("\n", 300)[:-1]]
        forms = {}
        for j, cells in enumerate(zip(*(row for row in rows if len(row) in self._widths), strict=False)):
            counts = Counter(map(_form, cells))
            if not is_nearly_unique(len(counts), len(cells)):
                forms[j] = {form for form, count in counts.items() if count > 1}
        return forms

    def are_rows(self, lines: list[str]) -> bool:
        """Whether these lines, of which the first opens a quote, are each a row of their own."""
        rows = [cells for line in lines if (cells := _cells_of_line(line, self._separator))]
        if self._widths == {1} or any(len(cells) not in self._widths for cells in rows):
            return False
        opening = max((j for j, cell in enumerate(rows[0]) if cell.startswith('"')), default=0)
        familiar = [_form(cells[j]) in forms for cells in rows[1:] for j, forms in self._forms.items() if j != opening]
        familiar += [_form(rows[0][j]) in forms for j, forms in self._forms.items() if j > opening]
        return 3 * sum(familiar) >= 2 * len(familiar)


class Split(NamedTuple):
    """The rows of a chunk that are not blank. The cells of each are unquoted, and joined by `CELL_END`."""

    rows: list[str]
    lines: list[int]
    bare: int  # rows of nothing but separators
    unfinished: Chunk | None = None  # from the start of a row in which a quote is still open


def _spanned(text: str, match: re.Match[str]) -> list[str]:
    start = text.rfind("\n", 0, match.start()) + 1
    stop = text.find("\n", match.end())
    return text[start : stop if stop >= 0 else None].split("\n", _LINES_JUDGED)[:_LINES_JUDGED]


def _quoted_cells(
    text: str, chunk: Chunk, separator: str, usual: UsualRow | None, is_last: bool
) -> Iterator[re.Match[str]]:
    """Without a `usual` row to go by, every quote that is properly closed counts, and no other does."""
    pattern = _quoted_cell(separator)
    at = 0
    while match := pattern.search(text, at):
        if usual is None or "\n" not in match["cell"]:
            is_cell = bool(match["closed"])
        elif match["closed"]:
            is_cell = not usual.are_rows(_spanned(text, match))
        elif not is_last:
            lines = _spanned(text, match)
            is_cell = len(lines) < _LINES_JUDGED or not usual.are_rows(lines)
        else:
            is_cut = chunk.ends_abruptly and match["cell"].count("\n") == 1
            if is_cut or not usual.are_rows(_spanned(text, match)):
                line = chunk.line + text.count("\n", 0, match.start())
                raise DataError(f"line {line:,} opens a quote that is never closed. Is the file cut off?")
            is_cell = False
        if is_cell:
            yield match
        at = match.end() if is_cell else match.start("cell")


def split_rows(chunk: Chunk, separator: str, usual: UsualRow | None = None, is_last: bool = True) -> Split:
    text = chunk.text().lstrip(" \t") if separator == WHITESPACE else chunk.text()
    pieces = []
    at = 0
    is_open = False
    for match in _quoted_cells(text, chunk, separator, usual, is_last) if '"' in text else ():
        pieces += [_marked(text[at : match.start()], separator), match["cell"].replace('""', '"')]
        at = match.end()
        is_open = not match["closed"]
    pieces.append(_marked(text[at:], separator))
    rows, lines = [], []
    line = chunk.line
    bare = 0
    for row in "".join(pieces).split(_ROW_END)[:-1]:
        if row.strip("\0 \t\x1a"):
            rows.append(row)
            lines.append(line)
        elif CELL_END in row:
            bare += 1
        line += 1 + row.count("\n")
    return Split(rows, lines, bare, chunk.after(line - chunk.line) if is_open else None)
