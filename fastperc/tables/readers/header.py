"""What the top of a delimited file or a sheet is: titles, a header, or data."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from fastperc.errors import DataError, counted, quoted
from fastperc.tables.cells import MISSING_AMONG_NUMBERS, value_of
from fastperc.tables.numbers import is_number_like
from fastperc.tables.readers.plan import Request
from fastperc.tables.schema import LABEL_NAMES, folded
from fastperc.tables.source import Source
from fastperc.tables.times import is_time_like

Lines = Sequence[tuple[int, list[str]]]  # each row's line number and cells
Sample = Sequence[Sequence[str]]  # the first cells of each column
COMMENT_MARKS = "#", "//", "% ", "%%"
_MOST_TITLES = 100


class Top(NamedTuple):
    start: int  # which of the rows is the table's first
    first: list[str]  # its cells
    width: int  # less the columns that trailing separators make
    is_header: bool
    below: Sample
    notes: list[str]


def sample_rows(width: int) -> int:
    """How many rows the guesses are made from."""
    return min(2000, max(8, 40_000 // width))


def usual_width(rows: Lines) -> tuple[int, int]:
    """The commonest width and its count. On a tie, the width that came first, as a header's does."""
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths.items(), key=lambda item: (item[1], item[0] > 1))


def top_of(rows: Lines, source: Source, request: Request, unit: str = "line") -> Top:
    """Where the table starts, and whether with a header."""
    width = usual_width(rows if len(rows) > _MOST_TITLES else rows[_comments(rows) :] or rows)[0]
    titles = next((n for n, row in enumerate(rows[:_MOST_TITLES]) if not _may_be_title(row[1], width)), 0)
    if not titles:
        return _table_at(rows, 0, source, request, unit)
    # Only a header shows for sure that what stands above it is no data.
    for start in (titles, titles - 1):
        with suppress(DataError):
            top = _table_at(rows, start, source, request, unit)
            if top.is_header and sum(map(bool, top.first)) > 1 and width in (top.width, len(top.first), top.width + 1):
                return top
    line, cells = rows[0]
    if all(_is_remark(cells) and len(cells) != width for _, cells in rows[:titles]):
        return _table_at(rows, titles, source, request, unit)
    is_lone = width > 2 and bool(cells[0]) and not any(cells[1:]) and not _is_value(cells[0])
    is_narrow = len(cells) < (width if rows[-1][1][-1] else width - 1)
    if not (is_lone or is_narrow):
        return _table_at(rows, 0, source, request, unit)
    table = rows[titles][0]
    raise DataError(
        f"{unit} {line:,} ({quoted(' '.join(cells).strip())}) does not fit the {width:,} columns below it. "
        f"If it is a title, start at {unit} {table:,} with --skip-rows {table - 1}; otherwise repair it."
    )


def _comments(rows: Lines) -> int:
    return next((n for n, (_, cells) in enumerate(rows) if not cells[0].startswith(COMMENT_MARKS)), len(rows))


def _is_remark(cells: list[str]) -> bool:
    return cells[0].startswith(COMMENT_MARKS) or (len(cells) == 1 and not _is_value(cells[0]))


def _may_be_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    is_sparse = 2 * filled <= width and bool(cells[0] or width > 2)
    is_comment = cells[0].startswith(COMMENT_MARKS)
    return is_comment or is_sparse or (len(cells) != width and (len(cells) != width + 1 or bool(cells[-1])))


def _table_at(rows: Lines, start: int, source: Source, request: Request, unit: str) -> Top:
    skipped = f"skipped {counted(start, unit)} above the table, from {quoted(' '.join(rows[0][1]).strip())} on."
    rows = rows[start : start + sample_rows(len(rows[-1][1])) + 1]
    first = _mended(rows)
    width = len(first)
    body = [cells for _, cells in rows[1:]]
    while width > 1 and not any(cells[width - 1] for cells in [first, *body] if len(cells) >= width):
        width -= 1  # a trailing separator
    below = list(zip(*(cells[:width] for cells in body if len(cells) >= width), strict=True)) or [()] * width
    is_header = source.header
    if is_header is None:
        is_header = _is_header(first[:width], below, f"{unit} {rows[0][0]:,}", request, source.label)
    return Top(start, first, width, is_header, below, [skipped] if start else [])


