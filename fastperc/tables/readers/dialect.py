"""Guessing how a delimited file is written, from its first lines."""

import re
from dataclasses import dataclass

from fastperc.base import limits
from fastperc.errors import DataError, quoted
from fastperc.tables.readers.header import COMMENT_MARKS, Lines, Sample, top_of, usual_width
from fastperc.tables.readers.plan import Request
from fastperc.tables.readers.quotes import CELL_END, UsualRow, split_rows
from fastperc.tables.readers.streams import Chunk
from fastperc.tables.schema import LABEL, folded
from fastperc.tables.source import WHITESPACE, Source

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", WHITESPACE: "space"}  # by precedence
_NO_SEPARATOR = "\x1f"
_EXCEL_HINT = re.compile(rb'"?sep=([\t -~])"?[\t,;|]*\n', re.IGNORECASE)


@dataclass
class Dialect:
    separator: str
    header: list[str] | None
    sample: Sample
    trailing: bool  # whether rows end in a separator
    skip: int  # lines of the first chunk before the data
    usual: UsualRow
    notes: list[str]

    def describe(self) -> str:
        form = f"{SEPARATORS.get(self.separator, repr(self.separator))}-separated"
        return (
            f"{'one column' if self.separator == _NO_SEPARATOR else form}, {'header' if self.header else 'no header'}"
        )


def _rows(chunk: Chunk, separator: str, most: int, usual: UsualRow | None = None) -> Lines:
    split = split_rows(chunk, separator, usual, is_last=False)
    rows = list(zip(split.lines[:most], split.rows, strict=False))
    for line, row in rows:
        limits.check(row.count(CELL_END), limits.COLUMNS, "columns or more", f"line {line:,}")
    return [(line, list(map(str.strip, row.split(CELL_END)))) for line, row in rows]


def _guess_separator(chunk: Chunk, request: Request) -> str:
    """The candidate that splits the most rows alike."""
    lines = chunk.text().split("\n")[:-1]
    known = request.known
    if known and known.named and folded(lines[0].strip('"')) in [folded(known.names[j]) for j in known.features[:1]]:
        return _NO_SEPARATOR
    comments = next((n for n, line in enumerate(lines) if line and not line.startswith(COMMENT_MARKS)), 0)
    chunk = chunk.after(comments).first(max(12, min(200, 100_000 * chunk.lines // len(chunk.data))))

    def fit(separator: str) -> float:
        if separator != WHITESPACE and separator.encode() not in chunk.data:
            return 0
        rows = [row.split(CELL_END) for row in split_rows(chunk, separator).rows]
        if separator == WHITESPACE and any(cells[0].endswith(tuple(",;|")) for cells in rows[-2:]):
            return 0  # these spaces only follow the real separator
        # A trailing separator, on some rows or all, does not count against a candidate.
        trimmed = [cells[:-1] if len(cells) > 2 and not cells[-1].strip() else cells for cells in rows]
        fits = [usual_width(list(enumerate(some))) for some in (rows, trimmed) if some]
        return max((count / len(rows) for width, count in fits if width > 1), default=0)

    fits = {separator: fit(separator) for separator in SEPARATORS}
    # Decimal commas, and the spaces in time stamps, look regular too. A few faulty rows must not hand them the file.
    if fits[","] < 1 and max(fits[other] for other in "\t;|") > 0.6 * fits[","]:
        fits[","] = 0
    if fits[WHITESPACE] < 1 and max(fits[other] for other in ";|,") > 0.6 * fits[WHITESPACE]:
        fits[WHITESPACE] = 0
    return max(fits, key=fits.__getitem__) if any(fits.values()) else ","


def _refuse_other_files(text: str) -> None:
    start = text.lstrip()[:200].lower()
    if start.startswith(("<!doctype", "<html", "<?xml", "<head")):
        raise DataError("it is a web page, not a table. The download probably failed; fetch the raw file.")
    if start.startswith("version https://git-lfs"):
        raise DataError("it is a Git LFS pointer, not the data. Run: git lfs pull")
    if re.match(r'(?:.*\n){1,3}\[?\{\s*"[^"\n]+"\s*:', text):
        raise DataError(f"it holds JSON below other lines ({quoted(start.partition(chr(10))[0])}). Delete those.")


def sniff(chunk: Chunk, source: Source, request: Request) -> Dialect:
    head = chunk.first(max(12, min(4000, 300_000 * chunk.lines // len(chunk.data))))
    is_whole = head.lines == chunk.lines
    separator, notes = source.separator, []
    if hint := _EXCEL_HINT.match(head.data):
        separator = separator or hint[1].decode()
        notes.append(f"skipped the line {quoted(hint[0].decode().strip())}, which names the separator.")
        head = head.after(1)
    text = head.text()
    _refuse_other_files(text)
    if not text.strip():
        raise DataError("it is empty.")
    separator = separator or _guess_separator(head, request)
    rows = _rows(head, separator, 2100)
    if not rows:
        raise DataError("it is empty.")
    usual = UsualRow(text, separator, {usual_width(rows)[0]})
    if '"' in text and any("\n" in cell for _, cells in rows for cell in cells):
        rows = max(_rows(head, separator, 2100, usual), rows, key=len)
    top = top_of(rows, source, request)
    first_line = rows[top.start][0]
    if len(top.first) == 1 and request.training:
        raise DataError(
            f"line {first_line:,} has only one column, {quoted(top.first[0])}. If it has more, give --separator, "
            "or remove the quotes around whole rows."
        )
    if top.is_header and len(rows) == top.start + 1 and is_whole:
        raise DataError(f"it has a header ({quoted(separator.join(top.first))}) but no data rows.")
    skip = first_line - chunk.line
    sample: list[tuple[str, ...]]
    if top.is_header:
        sample = [tuple(column) or ("",) for column in top.below]
        skip += 1 + sum(name.count("\n") for name in top.first)
    else:
        sample = [(cell, *column) for cell, column in zip(top.first, top.below, strict=False)]
        sample += [("",)] * (_later_width(top.width, len(top.first), request) - top.width)
    trailing = len(rows[-1][1]) == len(sample) + 1
    header = top.first[: top.width] if top.is_header else None
    return Dialect(separator, header, sample, trailing, skip, usual, notes + top.notes)


def _later_width(filled: int, written: int, request: Request) -> int:
    """In a later file without a header, an empty last cell may be a missing value, not a stray separator."""
    if filled == written or request.is_first:
        return filled
    full = len(request.known.names) if request.known else (request.width or 0) + 1
    label_last = request.known is not None and request.known.roles[-1] == LABEL
    if written == full and filled < full and not label_last and not request.labelled:
        raise DataError(
            "every row ends in an empty cell, which may be a missing value or a stray separator. "
            "Write NA for a missing value, or remove the separator."
        )
    return min(written, full)
