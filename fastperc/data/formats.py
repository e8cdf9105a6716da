"""Choosing a file's reader, by its content. A new format is one more reader here."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fastperc.data.binary import is_array, open_array, open_npz
from fastperc.data.columns import Request
from fastperc.data.delimited import open_delimited
from fastperc.data.frames import open_parquet
from fastperc.data.libsvm import is_libsvm, open_libsvm
from fastperc.data.source import Source
from fastperc.data.streams import chunks, open_stream
from fastperc.data.table import Opened
from fastperc.errors import DataError

_OTHER_PACKINGS = {b"BZh91AY": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "Zstandard"}


@contextmanager
def open_file(path: str, source: Source, request: Request, threads: int) -> Iterator[Opened]:
    try:
        with ExitStack() as stack:
            opened = _open(path, source, request, threads, stack)
            if opened.facts.columns is None and request.width is None and request.columns is None:
                for option in ("label", "weight", "ignore", "categorical", "numeric"):
                    if getattr(source, option) not in (None, []):
                        raise DataError(f"--{option} names a column, but this file ({opened.facts.form}) has none.")
            yield opened
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError) as error:
        raise DataError(f"its compressed data is cut off or damaged ({error}). Fetch it again.") from None
    except UnicodeError as error:
        raise DataError(f"it is not {source.encoding or 'UTF-8'} text ({error}). Give another --encoding.") from None


def _open(path: str, source: Source, request: Request, threads: int, stack: ExitStack) -> Opened:
    try:
        stream = stack.enter_context(open_stream(path))
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise DataError(f"{error.strerror}.") from None
    if is_array(stream.head):
        return open_array(stream, source.labels_of(path), source, request, stack)
    if source.labels is not None:
        raise DataError("--labels goes with IDX and .npy files. In a table, name the label's column with --label.")
    if stream.head.startswith(b"PK\x03\x04"):
        return open_npz(stream, source, request, stack)
    if stream.head.startswith(b"PAR1") and b"\x15" in stream.head[:64]:
        return open_parquet(stream.rewound(stack), source, request)
    for magic, packing in _OTHER_PACKINGS.items():
        if stream.head.startswith(magic):
            raise DataError(f"it is compressed with {packing}. Unpack it first, or pipe it in as -.")
    rest = chunks(stream, source.encoding, source.skip_rows)
    first = next(rest, None)
    if first is None:
        raise DataError(f"it is empty{' after --skip-rows' * bool(source.skip_rows)}.")
    if source.separator is not None or not is_libsvm(first):
        return open_delimited(first, rest, source, request, threads)
    if request.columns is not None or request.keep:
        raise DataError("it is in LIBSVM format, whose indices cannot be matched to the columns of a table.")
    return open_libsvm(first, rest, request, threads)
