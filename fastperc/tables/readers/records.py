"""JSON Lines, and JSON arrays of records. Each record is first put on a line of its own, which Polars then parses."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NoReturn

import numpy as np
import polars as pl

from fastperc.base import limits
from fastperc.base.threads import spans
from fastperc.errors import DataError, quoted
from fastperc.tables.readers import streams
from fastperc.tables.readers.plan import Job, Opened
from fastperc.tables.readers.polars_rows import PolarsRows
from fastperc.tables.readers.streams import Stream
from fastperc.tables.readers.typed import Type, open_typed
from fastperc.tables.schema import column_names
from fastperc.tables.table import Layout

_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s++|(?:#|//)[^\n]*+)*+"  # comments are no JSON, but people add them
    rb'(?P<array>\[)?(?=\s*\{\s*(?:"|\}\s*[,\]{])|(?<=\[)\s*(?:\[|\]\s*$))'
)
_BETWEEN = b" \t\r\n,"
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+")|NaN')
_MOST_HELD = 16 << 20  # bytes, between the pass that finds the keys and the one that reads them
_RECORDS_AT_ONCE = 1000  # finding their keys takes time in records times keys
_BATCH_CELLS = 1 << 21
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")] = 1
_STEPS[list(b"]}")] = -1
_ADVICE = 'Save one object for each row, as pandas does with orient="records".'


def is_json(head: bytes) -> bool:
    return bool(_START.match(head))


def _bounds(data: bytes) -> list[int]:
    """Where each whole value that is outermost starts, and where it stops."""
    codes = np.frombuffer(data.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    brackets = np.flatnonzero(_STEPS[codes])
    brackets = brackets[np.searchsorted(np.flatnonzero(codes == ord('"')), brackets) & 1 == 0]
    steps = _STEPS[codes[brackets]]
    depths = np.cumsum(steps, dtype=np.int32)
    limits.check(int(depths.max(initial=0)), limits.JSON_DEPTH, "levels of nesting")
    stops = brackets[(depths == 0) & (steps < 0)] + 1
    starts = brackets[(depths == 1) & (steps > 0)][: len(stops)]
    return np.column_stack([starts, stops]).reshape(-1).tolist()


def _records(stream: Stream) -> Iterator[list[bytes]]:
    start = _START.match(stream.head)
    assert start is not None
    stream.read(start.end())
    count = 0
    rest = b""
    while more := stream.read(streams.CHUNK_BYTES):
        data = rest + more
        bounds = [0, *_bounds(data)]
        pieces = [data[first:stop] for first, stop in pairwise(bounds)]
        for n, (between, record) in enumerate(zip(pieces[::2], pieces[1::2], strict=True), count + 1):
            if between.strip(_BETWEEN) or not record.startswith(b"{"):
                found = (between.strip(_BETWEEN) or record).decode(errors="replace")
                raise DataError(f"record {n:,} ({quoted(found)}) is no JSON object. {_ADVICE}")
        count += len(pieces) // 2
        rest = data[bounds[-1] :]
        limits.check(len(rest), limits.LINE_BYTES, "bytes or more", f"record {count + 1:,}")
        records = pieces[1::2]
        yield from (records[part] for part in spans(len(records), _RECORDS_AT_ONCE))
    if rest.strip(_BETWEEN) != (b"]" if start["array"] else b""):
        raise DataError(f"its JSON breaks off in or before record {count + 1:,}. Is the file cut off?")


def _as_lines(records: list[bytes]) -> bytes:
    lines = b"\n".join([record.translate(None, b"\r\n") for record in records])
    if b"NaN" in lines:  # which Python writes for a gap
        return _STRING_OR_NAN.sub(lambda match: match[1] or b"null", lines)
    return lines


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no usable number")


@contextmanager
def _refusing_damage(lines: bytes, before: int) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        for n, line in enumerate(lines.split(b"\n"), before + 1):
            try:
                json.loads(line, parse_constant=_refuse_constant)
            except ValueError as fault:
                raise DataError(
                    f"record {n:,} is not valid JSON ({getattr(fault, 'msg', fault)}). Repair it."
                ) from None
        raise DataError(f"its JSON cannot be read ({quoted(error, 100)}). Repair it, or save it as CSV.") from None


def _common(dtypes: set[pl.DataType]) -> pl.DataType | None:
    """The type that holds a key's values throughout the file, or `None` if they are nested."""
    dtypes = dtypes - {pl.Null()}
    if any(dtype.is_nested() for dtype in dtypes):
        return None
    if len(dtypes) == 1:
        return dtypes.pop()
    return pl.Float64() if all(dtype.is_numeric() for dtype in dtypes) else pl.String()


def open_json(stream: Stream, job: Job) -> Opened:
    spool = job.stack.enter_context(tempfile.SpooledTemporaryFile(_MOST_HELD))  # noqa: SIM115
    found: dict[str, set[pl.DataType]] = {}
    count = 0
    for records in _records(stream):
        lines = _as_lines(records)
        with _refusing_damage(lines, count):
            for key, dtype in pl.scan_ndjson(lines, infer_schema_length=None).collect_schema().items():
                found.setdefault(key, set()).add(dtype)
        count += len(records)
        limits.check_cells(count * len(found), stream.done)
        spool.write(lines + b"\n")
    if not found:
        raise DataError("it has no data rows.")
    schema = {key: common for key, dtypes in found.items() if (common := _common(dtypes)) is not None}
    if not schema:
        raise DataError(f"all its values are nested. {_ADVICE}")
    part_bytes = min(streams.CHUNK_BYTES, 1 + _BATCH_CELLS * spool.tell() // (count * len(found)))

    def parts() -> Iterator[PolarsRows]:
        spool.seek(0)
        before = 0
        while lines := spool.read(part_bytes) + spool.readline():
            with _refusing_damage(lines.rstrip(), before):
                frame = pl.read_ndjson(lines, schema=schema)
            before += len(frame)
            nested = [pl.repeat(None, len(frame), eager=True).alias(key) for key in found if key not in schema]
            rows = PolarsRows(frame.hstack(nested)[:, list(found)] if nested else frame)
            rows.types = [one if key in schema else Type.OTHER for key, one in zip(found, rows.types, strict=True)]
            yield rows

    names = column_names([key.strip() for key in found], len(found))
    return open_typed(Layout("JSON", names, named=True, unit="record", typed=False), parts(), job.source, job.request)