def _mended(rows: Lines) -> list[str]:
    """The first row, less NumPy's `#` before a header, or with a blank name for R's column of row names."""
    first, below = rows[0][1], rows[1:]
    if not below or not all(isinstance(value_of(cell), str) for cell in first):
        return first
    width = usual_width(below)[0]
    if first[0] == "#" and len(first) == width + 1:
        return first[1:]
    if 1 < len(first) == width - 1 and below[0][1][-1] and is_count([cells[0] for _, cells in below]):
        return ["", *first]
    return [first[0].removeprefix("# "), *first[1:]]


def is_count(cells: Sequence[str]) -> bool:
    """Whether the cells count up from 0 or 1."""
    return cells[0] in ("0", "1") and all(cell == str(n) for n, cell in enumerate(cells, int(cells[0])))


def _is_value(cell: str) -> bool:
    return cell.isdigit() or is_number_like(cell) or is_time_like(cell)


def _holds_values(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[:200] if cell not in MISSING_AMONG_NUMBERS]
    return bool(present) and 2 * sum(map(_is_value, present)) >= len(present)


def _is_like_below(cell: str, column: Sequence[str]) -> bool:
    """Whether it is a number or a time. `3mo` is a name if the numbers below it have no unit."""
    if cell[-1:].isalpha() and column and not any(other[-1:].isalpha() for other in column[:200]):
        return not isinstance(value_of(cell), str | bool) or cell.lower().lstrip("+-") == "inf"
    return _is_value(cell)


def _is_header(first: list[str], below: Sample, where: str, request: Request, label: str | int | None) -> bool:
    known = request.known
    if known is not None and known.named:
        names = {folded(known.names[j]) for j in known.features}
        if 2 * len(names.intersection(map(folded, first))) > len(names):
            return True
    gaps = MISSING_AMONG_NUMBERS.union(request.missing or ())
    numbers = {j: cell for j, cell in enumerate(first) if _is_like_below(cell, below[j])}
    words = [j for j, cell in enumerate(first) if cell not in gaps and j not in numbers]
    if not below[0]:  # a single line
        return not numbers and (known is None or known.named or bool(known.having("number")))
    new_words = [j for j in words if first[j] not in below[j]]
    label_names = [*LABEL_NAMES, *([] if label is None else [folded(str(label))])]
    if any(folded(first[j]) in label_names for j in new_words):
        return True
    over_numbers = [j for j in new_words if _holds_values(below[j])]
    if over_numbers and len(over_numbers) >= len(numbers) and len(words) > 1:
        return True
    if numbers and len(new_words) == len(words) and _are_names(numbers, words, below):
        return True
    if over_numbers and numbers:
        j = over_numbers[0]
        raise DataError(
            f"{where} has {quoted(first[j])} in column {j}, above numbers, and numbers beside it. "
            "If it is a header, give --header; otherwise repair the cell."
        )
    if over_numbers or numbers:
        return bool(over_numbers)
    if known is not None and not known.named:
        return False
    # All text: a row of data would share some value with the rows below it.
    return len(new_words) == len(words) and len(set(first)) == len(first)


def _are_names(numbers: dict[int, str], words: list[int], below: Sample) -> bool:
    """Columns may be named 0, 1, 2 and so on, or by year or wavelength."""
    if len(numbers) < 2:
        return False
    apart = all(_stands_apart(cell, below[j]) for j, cell in numbers.items())
    if is_count(list(numbers.values())):
        has_fractions = any("." in cell for column in below for cell in column[:20])
        if apart or len(numbers) >= 6 or (len(numbers) >= 3 and (words or has_fractions)):
            return True
    return apart and any(len(set(below[j])) <= len(below[j]) / 2 for j in words)


def _stands_apart(cell: str, column: Sequence[str]) -> bool:
    """Whether a number is unlike those below it: whole above nothing but fractions, or far outside their range."""
    own = value_of(cell)
    values = [value for value in map(value_of, column[:200]) if not isinstance(value, str)]
    if len(values) < 2:
        return False
    if isinstance(own, str):
        return is_time_like(cell)
    low, high = min(values), max(values)
    whole_above_fractions = cell.isdigit() and all(isinstance(value, float) for value in values[:8])
    return whole_above_fractions or (high > low and abs(own - (low + high) / 2) > 3 * (high - low))
