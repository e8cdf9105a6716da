"""Choosing a file's reader, by its content. A new format is one more line here."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from fastperc.errors import DataError
from fastperc.tables.readers.arff import is_arff, open_arff
from fastperc.tables.readers.arrays import is_array, is_npz, open_array, open_npz
from fastperc.tables.readers.delimited import open_delimited
from fastperc.tables.readers.fasttext import is_fasttext, open_fasttext
from fastperc.tables.readers.libsvm import is_libsvm, open_libsvm
from fastperc.tables.readers.packings import unpacked
from fastperc.tables.readers.parquet import is_parquet, open_parquet
from fastperc.tables.readers.plan import Job, Opened, Request
from fastperc.tables.readers.records import is_json, open_json
from fastperc.tables.readers.streams import Chunk, FileStream, Stream, Text, chunks, first_of
from fastperc.tables.readers.workbook import is_workbook, open_workbook
from fastperc.tables.source import ROLE_OPTIONS, Source, shown

# Each is a test and a reader. Text that passes no test is delimited.
_ARCHIVES: list[tuple[Callable[[zipfile.ZipFile], bool], Callable[[zipfile.ZipFile, int, Job], Opened]]] = [
    (is_npz, open_npz),
    (is_workbook, open_workbook),
]
_STREAMS: list[tuple[Callable[[bytes], bool], Callable[[Stream, Job], Opened]]] = [
    (is_array, open_array),
    (is_parquet, open_parquet),
    (is_json, open_json),
]
_TEXTS: list[tuple[Callable[[Chunk, Request], bool], Callable[[Text, Job], Opened]]] = [
    (is_arff, open_arff),
    (is_fasttext, open_fasttext),
    (is_libsvm, open_libsvm),
]
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


@contextmanager
def open_file(file: IO[bytes], path: str, source: Source, threads: int, request: Request) -> Iterator[Opened]:
    try:
        with ExitStack() as stack:
            opened = _open(FileStream(file, f"Reading {shown(path)}"), Job(path, source, request, threads, stack))
            if opened.layout.names is None and request.is_first:
                for option in ("label", "weight", *ROLE_OPTIONS):
                    if getattr(source, option) not in (None, []):
                        raise DataError(f"--{option} names a column, but this file ({opened.layout.form}) has none.")
            yield opened
    except UnicodeError as error:
        raise DataError(f"it is not {source.encoding or 'UTF-8'} text ({error}). Give another --encoding.") from None


def _open(stream: Stream, job: Job) -> Opened:
    source = job.source
    stream, archive = unpacked(stream, source.sheet, job.stack, lambda found: any(test(found) for test, _ in _ARCHIVES))
    if source.labels is not None and not is_array(stream.head):
        raise DataError("--labels goes with IDX and .npy files. In a table, name the label's column with --label.")
    if archive is not None:
        return next(read for test, read in _ARCHIVES if test(archive))(archive, stream.packed_size, job)
    for is_binary, read_stream in _STREAMS:
        if is_binary(stream.head):
            return read_stream(stream, job)
    if stream.head.startswith(_OLD_OFFICE):
        raise DataError("it is an .xls or an encrypted workbook. Save it as .xlsx without a password, or as CSV.")
    if stream.head[257:263] in (b"ustar\0", b"ustar "):
        raise DataError("it is a tar archive. Unpack the table first.")
    rest = chunks(stream, source.encoding, source.skip_rows)
    first = first_of(rest)
    if first is None:
        raise DataError("it is empty after --skip-rows." if source.skip_rows else "it is empty.")
    readers = (read for test, read in _TEXTS if source.separator is None and test(first, job.request))
    return next(readers, open_delimited)(Text(first, rest), job)
