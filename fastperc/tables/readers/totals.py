"""A spreadsheet's last row of totals, which would otherwise pass for data."""

import re
from collections.abc import Sequence

from fastperc.errors import DataError, quoted
from fastperc.tables.readers.header import Sample

_TOTALS = re.compile(r"(?:grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


def refuse_totals(last_row: Sequence[str], sample: Sample, where: str) -> None:
    for cell, column in zip(map(str.strip, last_row[:2]), sample, strict=False):
        if _TOTALS.fullmatch(cell) and len(column) > 2 and column[:-1].count(cell) == 0:
            raise DataError(f"{where} looks like a row of totals ({quoted(cell)}). Delete it.")
