"""Delimited text. Polars parses a regular chunk directly; any other is first split and checked row by row."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from fastperc.base import limits
from fastperc.base.arrays import Array
from fastperc.base.threads import lazy_map, spans
from fastperc.errors import DataError, quoted
from fastperc.tables.readers.dialect import Dialect, sniff
from fastperc.tables.readers.plain import PlainColumns, evident_decimal
from fastperc.tables.readers.plan import Batch, Job, Opened, plan_for
from fastperc.tables.readers.quotes import CELL_END, Split, has_simple_quotes, split_rows
from fastperc.tables.readers.series import read_csv
from fastperc.tables.readers.streams import Chunk, Text, count_bytes
from fastperc.tables.readers.totals import refuse_totals
from fastperc.tables.schema import column_names
from fastperc.tables.source import WHITESPACE
from fastperc.tables.table import Layout

_WIDEST_FRAME = 2000
_LONGEST_CODE = 6  # digits that are followed; a longer run is looked into anyway


class _Simple(NamedTuple):
    """A chunk in which no row spans lines."""

    chunk: Chunk
    separator: str


def open_delimited(text: Text, job: Job) -> Opened:
    dialect = sniff(text.first, job.source, job.request)
    evident = evident_decimal(dialect.sample)
    decimal = job.source.decimal or evident
    form = dialect.describe() + (", decimal commas" if decimal == "," else "")
    names = column_names(dialect.header, len(dialect.sample))
    layout = Layout(form, names, dialect.header is not None, "line", typed=False, notes=dialect.notes)
    plan = plan_for(layout, job.source, job.request)
    columns = PlainColumns(layout, plan, job.request, dialect.sample, decimal)
    parser = _Parser(dialect, columns)

    def batches() -> Iterator[Batch]:
        pieces = _whole_rows(chain([text.first.after(dialect.skip)], text.rest), dialect)
        last = None
        for piece, batch in lazy_map(parser.parse, pieces, job.threads):
            if len(batch.lines):
                last = piece, int(batch.lines[-1])
                yield batch
        if sum(parser.bare) and not job.request.training:
            layout.notes.append(f"rows of nothing but separators are skipped: {sum(parser.bare):,} of them.")
        if last is not None:
            refuse_totals(_last_row(*last, dialect), dialect.sample, f"line {last[1]:,}")

    return Opened(layout, plan, columns.watched(batches()), evident, "," if dialect.separator == ";" else ".")


def _whole_rows(chunks: Iterator[Chunk], dialect: Dialect) -> Iterator[_Simple | Split]:
    """The chunks, cut anew where a quoted cell runs from one into the next."""
    unfinished = None
    for chunk in chunks:
        if unfinished is not None:
            limits.check(
                len(unfinished.data), limits.LINE_BYTES, "bytes or more in quotes", f"line {unfinished.line:,}"
            )
            chunk = unfinished.followed_by(chunk)
        if has_simple_quotes(chunk.data, dialect.separator):
            unfinished = None
            yield _Simple(chunk, dialect.separator)
        else:
            split = split_rows(chunk, dialect.separator, dialect.usual, is_last=False)
            unfinished = split.unfinished
            yield split
    if unfinished is not None:
        yield split_rows(unfinished, dialect.separator, dialect.usual)


def _last_row(piece: _Simple | Split, line: int, dialect: Dialect) -> list[str]:
    if isinstance(piece, _Simple):
        data = piece.chunk.data
        start = len(data)
        for _ in range(piece.chunk.line + piece.chunk.lines - line):
            start = data.rfind(b"\n", 0, start - 1) + 1
        piece = split_rows(Chunk(data[start:], line, 1), dialect.separator)
    return piece.rows[-1].split(CELL_END) if piece.rows else []


class _Way(NamedTuple):
    """How to ask Polars for the plain numbers."""

    dtype: pl.DataType
    gaps: list[str] | None = None
    as_text: frozenset[int] = frozenset()  # these are parsed afterwards


class _Parser:
    def __init__(self, dialect: Dialect, columns: PlainColumns) -> None:
        self.dialect = dialect
        self.columns = columns
        self.width = columns.width
        self.bare: list[int] = []  # counts of such rows, by chunk
        self.is_number = np.zeros(self.width + 1, bool)
        self.is_number[columns.numbers] = True
        self.ways = _ways(dialect, columns)  # fastest first. Each is dropped once a later one was needed

    def parse(self, piece: _Simple | Split) -> tuple[_Simple | Split, Batch]:
        if isinstance(piece, _Simple):
            frame = self._regular(piece) if self.width <= _WIDEST_FRAME and piece.chunk.lines else None
            if frame is not None:
                return piece, self.columns.batch(frame, piece.chunk.line + np.arange(len(frame)))
            piece = split_rows(piece.chunk, self.dialect.separator)
        self.bare.append(piece.bare)
        if not piece.rows:
            return piece, Batch(np.zeros((0, 0)), np.zeros(0))
        rows = [self._checked(row, line) for row, line in zip(piece.rows, piece.lines, strict=True)]
        cells = pl.Series(rows, dtype=pl.String).str.split(CELL_END).explode()
        return piece, self.columns.batch(cells, np.array(piece.lines))

    def _checked(self, row: str, line: int) -> str:
        extra = row.count(CELL_END) + 1 - self.width
        if not extra:
            return row
        kept, *beyond = row.rsplit(CELL_END, max(0, extra))
        if extra > 0 and not "".join(beyond).strip():
            return kept
        advice = "Is the file cut off?" if extra < 0 else "Does a cell hold a separator outside quotes?"
        raise DataError(
            f"line {line:,} has {self.width + extra:,} columns, not {self.width:,} "
            f"({quoted(row.replace(CELL_END, self.dialect.separator))}). {advice} Repair or delete the line."
        )

    def _regular(self, piece: _Simple) -> pl.DataFrame | None:
        """The chunk as a frame, if each of its lines is surely one whole row."""
        data, separator = piece.chunk.data, self.dialect.separator
        if b"\0" in data:
            return None
        if separator == WHITESPACE and (data[0] == 32 or any(gap in data for gap in (b"\t", b"  ", b"\n ", b" \n"))):
            return None
        suspects = self._suspects(piece)
        ways = self.ways
        for n, way in enumerate(ways):
            dtypes: list[pl.DataType] = [pl.String()] * (self.width + self.dialect.trailing)
            for j in set(self.columns.numbers) - way.as_text - suspects:
                dtypes[j] = pl.Float64() if j in self.columns.apart else way.dtype
            schema = {str(j): dtype for j, dtype in enumerate(dtypes)}
            try:
                has_commas = self.columns.decimal == ","
                frame = read_csv(data, schema, separator, decimal_comma=has_commas, null_values=way.gaps)
            except pl.exceptions.PolarsError:
                continue
            self.ways = ways[n:]
            return frame if self._is_whole(frame, piece) else None
        return None

    def _is_whole(self, frame: pl.DataFrame, piece: _Simple) -> bool:
        """Polars pads a short or blank line with nulls, so those need a second look."""
        chunk, separator = piece.chunk, self.dialect.separator.encode()
        if len(frame) != chunk.lines or (self.dialect.trailing and frame.to_series(-1).count()):
            return False
        blank = _blank(frame.to_series(self.width - 1))
        if not blank.any():
            return True
        count = len(_cell_ends(piece)) - chunk.lines if b'"' in chunk.data else count_bytes(chunk.data, separator)
        if count != chunk.lines * (frame.width - 1):
            return False
        for column in frame:
            blank &= _blank(column)
            if not blank.any():
                return True
        return False

    def _suspects(self, piece: _Simple) -> set[int]:
        """The number columns that may have a cell which Polars would read, but which is not plain."""
        if not self.columns.numbers:
            return set()
        codes = np.frombuffer(piece.chunk.data, np.uint8)
        places = _padded_numbers(codes, ord(piece.separator))
        if self.columns.decimal != "." and b"." in piece.chunk.data:
            places = np.append(places, np.flatnonzero(codes == ord(".")))
        if not len(places):
            return set()
        columns = np.searchsorted(_cell_ends(piece), places) % (self.width + self.dialect.trailing)
        found = np.bincount(columns, minlength=len(self.is_number)) > 0
        return set(np.flatnonzero(found & self.is_number).tolist())


def _ways(dialect: Dialect, columns: PlainColumns) -> list[_Way]:
    sample = dialect.sample
    marked = frozenset(j for j in columns.numbers if not (columns.gaps - {""}).isdisjoint(sample[j]))
    ways = []
    if not marked and all(re.fullmatch(r"(?:\d{0,3},)*", ",".join(sample[j][:20]) + ",") for j in columns.in_matrix):
        ways.append(_Way(pl.UInt8()))
    if not marked or columns.spelled:
        ways.append(_Way(pl.Float64(), as_text=marked))
    if not columns.spelled:  # in which Polars would blank these cells too
        ways.append(_Way(pl.Float64(), sorted(columns.gaps)))
    return [*ways, _Way(pl.Float64(), as_text=frozenset(columns.numbers))]


def _blank(column: pl.Series) -> Array:
    if column.dtype == pl.String:
        return (column.str.strip_chars(" \t\x1a") == "").fill_null(True).to_numpy(writable=True)
    return column.is_null().to_numpy(writable=True) if column.null_count() else np.zeros(len(column), bool)


def _cell_ends(piece: _Simple) -> Array:
    codes = np.frombuffer(piece.chunk.data, np.uint8)
    is_end = (codes == ord(piece.separator)) | (codes == ord("\n"))
    if b'"' not in piece.chunk.data:
        return np.flatnonzero(is_end)
    marks = np.flatnonzero(is_end | (codes == ord('"')))
    is_quote = codes[marks] == ord('"')
    return marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]


def _padded_numbers(codes: Array, separator: int) -> Array:
    """A place in each cell that may be a whole number with a leading zero, as 02139 is."""
    found = [np.flatnonzero(codes[:1] == ord("0")) + 1] if codes[:2].tobytes().isdigit() else []
    for part in spans(len(codes) - 2, 1 << 17):
        before, at, after = (codes[part.start + shift : part.stop + shift] for shift in range(3))
        hits = at == ord("0")
        hits &= after >= ord("0")
        hits &= before <= ord(",") if separator <= ord(",") else (before <= ord('"')) | (before == separator)
        if hits.any():
            found.append(np.flatnonzero(hits) + part.start + 2)
    places = np.concatenate([np.zeros(0, np.intp), *found])
    before = codes[places - 2]
    places = places[(codes[places] <= ord("9")) & ((before <= ord('"')) | (before == separator))]
    # Dates and times have many such zeros, but their digits do not run on to the end of the cell.
    ends = []
    for _ in range(_LONGEST_CODE):
        following = codes[places + 1]
        ends.append(places[(following <= ord('"')) | (following == separator)])
        places = places[(following >= ord("0")) & (following <= ord("9"))] + 1
    return np.concatenate([*ends, places])
