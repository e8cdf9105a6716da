"""Compressed files, and zip archives that hold one table."""

import bz2
import errno
import gzip
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO, cast

from fastperc.base import limits
from fastperc.errors import DataError, listed, quoted
from fastperc.tables.readers.streams import Readable, Stream, check_unpacked

_NO_TABLE = re.compile(
    r"(?i)(?:.*/)?(?:__MACOSX/.*|\..*|(?:readme|licen[cs]e)[^/]*|.*\.(?:md|names|pdf|html?|png|jpe?g))"
)


@contextmanager
def _refusing_damage(*errors: type[Exception]) -> Iterator[None]:
    errors += EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
    try:
        yield
    except errors as error:
        is_from_system = getattr(error, "errno", None) not in (None, errno.EINVAL)  # that is a seek before the start
        if is_from_system or isinstance(error, DataError):
            raise
        raise DataError(f"its compressed data is cut off or damaged ({error}). Fetch it again.") from None
    except MemoryError:
        raise DataError("unpacking it needs more memory than there is. If you trust it, unpack it first.") from None


class _Unpacking:
    def __init__(self, file: Readable, *errors: type[Exception]) -> None:
        self._file = file
        self._errors = errors

    def read(self, size: int) -> bytes:
        with _refusing_damage(*self._errors):
            return self._file.read(size)


def _zstandard(file: IO[bytes]) -> Readable:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return _Unpacking(zstd.ZstdFile(file), zstd.ZstdError)


_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Readable]] = {
    rb"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file, mode="rb"),
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": bz2.BZ2File,
    rb"\xfd7zXZ": lzma.LZMAFile,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstandard,
}


def unpacked(
    stream: Stream, wanted: str | None, stack: ExitStack, is_format: Callable[[zipfile.ZipFile], bool] | None = None
) -> tuple[Stream, zipfile.ZipFile | None]:
    """What is inside any packings. `wanted` names a file in an archive.

    Some formats are zip archives themselves. One that `is_format` recognises is returned with its stream.
    """
    for _ in range(limits.PACKINGS + 1):
        if stream.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            file = stream.seekable_file(stack)
            with _refusing_damage(ValueError):
                archive = stack.enter_context(zipfile.ZipFile(file))
            if is_format is not None and is_format(archive):
                return stream, archive
            stream = member(archive, archive.getinfo(_table_in(archive, wanted)), stream.packed_size, stack)
        elif opener := next((one for magic, one in _COMPRESSIONS.items() if re.match(magic, stream.head)), None):
            stream = Stream(_Unpacking(opener(cast(IO[bytes], stream))), stream.packed_size)
        else:
            return stream, None
    raise DataError(f"it is packed more than {limits.PACKINGS} times over, which is the limit. Unpack it first.")


def member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, packed_size: int, stack: ExitStack) -> Stream:
    if info.flag_bits & 1:
        raise DataError(f"{quoted(info.filename)} in it is encrypted. Unpack it first.")
    check_unpacked(info.file_size, packed_size)
    with _refusing_damage(ValueError):
        return Stream(_Unpacking(stack.enter_context(archive.open(info))), packed_size)


def _table_in(archive: zipfile.ZipFile, wanted: str | None) -> str:
    files = [name for name in archive.namelist() if not name.endswith("/")]
    if "mimetype" in files and "content.xml" in files:
        raise DataError("it is an OpenDocument file. Save the table as .xlsx or CSV.")
    tables = [name for name in files if not _NO_TABLE.fullmatch(name)]
    named = [name for name in files if name == wanted] or [
        name for name in tables if PurePosixPath(name).name == wanted
    ]
    if len(named) == 1:
        return named[0]
    if not tables:
        raise DataError(f"it is a zip archive with no table in it ({listed(files) or 'it is empty'}).")
    if len(tables) > 1:
        raise DataError(f"any of the files {listed(tables, 20)} in it could be the table. Name it with --sheet.")
    return tables[0]
