"""Guessing how a delimited file is written, from its first lines."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from fastperc import limits
from fastperc.data.cells import NUMBER_LIKE
from fastperc.data.columns import LABEL, Request, Sample, is_numeric
from fastperc.data.header import is_header, mended, refuse_title, usual_width
from fastperc.data.source import WHITESPACE, Source
from fastperc.data.streams import Chunk
from fastperc.errors import DataError, quoted

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", WHITESPACE: "space"}  # by precedence
_COMMA_DECIMAL = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass
class Dialect:
    separator: str
    decimal: str
    header: list[str] | None
    sample: Sample
    trailing: bool  # whether rows end in a separator
    skip: int  # lines of the first chunk before the data

    def describe(self) -> str:
        form = f"{SEPARATORS.get(self.separator, repr(self.separator))}-separated, "
        return form + ("header" if self.header else "no header") + (", decimal commas" * (self.decimal == ","))


def sample_rows(width: int) -> int:
    """How many rows the guesses are made from."""
    return min(2000, max(8, 40_000 // width))


def records(text: str, line: int, separator: str) -> Iterator[tuple[int, str]]:
    """Each row that is not blank, with its line number. Its cells are unquoted and joined by NUL."""
    lines = text.split("\n")[:-1]
    if separator == WHITESPACE:
        lines = [" ".join(one.split()) for one in lines]
    if '"' in text:
        rows = _unquoted(lines, line, separator)
    else:
        rows = ((number, one.replace(separator, "\0")) for number, one in enumerate(lines, line))
    return ((number, row) for number, row in rows if row.strip("\0 \t\x1a"))


def _unquoted(lines: list[str], first: int, separator: str) -> Iterator[tuple[int, str]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
    reader = csv.reader((one + "\n" for one in [*lines, ""]), delimiter=separator, skipinitialspace=True)
    line = first
    for cells in reader:
        if cells and reader.line_num > len(lines):  # the cell ran on into the empty line added above
            raise DataError(f"line {line:,} opens a quote that is never closed. Is the file cut off?")
        yield line, "\0".join(cells)
        line = first + reader.line_num


def _split(text: str, line: int, separator: str, most: int) -> list[tuple[int, list[str]]]:
    rows: list[tuple[int, list[str]]] = []
    try:
        for number, row in islice(records(text, line, separator), most):
            limits.check(row.count("\0"), limits.COLUMNS, "columns or more", f"line {number:,}")
            rows.append((number, [cell.strip() for cell in row.split("\0")]))
    except DataError:
        if not rows:  # otherwise the sample just ends inside a cell, or the reader will report it
            raise
    return rows


def _guess_separator(text: str, line: int) -> str:
    """The candidate that splits the most rows alike."""

    def fit(separator: str) -> float:
        try:
            rows = _split(text, line, separator, 200) if separator in text + WHITESPACE else []
        except DataError:
            return 0
        if separator == WHITESPACE and any(cells[0].endswith(tuple(",;|")) for _, cells in rows[-2:]):
            return 0  # these spaces only follow the real separator
        # A trailing separator, on some rows or all, does not count against a candidate.
        trimmed = [(n, cells[:-1] if len(cells) > 2 and not cells[-1] else cells) for n, cells in rows]
        fits = [usual_width(some) for some in (rows, trimmed) if some]
        return max((count / len(rows) for width, count in fits if width > 1), default=0)

    fits = {separator: fit(separator) for separator in SEPARATORS}
    # Decimal commas look regular too, so a few faulty rows must not hand the file to the comma.
    if fits[","] < 1 and max(fits[other] for other in "\t;|") > 0.6 * fits[","]:
        fits[","] = 0
    return max(fits, key=fits.__getitem__) if any(fits.values()) else ","


def sniff(chunk: Chunk, source: Source, request: Request) -> Dialect:
    line_bytes = len(chunk.data) // chunk.lines + 1
    text = chunk.cut(max(12, min(4000, 300_000 // line_bytes)))[0].text()
    start = text.lstrip()[:200].lower()
    if start.startswith(("<!doctype", "<html", "<?xml", "<head")):
        raise DataError("it is a web page, not a table. The download probably failed; fetch the raw file.")
    if start.startswith("version https://git-lfs"):
        raise DataError("it is a Git LFS pointer, not the data. Run: git lfs pull")
    if re.match(r'\[?\s*\{\s*"', start):
        raise DataError("it is JSON, which fastperc does not read. Save the table as CSV or Parquet.")
    separator = source.separator or _guess_separator(text[: text.find("\n", 100_000) + 1 or None], chunk.line)
    rows = _split(text, chunk.line, separator, 2001)
    if not rows:
        raise DataError("it is empty.")
    rows = rows[: sample_rows(len(rows[-1][1])) + 1]
    rows[0] = first_line, first = rows[0][0], mended(rows)
    refuse_title(rows)
    width = len(first)
    if width == 1 and request.training:
        raise DataError(
            f"line {first_line:,} has only one column, {quoted(first[0])}. If it has more, give --separator, "
            "or remove the quotes around whole rows."
        )
    while width > 1 and not any(cells[width - 1] for _, cells in rows if len(cells) >= width):
        width -= 1  # a trailing separator
    body = [cells[:width] for _, cells in rows[1:] if len(cells) >= width]
    below = list(zip(*body, strict=True)) or [()] * width
    header = (
        source.header
        if source.header is not None
        else is_header(first[:width], below, first_line, request, source.label)
    )
    if header and len(rows) == 1 and len(text) >= len(chunk.data.decode(errors="ignore")):
        raise DataError(f"it has a header ({quoted(separator.join(first))}) but no data rows.")
    if header:
        sample = [column or ("",) for column in below]
    else:
        sample = [(cell, *column) for cell, column in zip(first, below, strict=False)]
        sample += [("",)] * (_later_width(width, len(first), request) - width)
    decimal = source.decimal or _guess_decimal(sample, separator)
    if decimal == ",":
        sample = [tuple(c.replace(",", ".") if _COMMA_DECIMAL.fullmatch(c) else c for c in cells) for cells in sample]
    skip = first_line - chunk.line + header * (1 + sum(name.count("\n") for name in first))
    trailing = len(rows[-1][1]) == len(sample) + 1
    return Dialect(separator, decimal, first[:width] if header else None, sample, trailing, skip)


def _later_width(filled: int, written: int, request: Request) -> int:
    """In a later file without a header, an empty last cell may be a missing value, not a stray separator."""
    if filled == written or (request.columns is None and request.width is None):
        return filled
    full = len(request.columns.names) if request.columns else (request.width or 0) + 1
    label_last = request.columns is not None and request.columns.roles[-1] == LABEL
    if written == full and filled < full and not label_last and not request.label:
        raise DataError(
            "every row ends in an empty cell, which may be a missing value or a stray separator. "
            "Write NA for a missing value, or remove the separator."
        )
    return min(written, full)


def _guess_decimal(sample: Sample, separator: str) -> str:
    commas = points = 0
    example = None
    for cells in sample:
        with_comma = [cell for cell in cells if "," in cell and _COMMA_DECIMAL.fullmatch(cell)]
        if with_comma and is_numeric(cells):
            commas += sum(not _THOUSANDS.fullmatch(cell) for cell in with_comma)
            example = example or with_comma[0]
    if example is None:
        return "."
    points = sum("." in cell and bool(NUMBER_LIKE.fullmatch(cell)) for cells in sample for cell in cells)
    if points > commas:
        return "."
    if commas or separator == ";":
        return ","
    raise DataError(
        f"{quoted(example)} may have a decimal comma or a thousands separator. "
        "Give --decimal , for the first; for the second, save the numbers without separators."
    )
