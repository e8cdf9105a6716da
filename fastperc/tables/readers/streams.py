"""Bytes from a file or from inside an archive, and text as chunks of whole lines."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, NamedTuple, Protocol, cast

import numpy as np

from fastperc.base import limits
from fastperc.base.notes import progress
from fastperc.base.threads import spans
from fastperc.errors import DataError

CHUNK_BYTES = 4 << 20
_HEAD_BYTES = 1 << 16
_FEWEST_LINES = 12


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Stream(io.RawIOBase):
    """Bytes that are read once, in order. The first of them, `head`, can be looked at before that."""

    def __init__(self, source: Readable, packed_size: int) -> None:
        """`packed_size` is that of the file on disk, from which these bytes are unpacked."""
        self.packed_size = packed_size
        self.done = 0
        self._source = source
        self.head = self._unread = source.read(_HEAD_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return b"".join(iter(lambda: self.read(CHUNK_BYTES), b""))
        data = self._unread[:size]
        self._unread = self._unread[size:]
        data += self._source.read(size - len(data))
        self.done += len(data)
        check_unpacked(self.done, self.packed_size)
        return data

    def read_about(self, size: int) -> bytes:
        """So many bytes, or a few more if that is known to end on a line end."""
        return self.read(size)

    def seekable_file(self, stack: ExitStack) -> IO[bytes]:
        """The same bytes as a file that can seek, for formats that keep their index at the end."""
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self, copy)
        copy.seek(0)
        return copy


class FileStream(Stream):
    """The bytes of a file that can seek, from its start."""

    def __init__(self, file: IO[bytes], task: str) -> None:
        self._file = file
        self._task = task
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        super().__init__(file, size)
        self._unread = b""
        file.seek(0)

    def read(self, size: int = -1) -> bytes:
        data = super().read(size)
        progress(self._task, self.done, self.packed_size)
        return data

    def read_about(self, size: int) -> bytes:
        self._file.seek(self.done + size)
        size += self._file.read(min(size, _HEAD_BYTES)).find(b"\n") + 1  # which saves the caller a copy
        self._file.seek(self.done)
        return self.read(size)

    def seekable_file(self, stack: ExitStack) -> IO[bytes]:
        self._file.seek(0)
        return self._file


def check_unpacked(size: int, packed_size: int) -> None:
    if size > max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * packed_size):
        raise DataError(
            f"it unpacks to over {limits.UNPACKED_RATIO:,} times its size, which is the limit. "
            "If you trust it, unpack it first."
        )


class Chunk(NamedTuple):
    data: bytes  # UTF-8, in whole lines that each end in LF
    line: int  # the number of its first
    lines: int
    ends_abruptly: bool = False  # it is the last, and the file lacks its last line end

    def text(self) -> str:
        try:
            text = self.data.decode()
            if "\0" not in text:
                return text
            at = self.data.index(b"\0")
        except UnicodeDecodeError as error:
            at = error.start
        line = self.line + self.data.count(b"\n", 0, at)
        raise DataError(
            f"line {line:,} is not UTF-8 text (byte 0x{self.data[at]:02X}). If this is a text file, "
            "name its encoding, such as --encoding cp1252 or --encoding utf-16."
        )

    def _end_of(self, lines: int) -> int:
        at = 0
        for _ in range(min(lines, self.lines)):
            at = self.data.index(b"\n", at) + 1
        return at

    def first(self, lines: int) -> "Chunk":
        return self if lines >= self.lines else Chunk(self.data[: self._end_of(lines)], self.line, lines)

    def after(self, lines: int) -> "Chunk":
        lines = min(lines, self.lines)
        return self._replace(data=self.data[self._end_of(lines) :], line=self.line + lines, lines=self.lines - lines)

    def followed_by(self, other: "Chunk") -> "Chunk":
        return Chunk(self.data + other.data, self.line, self.lines + other.lines, other.ends_abruptly)


class Text(NamedTuple):
    """A text file, whose start can be looked at before it is read."""

    first: Chunk
    rest: Iterator[Chunk]


def first_of(chunks: Iterator[Chunk]) -> Chunk | None:
    """With enough lines to guess from, however long they are."""
    first = next(chunks, None)
    while (
        first and first.lines < _FEWEST_LINES and len(first.data) < limits.LINE_BYTES and (more := next(chunks, None))
    ):
        first = first.followed_by(more)
    return first


def count_bytes(data: bytes, byte: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[part] == byte[0])) for part in spans(len(codes), 1 << 18))


def chunks(stream: Stream, encoding: str | None, skip: int = 0) -> Iterator[Chunk]:
    """The text after `skip` lines, cut between lines."""
    reader = io.TextIOWrapper(cast(IO[bytes], stream), encoding, newline="") if encoding else None

    def read() -> bytes:
        return reader.read(CHUNK_BYTES).encode() if reader else stream.read_about(CHUNK_BYTES)

    line = 1
    rest = b""
    coming = read()
    while more := coming:
        coming = read()
        end = len(more)
        if coming:
            end = more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1  # a last CR may be half of a CRLF
        if not end:
            rest += more
            limits.check(len(rest), limits.LINE_BYTES, "bytes or more with no line end", f"line {line:,}")
            continue
        data = rest + more[:end]
        rest = more[end:]
        if line == 1:
            data = data.removeprefix(b"\xef\xbb\xbf")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        ends_abruptly = not data.endswith(b"\n")
        if ends_abruptly:
            data += b"\n"
        chunk = Chunk(data, line, count_bytes(data, b"\n"), ends_abruptly)
        line += chunk.lines
        if chunk.line <= skip:
            chunk = chunk.after(skip + 1 - chunk.line)
        if chunk.lines:
            yield chunk
