"""Predictions as a file, in the format that its name asks for. The libraries are imported on use."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

from fastperc.base.arrays import Array
from fastperc.errors import FastpercError, quoted, require

if TYPE_CHECKING:
    import polars as pl

Batch: TypeAlias = tuple[list[list[str]], Array | None]  # columns of text, then columns of numbers
_Writer: TypeAlias = Callable[[BinaryIO, list[str], Iterator[Batch], bool], None]

_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_FORMULA = r"^[=+\-@\t\r]"
_NOT_WRITTEN = re.compile(r"\.(?:xls[mb]?|ods|gz|bz2|xz|zst|zip|tar|np[yz]|json|arff|feather|arrow|pkl|h5|sqlite)")
_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767


def check_format(path: str) -> None:
    """Refuse, before any work is done, a name that promises a format which is not written."""
    suffix = Path(path).suffix.lower()
    if _NOT_WRITTEN.fullmatch(suffix):
        raise FastpercError(f"Cannot write {suffix} files. End the name in .csv, .tsv, .jsonl, .parquet or .xlsx.")
    if suffix == ".xlsx":
        require("xlsxwriter", "excel", "Writing a workbook")


def write_predictions(
    path: str | None, file: BinaryIO, names: list[str], batches: Iterator[Batch], header: bool = True
) -> None:
    """Write into `file`, in the format that `path` names. Only delimited text and workbooks can omit the header."""
    check_format(path or "")
    _WRITERS.get(Path(path or "").suffix.lower(), _WRITERS[".csv"])(file, names, batches, header)


def _frame(batch: Batch, names: list[str]) -> "pl.DataFrame":
    import polars as pl

    texts, numbers = batch
    columns = [pl.Series(column, dtype=pl.String) for column in texts]
    columns += [] if numbers is None else [pl.Series(column) for column in numbers.T]
    distinct: dict[str, pl.Series] = {}
    for name, column in zip(names, columns, strict=True):
        while name in distinct:
            name += "_"
        distinct[name] = column
    return pl.DataFrame(distinct)


def _inert(texts: "pl.Series") -> "pl.Series":
    """Text that a terminal will not obey, and that a spreadsheet will not take for a formula."""
    import polars as pl

    if texts.dtype != pl.String:
        return texts
    texts = texts.str.replace_all(_CONTROL, "\ufffd")
    risky = texts.str.contains(_FORMULA) & texts.cast(pl.Float64, strict=False).is_null()
    return ("'" + texts).zip_with(risky, texts).alias(texts.name)


def _write_delimited(separator: str, file: BinaryIO, names: list[str], batches: Iterator[Batch], header: bool) -> None:
    import polars as pl

    for batch in chain([([[name] for name in names], None)] if header else [], batches):
        frame = pl.DataFrame([_inert(column) for column in _frame(batch, names)])
        file.write(frame.write_csv(include_header=False, separator=separator).encode())


def _write_json_lines(file: BinaryIO, names: list[str], batches: Iterator[Batch], header: bool) -> None:
    for batch in batches:
        file.write(_frame(batch, names).write_ndjson().encode())


def _write_parquet(file: BinaryIO, names: list[str], batches: Iterator[Batch], header: bool) -> None:
    """Polars cannot append to a Parquet file, but it can stream many files into one."""
    import polars as pl

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        parts = []
        for n, batch in enumerate(batches):
            parts.append(Path(folder, str(n)))
            _frame(batch, names).write_ipc(parts[-1])
        rows = pl.scan_ipc(parts, glob=False) if parts else _frame(([[] for _ in names], None), names).lazy()
        rows.sink_parquet(file)


def _write_workbook(file: BinaryIO, names: list[str], batches: Iterator[Batch], header: bool) -> None:
    import xlsxwriter

    def refuse(what: str) -> FastpercError:
        return FastpercError(f"A sheet cannot hold {what}. Write .csv or .parquet instead.")

    if len(names) > _SHEET_COLUMNS:
        raise refuse(f"over {_SHEET_COLUMNS:,} columns")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        options = {"constant_memory": True, "tmpdir": folder, "nan_inf_to_errors": True, "use_zip64": True}
        with xlsxwriter.Workbook(Path(folder, "book"), options) as book:
            sheet = book.add_worksheet("predictions")
            rows = chain.from_iterable(_frame(batch, names).iter_rows() for batch in batches)
            for i, row in enumerate(chain([names] if header else [], rows)):
                if i >= _SHEET_ROWS:
                    raise refuse(f"over {_SHEET_ROWS:,} rows")
                for j, cell in enumerate(row):
                    if not isinstance(cell, str):
                        sheet.write_number(i, j, cell)
                    elif len(cell) > _CELL_CHARACTERS:
                        raise refuse(f"a cell of over {_CELL_CHARACTERS:,} characters ({quoted(cell)})")
                    elif cell.startswith("<r>"):  # XlsxWriter would take it for its own markup
                        sheet.write_rich_string(i, j, cell[0], cell[1], cell[2:])
                    else:
                        sheet.write_string(i, j, cell)
        with Path(folder, "book").open("rb") as written:
            shutil.copyfileobj(written, file)


_WRITERS: dict[str, _Writer] = {
    ".csv": partial(_write_delimited, ","),
    ".tsv": partial(_write_delimited, "\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
    ".xlsx": _write_workbook,
}
