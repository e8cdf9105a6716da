"""The stated limits on input, and the memory that a run may plan with."""

from fastperc.base import system
from fastperc.errors import DataError

COLUMNS = 1_000_000
CLASSES = 10_000
CATEGORIES = 1_000_000  # in one column
FEATURES = 1 << 27
WEIGHTS = 1 << 29  # classes times features
LINE_BYTES = 64 << 20
MAGNITUDE = 1e100  # squares and long sums of anything below this stay finite
PACKINGS = 2  # one inside the other, as a gzipped zip has
UNPACKED_BYTES = 256 << 20  # from here on, the ratio counts
UNPACKED_RATIO = 1000
WORKBOOK_BYTES = 1 << 30  # unpacked
SHEET_CELLS = 20_000_000  # from A1 to the last row and column in use
JSON_DEPTH = 32
CELLS_PER_BYTE = 50  # where a format may leave cells out, once there are over `SHEET_CELLS` of them
NO_BUDGET = 1 << 62  # in place of a memory budget


def check(count: int, limit: int, what: str, where: str = "") -> None:
    if count > limit:
        raise DataError(f"{where}{': ' if where else ''}{count:,} {what}; the limit is {limit:,}.")


def check_cells(cells: int, size: int) -> None:
    """Refuse a file of `size` bytes that stands for a vast, nearly empty table."""
    check(cells, max(SHEET_CELLS, CELLS_PER_BYTE * size), "cells, nearly all of them empty")


def default_memory() -> int:
    return system.usable_memory() // 2
