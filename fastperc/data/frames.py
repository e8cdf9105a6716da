"""Tables whose columns have types already: Parquet files, and Polars and pandas frames."""

from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import polars as pl

from fastperc.data.columns import Request
from fastperc.data.dialect import sample_rows
from fastperc.data.parsed import as_text, batch_of, planned
from fastperc.data.source import Source
from fastperc.data.table import Batch, Facts, Opened
from fastperc.errors import DataError
from fastperc.threads import spans

_BATCH_CELLS = 1 << 21


def open_parquet(file: IO[bytes], source: Source, request: Request) -> Opened:
    def guarded(query: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.DataFrame:
        try:
            return query(pl.scan_parquet(file)).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise DataError(f"it is a damaged Parquet file ({str(error).partition(chr(10))[0]}).") from None

    count = guarded(lambda scan: scan.select(pl.len())).item()
    return _open("Parquet", lambda at, rows: guarded(lambda scan: scan.slice(at, rows)), count, True, source, request)


def open_frame(frame: Any, source: Source, request: Request) -> Opened:
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    named = all(isinstance(name, str) for name in frame.columns)
    if not isinstance(frame, pl.DataFrame):
        if not frame.columns.is_unique:
            raise DataError("two of its columns have the same name. Rename one.")
        frame = pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])
    return _open("data frame", frame.slice, len(frame), named, source, request)


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow, and refuses a column of mixed types."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy())
    if column.dtype.kind in "iuf":
        return pl.Series(name, column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype == "category":
        return _from_pandas(name, column.astype(object).infer_objects())
    return pl.Series(name, column.astype(str).where(column.notna(), "").tolist(), pl.String)


def _open(
    form: str, rows_at: Callable[[int, int], pl.DataFrame], count: int, named: bool, source: Source, request: Request
) -> Opened:
    names = rows_at(0, 0).columns
    if not count or not names:
        raise DataError("it has no data rows.")
    head = rows_at(0, sample_rows(len(names)))
    sample = [[cell.strip() for cell in as_text(column).to_list()] for column in head]
    facts = Facts(form)
    plan = planned(facts, [name.strip() for name in names] if named else None, sample, source, request)
    if form != "Parquet" and plan.label is not None and head.dtypes[plan.label] in (pl.String, pl.Categorical, pl.Enum):
        facts.label_kind = "str"  # so that predictions compare equal to the caller's column

    def batches() -> Iterator[Batch]:
        for part in spans(count, max(1000, _BATCH_CELLS // len(names))):
            frame = rows_at(part.start, part.stop - part.start)
            yield batch_of(frame, np.arange(len(frame)) + part.start + 1, plan, request, "row")

    return Opened(facts, batches())
