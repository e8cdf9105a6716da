"""Excel's .xlsx, through fastexcel."""

import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import numpy as np
import polars as pl

from fastperc.errors import DataError, listed, quoted, require
from fastperc.tables.readers.header import sample_rows, top_of
from fastperc.tables.readers.plan import Job, Opened, Request
from fastperc.tables.readers.polars_rows import PolarsRows
from fastperc.tables.readers.sheets import Survey, survey
from fastperc.tables.readers.totals import refuse_totals
from fastperc.tables.readers.typed import open_typed
from fastperc.tables.schema import column_names, folded
from fastperc.tables.table import Layout

_TITLE_ROWS = 100
_DAYS_OF_CLOCKS = datetime(1899, 12, 30), datetime(1900, 1, 1)

logging.getLogger("fastexcel").addHandler(logging.NullHandler())  # or it prints a line for each empty column


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return any(name in ("xl/workbook.xml", "xl/workbook.bin") for name in archive.namelist())


@contextmanager
def _refusing_damage() -> Iterator[None]:
    import fastexcel

    try:
        yield
    except BaseException as error:  # a panic in the parser has a class that cannot be imported
        if not isinstance(error, fastexcel.FastExcelError) and type(error).__name__ != "PanicException":
            raise
        raise DataError(f"it is a damaged workbook ({quoted(error, 100)}). Save it again, or as CSV.") from None


def _chosen(sheets: dict[str, Survey], wanted: str | None, request: Request) -> str:
    if wanted is not None:
        named = [name for name in sheets if name == wanted]
        named = named or [name for name in sheets if folded(name) == folded(wanted)]
        if named:
            return named[0]
        if request.is_first or len(sheets) > 1:  # a later workbook may call its only sheet otherwise
            raise DataError(f"--sheet {quoted(wanted)} is none of its sheets: {listed(list(sheets), 20)}.")
    narrowest = len(request.known.features) if request.known else request.width or 2
    filled = [name for name, sheet in sheets.items() if sheet.rows]
    tables = [name for name in filled if sheets[name].rows > 1 and sheets[name].width >= narrowest] or filled
    if not tables:
        raise DataError("it is empty.")
    if len(tables) > 1:
        raise DataError(f"any of the sheets {listed(tables, 20)} could be the table. Name it with --sheet.")
    return tables[0]


def _as_meant(column: pl.Series, errors: dict[int, str]) -> pl.Series:
    """The parser blanks cells such as #DIV/0!, and puts a time of day on the day before the calendar starts."""
    if column.dtype == pl.Datetime and column.count() and column.is_between(*_DAYS_OF_CLOCKS, closed="left").all():
        column = column.dt.time()
    if errors := {row: text for row, text in errors.items() if 0 <= row < len(column)}:
        return column.cast(pl.String).scatter(list(errors), list(errors.values()))
    return column


def open_workbook(archive: zipfile.ZipFile, packed_size: int, job: Job) -> Opened:
    if "xl/workbook.xml" not in archive.namelist():
        raise DataError("it is an .xlsb workbook. Save it as .xlsx or CSV.")
    require("fastexcel", "excel", "Reading a workbook")
    import fastexcel

    source = job.source
    sheets = survey(archive, packed_size)
    name = _chosen(sheets, source.sheet, job.request)
    assert archive.fp is not None
    archive.fp.seek(0)
    with _refusing_damage():
        book = fastexcel.read_excel(archive.fp.read())
        count = source.skip_rows + _TITLE_ROWS + sample_rows(max(1, sheets[name].width))
        head = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=count, dtypes="string").to_polars()
    rows = [(n, [(cell or "").strip() for cell in row]) for n, row in enumerate(head.iter_rows(), 1)]
    rows = [row for row in rows[source.skip_rows :] if any(row[1])]
    if not rows:
        raise DataError(f"its sheet {quoted(name)} is empty.")
    # Titles may reach further than the table does, on either side.
    body = rows[len(rows) // 4 :]
    left = next(j for j in range(head.width) if any(cells[j] for _, cells in body) or _is_named(rows, j))
    top = top_of([(n, cells[left:]) for n, cells in rows], source, job.request, "row")
    skip = rows[top.start][0] if top.is_header else rows[top.start][0] - 1
    if skip >= sheets[name].rows:
        raise DataError(f"its sheet {quoted(name)} has a header but no data rows.")
    with _refusing_damage():
        sheet = book.load_sheet(name, header_row=None, skip_rows=skip, schema_sample_rows=None)
        frame = sheet.to_polars()
    columns = []
    for column, info in list(zip(frame, sheet.selected_columns, strict=True))[left : left + top.width]:
        errors = sheets[name].errors.get(info.absolute_index, {})
        columns.append(_as_meant(column, {row - skip: text for row, text in errors.items() if text != "#N/A"}))
    filled = np.any([column.is_not_null().to_numpy() for column in columns], axis=0)
    frame = pl.DataFrame(columns).filter(filled)
    lines = np.flatnonzero(filled) + skip + 1
    if not len(lines):
        raise DataError(f"its sheet {quoted(name)} has no data rows.")
    refuse_totals([str(cell) for cell in frame.row(-1)], top.below, f"row {lines[-1]:,}")
    names = column_names(top.first[: top.width] if top.is_header else None, top.width)
    form = f"workbook, sheet {quoted(name)}, {'header' if top.is_header else 'no header'}"
    layout = Layout(form, names, top.is_header, typed=False, notes=top.notes)
    return open_typed(layout, iter([PolarsRows(frame)]), source, job.request, lines)


def _is_named(rows: list[tuple[int, list[str]]], j: int) -> bool:
    """Whether a column that is empty further down has a cell in a row that is no title."""
    return any(cells[j] and sum(map(bool, cells)) > 2 for _, cells in rows)
