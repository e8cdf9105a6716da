"""Parquet files, some rows at a time."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from fastperc.base.threads import spans
from fastperc.errors import DataError
from fastperc.tables.readers.plan import Job, Opened
from fastperc.tables.readers.polars_rows import PolarsRows
from fastperc.tables.readers.streams import Stream
from fastperc.tables.readers.typed import open_typed
from fastperc.tables.schema import column_names
from fastperc.tables.table import Layout

_BATCH_CELLS = 1 << 21
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_ENVIRONMENT_LOCK = threading.Lock()


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1") and b"\x15" in head[:64]


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"it is a damaged Parquet file ({str(error).partition(chr(10))[0]}).") from None


@contextmanager
def _allowing_offsets() -> Iterator[None]:
    """Polars panics at a zone such as +05:30, which pandas writes, unless the environment says otherwise."""
    with _ENVIRONMENT_LOCK, ExitStack() as stack:
        if _ANY_ZONE not in os.environ:
            os.environ[_ANY_ZONE] = "1"
            stack.callback(os.environ.pop, _ANY_ZONE)
        yield


def _scan(file: IO[bytes]) -> pl.LazyFrame:
    """By its path if it has one: on Windows, Polars reads an open file whole for each scan."""
    if isinstance(file, io.BufferedReader) and isinstance(file.name, str):
        return pl.scan_parquet(Path(file.name).absolute(), glob=False, hive_partitioning=False)
    file.seek(0)
    return pl.scan_parquet(file)


def open_parquet(stream: Stream, job: Job) -> Opened:
    file = stream.seekable_file(job.stack)
    with _refusing_damage(), _allowing_offsets():
        schema = _scan(file).collect_schema()
        count = _scan(file).select(pl.len()).collect().item()
    names = schema.names()
    zoned = {name: dtype for name, dtype in schema.items() if isinstance(dtype, pl.Datetime) and dtype.time_zone}
    in_utc = {name: pl.Datetime(one.time_unit, "UTC") for name, one in zoned.items() if str(one.time_zone)[0] in "+-"}
    if not count or not names:
        raise DataError("it has no data rows.")

    def parts() -> Iterator[PolarsRows]:
        for part in spans(count, max(1000, _BATCH_CELLS // len(names))):
            with _refusing_damage(), _allowing_offsets():
                frame = _scan(file).slice(part.start, part.stop - part.start).collect()
                frame = frame.with_columns(frame[name].to_physical().cast(dtype) for name, dtype in in_utc.items())
            yield PolarsRows(frame)

    layout = Layout("Parquet", column_names([name.strip() for name in names], len(names)), named=True)
    return open_typed(layout, parts(), job.source, job.request)
