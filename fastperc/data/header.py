"""What the top of a delimited file is: a title, a header, or data."""

from collections import Counter
from collections.abc import Sequence

from fastperc.data.cells import MISSING, NUMBER_LIKE, value_of
from fastperc.data.columns import CATEGORY, LABEL_NAMES, NUMBER, Request, Sample, folded, is_count, is_numeric
from fastperc.errors import DataError, quoted

Lines = Sequence[tuple[int, list[str]]]  # each row's line number and cells


def usual_width(rows: Lines) -> tuple[int, int]:
    """The commonest width and its count. On a tie, the width that came first, as a header's does."""
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths.items(), key=lambda item: (item[1], item[0] > 1))


def mended(rows: Lines) -> list[str]:
    """The first row, less NumPy's `#` before a header, or with a blank name for R's column of row names."""
    first, below = rows[0][1], rows[1:]
    if not below or any(NUMBER_LIKE.fullmatch(cell) for cell in first):
        return first
    width = usual_width(below)[0]
    if first[0] == "#" and len(first) == width + 1:
        return first[1:]
    if 1 < len(first) == width - 1 and below[0][1][-1] and is_count([cells[0] for _, cells in below]):
        return ["", *first]
    return first


def refuse_title(rows: Lines) -> None:
    """Stop if the table starts further down than the file does."""
    width, count = usual_width(rows)

    def is_title(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        lone = width > 2 and len(filled) == 1 and cells[0] != "" and not NUMBER_LIKE.fullmatch(cells[0])
        narrow = len(cells) < width - (not rows[-1][1][-1]) and (count > 1 or len(cells) == 1)
        return lone or narrow or (cells[0].lower() == "sep=" and len(rows) > 1)

    if is_title(rows[0][1]):
        line, cells = rows[0]
        table = next((number for number, cells in rows if not is_title(cells)), None)
        if table is not None:
            raise DataError(
                f"line {line:,} ({quoted(' '.join(cells).strip())}) does not fit the {width:,} columns below it. "
                f"If it is a title, start at line {table:,} with --skip-rows {table - 1}; otherwise repair it."
            )


def is_header(first: list[str], below: Sample, line: int, request: Request, label: str | int | None) -> bool:
    known = request.columns
    if known is not None and known.named:
        names = {folded(known.names[j]) for j in known.having(NUMBER, CATEGORY)}
        if 2 * len(names.intersection(map(folded, first))) > len(names):
            return True
    words = [j for j, cell in enumerate(first) if cell not in MISSING and not NUMBER_LIKE.fullmatch(cell)]
    numbers = [cell for cell in first if NUMBER_LIKE.fullmatch(cell)]
    if not below[0]:  # a single line
        return not numbers and (known is None or known.named or bool(known.having(NUMBER)))
    over_numbers = [j for j in words if any(cell not in MISSING for cell in below[j]) and is_numeric(below[j])]
    label_names = [*LABEL_NAMES, *([] if label is None else [folded(str(label))])]
    named_label = any(folded(first[j]) in label_names and first[j] not in below[j] for j in words)
    if named_label or (over_numbers and len(over_numbers) >= len(numbers) and len(words) > 1):
        return True
    new_words = [j for j in words if first[j] not in below[j]]
    if numbers and len(new_words) == len(words):  # columns may be named 0, 1, 2, ..., or by year or wavelength
        counts = len(numbers) >= 2 and is_count(numbers)
        apart = all(_stands_apart(cell, column) for cell, column in zip(first, below, strict=True) if cell in numbers)
        if counts and (len(numbers) >= 6 or apart):
            return True
        if counts and len(numbers) >= 3 and (words or any("." in cell for column in below for cell in column[:20])):
            return True
        if apart and len(numbers) >= 2 and any(len(set(below[j])) <= len(below[j]) / 2 for j in words):
            return True
    if over_numbers and numbers:
        j = over_numbers[0]
        raise DataError(
            f"line {line:,} has {quoted(first[j])} in column {j}, above numbers, and numbers beside it. "
            "If it is a header, give --header; otherwise repair the cell."
        )
    if over_numbers or numbers:
        return bool(over_numbers)
    if known is not None and not known.named:
        return False
    # All text: a row of data would share some value with the rows below it.
    return len(new_words) == len(words) and len(set(first)) == len(first)


def _stands_apart(cell: str, column: Sequence[str]) -> bool:
    """Whether a number is unlike those below it: whole above nothing but fractions, or far outside their range."""
    own = value_of(cell)
    values = [value for value in map(value_of, column[:200]) if not isinstance(value, str)]
    if isinstance(own, str) or len(values) < 2:
        return False
    low, high = min(values), max(values)
    whole_above_fractions = cell.isdigit() and all(isinstance(value, float) for value in values[:8])
    return whole_above_fractions or (high > low and abs(own - (low + high) / 2) > 3 * (high - low))
