"""Parquet files, some rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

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


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1") and b"\x15" in head[:64]


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"it is a damaged Parquet file ({str(error).partition(chr(10))[0]}).") from None


def open_parquet(stream: Stream, job: Job) -> Opened:
    file = stream.seekable_file(job.stack)
    with _refusing_damage():
        names = pl.scan_parquet(file).collect_schema().names()
        count = pl.scan_parquet(file).select(pl.len()).collect().item()
    if not count or not names:
        raise DataError("it has no data rows.")

    def parts() -> Iterator[PolarsRows]:
        for part in spans(count, max(1000, _BATCH_CELLS // len(names))):
            with _refusing_damage():
                frame = pl.scan_parquet(file).slice(part.start, part.stop - part.start).collect()
            yield PolarsRows(frame)

    layout = Layout("Parquet", column_names([name.strip() for name in names], len(names)), named=True)
    return open_typed(layout, parts(), job.source, job.request)
