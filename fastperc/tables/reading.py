"""Turning whatever the caller has into a table: a file through the cache, a frame, or an array."""

import errno
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

import numpy as np

from fastperc.base import limits, system
from fastperc.base.arrays import Array, as_rows, narrowed
from fastperc.base.strings import packed
from fastperc.errors import DataError, FastpercError, prefix_errors
from fastperc.tables.cache import Entry
from fastperc.tables.readers.plan import NotPlainError, Opened, Request
from fastperc.tables.source import Frame, Source, shown
from fastperc.tables.store import Store
from fastperc.tables.table import CATEGORY, Column, Format, Layout, Origin, Spelled, Table, spelled_numbers

_MEMORY_PER_READER = 100_000_000
_MOST_PIPED_IN_MEMORY = 16 << 20
# These options bear only on what is made of a table, so they are not part of the way in which it is read.
_NOT_IN_CACHE_KEY = ("paths", "cache_dir", "skip_unlabelled", "first_index")


def _collected(
    open_with: Callable[[Request], AbstractContextManager[Opened]],
    source: Source,
    request: Request,
    store: Store,
    threads: int | None,
) -> Table:
    from fastperc.tables.collect import collect

    while True:
        try:
            with open_with(request) as opened:
                return collect(opened, source, request.missing, store, threads)
        except NotPlainError as error:
            assert not error.columns <= set(request.apart)
            request = replace(request, apart=tuple(error.columns.union(request.apart)))
            store.discard()


