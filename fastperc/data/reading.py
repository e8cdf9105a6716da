"""Turning whatever the caller has into tables: files through the cache, frames, and arrays."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastperc import limits
from fastperc.arrays import Array, Csr, as_rows, narrowed
from fastperc.data.cache import Entry
from fastperc.data.collect import collect
from fastperc.data.columns import Request
from fastperc.data.source import Source, shown
from fastperc.data.store import Store
from fastperc.data.table import Facts, Table
from fastperc.errors import DataError
from fastperc.threads import cores

_MEMORY_PER_READER = 100_000_000


@contextmanager
def about(name: str) -> Iterator[None]:
    """Put the name of the input in front of any complaint about it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}") from None


def as_source(data: Any) -> Source | None:
    paths = data if isinstance(data, list | tuple) and len(data) else [data]
    if isinstance(paths[0], str | os.PathLike):
        return Source(data)
    return data if isinstance(data, Source) else None


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "collect") or (hasattr(data, "columns") and hasattr(data, "dtypes"))


def read_file(path: str, source: Source, request: Request, memory: int, threads: int | None = None) -> Table:
    """One file as a table: from the cache if it is there, and into the cache if it can be written."""
    name, paths = shown(path), [one for one in (path, source.labels_of(path)) if one is not None]
    regular = all(one != "-" and os.path.isfile(one) for one in paths)
    before = _stamps(paths) if regular else None

    def read_into(folder: Path | None) -> Table:
        from fastperc.data.formats import open_file  # a cache hit needs no Polars

        readers = max(1, min(threads or cores() + 2, memory // _MEMORY_PER_READER, 8))
        try:
            with open_file(path, source, request, readers) as opened:
                return collect(name, opened, Store(folder, memory // 8))
        finally:
            if regular and _stamps(paths) != before:
                raise DataError("it changed while it was being read. Run again once it is complete.")

    with about(name):
        cached = source.cache and regular
        if cached:
            with suppress(OSError):
                entry = Entry(paths, source, request)
                return entry.load(name) or entry.save(read_into)
        try:
            table = read_into(None)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise DataError(f"it cannot be read ({error.strerror or error}).") from None
            raise DataError("it fits neither in --memory nor on disk. Free some space, or set TMPDIR.") from None
        table.cache = "unwritable" if cached else "off"
        return table


def _stamps(paths: list[str]) -> list[tuple[int, ...]]:
    return [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)]


def read_columns(path: str, source: Source, request: Request) -> Facts:
    """What its first rows alone say of a training file."""
    from fastperc.data.formats import open_file

    with about(shown(path)), open_file(path, source, request, 1) as opened:
        return opened.facts


def read_memory(X: Any, y: Any, weights: Any, request: Request, threads: int | None = None) -> Table:
    """A frame, an array or a sparse matrix as a table. For a frame, `y` and `weights` may name columns."""
    if is_frame(X):
        table = _read_frame(X, y, weights, request)
    elif isinstance(y, str) or isinstance(weights, str):
        raise DataError("Only a data frame has columns to name. With an array, pass the values themselves.")
    else:
        rows = as_rows(X, threads)
        arrays = {"numbers": rows}
        if isinstance(rows, Csr):
            arrays = {"numbers": rows.values, "indices": rows.indices, "starts": rows.starts}
        table = Table("X", Facts(rows=rows.shape[0], width=rows.shape[1]), arrays)  # type: ignore[arg-type]
    if request.label and "labels" not in table.arrays:
        if y is None:
            raise DataError("The labels, y, are missing.")
        _add_labels(table, _column(y, "y", table.facts.rows), request)
    if weights is not None and not isinstance(weights, str):
        table.arrays["weights"] = weights = _numbers(
            _column(weights, "sample_weight", table.facts.rows), "sample_weight"
        )
        if (weights < 0).any():
            raise DataError("sample_weight must not be negative.")
    return table


def _read_frame(frame: Any, y: Any, weights: Any, request: Request) -> Table:
    from fastperc.data.frames import open_frame

    source = Source([], label=y if isinstance(y, str) else None, weight=weights if isinstance(weights, str) else None)
    if y is not None and source.label is None:
        request = request._replace(label=None)
    with about("X"):
        return collect("X", open_frame(frame, source, request), Store(None, 1 << 62))


def _column(values: Any, name: str, rows: int) -> Array:
    try:
        array = np.asarray(values, object if isinstance(values, list) else None)  # or NaN would turn into text
    except ValueError as error:
        raise DataError(f"{name} is not a list of values ({error}).") from None
    if array.shape not in ((rows,), (rows, 1)):
        raise DataError(f"{name} must hold one value for each of the {rows:,} rows of X; its shape is {array.shape}.")
    return array.reshape(rows)


def _numbers(values: Array, name: str) -> Array:
    try:
        return narrowed(values.astype(np.float64))
    except (TypeError, ValueError):
        raise DataError(f"{name} must hold finite numbers here.") from None


def _add_labels(table: Table, y: Array, request: Request) -> None:
    if request.label == "number":
        table.arrays["labels"] = _numbers(y, "y")
        return
    if y.dtype == object:
        types = set(map(type, y))
        y = np.array(y.tolist())
        if y.dtype == object or (y.dtype.kind == "U" and not all(issubclass(one, str) for one in types)):
            raise DataError("y has missing labels, or mixes text and numbers.")
    kind = {"b": "bool", "i": "int", "u": "int", "f": "float", "U": "str"}.get(y.dtype.kind)
    if kind is None or (kind == "float" and not np.isfinite(y).all()):
        raise DataError(f"y must hold text or finite numbers, but it holds {'NaN or infinity' if kind else y.dtype}.")
    if kind in ("bool", "int") and len(y) and y.min() >= 0 and y.max() < 4096:  # counting beats sorting
        small = y.astype(np.intp, copy=False)
        counts = np.bincount(small)
        codes: Array = (np.cumsum(counts > 0, dtype=np.int32) - 1)[small]
        values, counts = np.flatnonzero(counts).astype(y.dtype), counts[counts > 0]
    else:
        values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    limits.check(len(values), limits.CLASSES, "distinct labels", "y")
    labels = dict(zip(map(str, values.tolist()), counts.tolist(), strict=True))
    table.facts, table.arrays["labels"] = replace(table.facts, labels=labels, label_kind=kind), codes
