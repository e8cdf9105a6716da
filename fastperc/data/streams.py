"""Bytes from a file, a pipe or gzip, as chunks of whole lines."""

import gzip
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from fastperc import limits
from fastperc.data.source import shown
from fastperc.errors import DataError
from fastperc.notices import progress
from fastperc.threads import spans

CHUNK_BYTES = 4 << 20
_HEAD_BYTES = 1 << 16


class Stream(io.RawIOBase):
    """A binary stream whose first bytes, `head`, can be looked at before it is read."""

    def __init__(self, file: Any, task: str = "", size: int = 0) -> None:
        self.file, self.task, self.size, self.done = file, task, size, 0
        self.head = self._unread = file.read(_HEAD_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        data += self.file.read(size - len(data))
        self.done += len(data)
        if self.task:
            progress(self.task, self.done, self.size)
        return data

    def read_about(self, size: int) -> bytes:
        """From a plain file, a little more if that ends on a line end. It saves the caller a copy."""
        if self.size:
            size += os.pread(self.file.fileno(), min(size, _HEAD_BYTES), self.done + size).find(b"\n") + 1
        return self.read(size)

    def rewound(self, stack: ExitStack) -> IO[bytes]:
        """The same bytes as a file that can seek, for formats that keep their index at the end."""
        if self.size:
            self.file.seek(0)
            return self.file
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self, copy)
        copy.seek(0)
        return copy


@contextmanager
def open_stream(path: str) -> Iterator[Stream]:
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        size = os.path.getsize(path) if path != "-" and os.path.isfile(path) else 0
        stream = Stream(file, f"Reading {shown(path)}", size)
        yield Stream(gzip.GzipFile(fileobj=stream)) if stream.head.startswith(b"\x1f\x8b") else stream


class Chunk(NamedTuple):
    data: bytes  # UTF-8, in whole lines that each end in LF
    line: int  # the number of its first
    lines: int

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

    def cut(self, lines: int) -> tuple["Chunk", "Chunk"]:
        """The first `lines` lines, and the rest."""
        at, lines = 0, min(lines, self.lines)
        for _ in range(lines):
            at = self.data.index(b"\n", at) + 1
        return Chunk(self.data[:at], self.line, lines), Chunk(self.data[at:], self.line + lines, self.lines - lines)


def count_bytes(data: bytes, byte: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[part] == byte[0])) for part in spans(len(codes), 1 << 18))


def chunks(stream: Stream, encoding: str | None, skip: int) -> Iterator[Chunk]:
    """The text after `skip` lines, cut between lines and never inside quotes."""
    reader = io.TextIOWrapper(stream, encoding, newline="") if encoding else None  # type: ignore[type-var]
    line, rest = 1, b""
    while True:
        more = reader.read(CHUNK_BYTES).encode() if reader else stream.read_about(CHUNK_BYTES)
        end = more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1  # a last CR may be half of a CRLF
        if more and not end:
            rest += more
            limits.check(len(rest), limits.LINE_BYTES, "bytes or more with no line end", f"line {line:,}")
            continue
        data, rest = rest + more[:end], more[end:]
        if line == 1:
            data = data.removeprefix(b"\xef\xbb\xbf")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if more:
            end = _outside_quotes(data)
            data, rest = data[:end], data[end:] + rest
        elif not data:
            return
        elif not data.endswith(b"\n"):
            data += b"\n"
        chunk = Chunk(data, line, count_bytes(data, b"\n"))
        line += chunk.lines
        if chunk.line <= skip:
            chunk = chunk.cut(skip + 1 - chunk.line)[1]
        if chunk.lines:
            yield chunk


def _outside_quotes(data: bytes) -> int:
    """The last line end with an even number of quotes before it. With none near, the odd one is a stray."""
    end, quotes = len(data), count_bytes(data, b'"') if b'"' in data else 0
    for _ in range(1000):
        if quotes % 2 == 0:
            return end or len(data)
        start = data.rfind(b"\n", 0, end - 1) + 1
        end, quotes = start, quotes - data.count(b'"', start, end)
    return len(data)