@dataclass
class FileReader:
    """Reads one file: from the cache if it is there, and into the cache if that can be written."""

    path: str
    source: Source
    request: Request
    memory: int
    threads: int | None = None
    piped: IO[bytes] | None = None  # a copy of what came through a pipe, which can be read only once

    def read(self, formats: Mapping[int, Format] | None = None) -> Table:
        request = replace(self.request, formats=dict(formats or {}))
        with prefix_errors(shown(self.path)):
            table, cache = self._cached(request) if self.source.cache and self._stamps() else (None, "off")
            table = table or self._uncached(request)
        return replace(table, origin=Origin(shown(self.path), cache, self.read, self.memory))

    def _paths(self) -> list[str]:
        return [path for path in (self.path, self.source.labels_of(self.path)) if path is not None]

    def _stamps(self) -> list[tuple[int, ...]]:
        """What changes when the files do. It is empty unless they are regular files."""
        if not all(path != "-" and os.path.isfile(path) for path in self._paths()):
            return []
        return [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, self._paths())]

    def _cached(self, request: Request) -> tuple[Table | None, str]:
        options = {name: value for name, value in vars(self.source).items() if name not in _NOT_IN_CACHE_KEY}
        with suppress(OSError):
            stamps = self._stamps()
            entry = Entry(self._paths(), [options, vars(request)], self.source.cache_dir)
            if (table := entry.load()) is not None:
                return table, "hit"
            return entry.save(partial(self._parsed, request, stamps), self.memory // 8), "miss"
        return None, "unwritable"

    def _uncached(self, request: Request) -> Table:
        try:
            with Store(self.memory // 8) as store:
                return self._parsed(request, self._stamps(), store)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise DataError("it fits neither in --memory nor on disk. Free some space, or set TMPDIR.") from None
            raise DataError(f"it cannot be read ({error.strerror or error}).") from None

    def _parsed(self, request: Request, stamps: list[tuple[int, ...]], store: Store) -> Table:
        require_polars_threads()
        from fastperc.tables.readers.formats import open_file  # a cache hit needs no Polars

        readers = max(1, min(self.threads or system.cores() + 2, self.memory // _MEMORY_PER_READER, 8))
        try:
            with self._opened() as file:
                open_with = partial(open_file, file, self.path, self.source, readers)
                return _collected(open_with, self.source, request, store, self.threads)
        finally:
            if self._stamps() != stamps:
                raise DataError("it changed while it was being read. Run again once it is complete.")

    def _opened(self) -> AbstractContextManager[IO[bytes]]:
        if self.path != "-" and os.path.isfile(self.path):
            return open(self.path, "rb")
        if os.path.isdir(self.path):
            raise DataError("it is a directory. Name a file, or a quoted glob such as 'parts/*.csv'.")
        if self.piped is None:
            self.piped = tempfile.SpooledTemporaryFile(_MOST_PIPED_IN_MEMORY)  # noqa: SIM115 - it lives as the table does
            with open(sys.stdin.fileno() if self.path == "-" else self.path, "rb", closefd=self.path != "-") as pipe:
                shutil.copyfileobj(pipe, self.piped)
        return nullcontext(self.piped)


def require_polars_threads() -> None:
    if system.was_forked_with("polars"):
        raise FastpercError(
            "This needs Polars, whose threads do not survive a fork. Start the processes with "
            'multiprocessing.get_context("spawn"), or pass a data frame that the parent has read.'
        )


def read_frame(
    frame: Frame, source: Source, request: Request, threads: int | None, formats: Mapping[int, Format] | None = None
) -> Table:
    from fastperc.tables.readers.frames import open_frame

    def open_with(request: Request) -> AbstractContextManager[Opened]:
        return nullcontext(open_frame(frame, source, request))

    with prefix_errors("X"):
        table = _collected(open_with, source, replace(request, formats=formats or {}), Store(limits.NO_BUDGET), threads)
    return replace(table, origin=Origin("X", "off", partial(read_frame, frame, source, request, threads)))


def read_array(matrix: object, threads: int | None) -> Table:
    image = list(matrix.shape[1:]) if isinstance(matrix, np.ndarray) and matrix.ndim > 2 else None
    return Table(Layout("array", image=image), as_rows(flattened(matrix), threads))


def flattened(matrix: object) -> object:
    """An array of images, or of other grids, with one row for each."""
    if isinstance(matrix, np.ndarray) and matrix.ndim > 2:
        return matrix.reshape(len(matrix), math.prod(matrix.shape[1:]))
    return matrix


def _one_per_row(values: object, name: str, rows: int) -> Array:
    try:
        array = np.asarray(values, object if isinstance(values, list) else None)  # or NaN would turn into text
    except ValueError as error:
        raise DataError(f"{name} is not a list of values ({error}).") from None
    if array.shape not in ((rows,), (rows, 1)):
        raise DataError(f"{name} must hold one value for each of the {rows:,} rows of X; its shape is {array.shape}.")
    return array.reshape(rows)


def read_weights(values: object, rows: int) -> Array:
    try:
        weights = narrowed(_one_per_row(values, "sample_weight", rows).astype(np.float64))
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold one finite number for each row ({error})") from None
    if (weights < 0).any():
        raise DataError("sample_weight must not be negative.")
    return weights


def read_labels(values: object, rows: int) -> Column:
    """Labels that the caller passed apart from the rows. They are taken exactly as they are."""
    y = _one_per_row(values, "y", rows)
    if y.dtype == object:
        texts = y.tolist()
        types = set(map(type, texts))
        if all(issubclass(one, str) for one in types):
            return _text_labels(texts)
        y = np.array(texts)
        if y.dtype.kind in "OU":
            raise DataError("y has missing labels, or mixes text and numbers.")
    if y.dtype.kind in "UT":
        return _text_labels(y.tolist())
    kind = {"b": "bool", "i": "int", "u": "int", "f": "float"}.get(y.dtype.kind)
    if kind is None or (kind == "float" and not np.isfinite(y).all()):
        raise DataError(f"y must hold text or finite numbers, but it holds {'NaN or infinity' if kind else y.dtype}.")
    return Column(Format(), y, None if kind == "float" else spelled_numbers(y), value_type=kind, verbatim=True)


def _text_labels(texts: list[str]) -> Column:
    numbers = {text: n for n, text in enumerate(dict.fromkeys(texts))}
    limits.check(len(numbers), limits.CLASSES, "distinct labels", "y")
    codes = np.fromiter(map(numbers.__getitem__, texts), np.int16, len(texts))
    return Column(Format(CATEGORY), cells=Spelled(packed(list(numbers)), codes), value_type="str", verbatim=True)
