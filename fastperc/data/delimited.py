"""Delimited text. Polars parses a regular chunk directly; any other is first checked row by row."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from fastperc.arrays import Array
from fastperc.data.cells import MISSING
from fastperc.data.columns import Request
from fastperc.data.dialect import Dialect, records, sniff
from fastperc.data.matching import Plan
from fastperc.data.parsed import batch_of, planned
from fastperc.data.source import WHITESPACE, Source
from fastperc.data.streams import Chunk, count_bytes
from fastperc.data.table import Batch, Facts, Opened
from fastperc.errors import DataError, quoted
from fastperc.threads import mapped

_WIDEST_FRAME = 2000
_TOTALS = re.compile(r"(?:grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


def open_delimited(first: Chunk, rest: Iterator[Chunk], source: Source, request: Request, threads: int) -> Opened:
    dialect = sniff(first, source, request)
    facts = Facts(dialect.describe(), unit="line")
    parser = _Parser(dialect, planned(facts, dialect.header, dialect.sample, source, request), request)

    def batches() -> Iterator[Batch]:
        last = None
        for chunk, batch in mapped(parser.parse, chain([first.cut(dialect.skip)[1]], rest), threads):
            if batch is not None:
                last = chunk, batch
                yield batch
        if parser.bare and not request.training:
            facts.notes.append(f"rows of nothing but separators are skipped: {sum(parser.bare):,} of them.")
        if last:
            _refuse_totals(*last, dialect, facts)

    return Opened(facts, batches())


class _Parser:
    def __init__(self, dialect: Dialect, plan: Plan, request: Request) -> None:
        self.dialect, self.plan, self.request = dialect, plan, request
        self.width = len(plan.names)
        self.bare: list[int] = []  # counts of such rows, by chunk
        self.numeric = {*plan.numbers, *([plan.label] if request.label == "number" else [])} - {*plan.keep}
        # The ways to ask Polars for numbers, fastest first. Each is dropped once a later one was needed.
        self.ways: list[tuple[type[pl.DataType], list[str] | None]] = [(pl.Float64, None)]
        if all(cell.isdigit() and len(cell) <= 3 for j in plan.numbers for cell in dialect.sample[j][:20]):
            self.ways.insert(0, (pl.UInt8, None))
        if not plan.keep:
            self.ways.append((pl.Float64, sorted(MISSING)))

    def parse(self, chunk: Chunk) -> tuple[Chunk, Batch | None]:
        frame = self._regular(chunk) if self.width <= _WIDEST_FRAME else None
        if frame is not None:
            try:
                return chunk, batch_of(
                    frame, chunk.line + np.arange(len(frame)), self.plan, self.request, "line", self.dialect.decimal
                )
            except DataError:
                pass  # it is raised again below, with the cell as the user wrote it
        cells, lines = self._checked(chunk)
        if not len(lines):
            return chunk, None
        return chunk, batch_of(cells, lines, self.plan, self.request, "line", self.dialect.decimal)

    def _regular(self, chunk: Chunk) -> pl.DataFrame | None:
        """The chunk as a frame, if each of its lines is surely one whole row."""
        data, dialect = chunk.data, self.dialect
        separator, width = dialect.separator.encode(), self.width + dialect.trailing
        if dialect.separator == WHITESPACE and any(gap in data for gap in (b"\t", b"  ", b"\n ", b" \n")):
            return None
        if (dialect.decimal == "," and b"." in data) or (b'"' in data and b' "' in data) or b"\0" in data:
            return None
        ways = self.ways
        for n, (dtype, missing) in enumerate(ways):
            try:
                frame = pl.read_csv(
                    data,
                    has_header=False,
                    separator=dialect.separator,
                    decimal_comma=dialect.decimal == ",",
                    schema={str(j): dtype if j in self.numeric else pl.String for j in range(width)},
                    null_values=missing,
                )
            except pl.exceptions.PolarsError:
                continue
            self.ways = ways[n:]
            if len(frame) != chunk.lines or (dialect.trailing and frame.to_series(-1).count()):
                return None
            # Polars pads a short or blank line with nulls, so these need a second look.
            last = frame.to_series(self.width - 1)
            if last.dtype == pl.String and (last.str.strip_chars() == "").any():
                return None
            if last.null_count():
                whole = _count_unquoted(data, separator) == chunk.lines * (width - 1)
                if (
                    not whole
                    or frame.select(
                        pl.all_horizontal(pl.nth(range(self.width - 1)).is_null() if self.width > 1 else True).any()
                    ).item()
                ):
                    return None
            return frame
        return None

    def _checked(self, chunk: Chunk) -> tuple[pl.Series, Array]:
        rows, lines, separator = [], [], self.dialect.separator.encode()
        if bare := len(re.findall(rb"(?m)^(?:%b)+$" % re.escape(separator), chunk.data)) * bool(separator.strip(b" ")):
            self.bare.append(bare)
        for line, row in records(chunk.text(), chunk.line, self.dialect.separator):
            extra = row.count("\0") + 1 - self.width
            if extra > 0:
                row, *beyond = row.rsplit("\0", extra)
            if extra < 0 or (extra > 0 and "".join(beyond).strip()):
                advice = "Is the file cut off?" if extra < 0 else "Does a cell hold a separator outside quotes?"
                raise DataError(
                    f"line {line:,} has {self.width + extra:,} columns, not {self.width:,} "
                    f"({quoted(row.replace(chr(0), self.dialect.separator))}). {advice} Repair or delete the line."
                )
            rows.append(row)
            lines.append(line)
        return pl.Series(rows, dtype=pl.String).str.split("\0").explode(), np.array(lines)


def _count_unquoted(data: bytes, separator: bytes) -> int:
    return count_bytes(b"".join(data.split(b'"')[::2]), separator)


def _refuse_totals(chunk: Chunk, batch: Batch, dialect: Dialect, facts: Facts) -> None:
    """A spreadsheet's last row of totals would otherwise pass for data."""
    line = int(batch.lines[-1])
    row = chunk.data.rsplit(b"\n", chunk.line + chunk.lines - line + 1)[-(chunk.line + chunk.lines - line + 1)]
    seen = [facts.labels, *facts.texts]
    for cell in row.decode().split(None if dialect.separator == WHITESPACE else dialect.separator)[:2]:
        cell = cell.strip('" \t')
        regular = any(counts.get(cell, 0) > 1 for counts in seen) or sum(c.count(cell) for c in dialect.sample[:2]) > 1
        if _TOTALS.fullmatch(cell) and not regular and facts.rows > 2:
            raise DataError(f"line {line:,} looks like a row of totals ({quoted(cell)}). Delete it.")
