"""Output. Results go to stdout and all else to stderr; whatever came from a file is shown as plain text."""

import json
import logging
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import TYPE_CHECKING, BinaryIO, TextIO

from fastperc.base import notes, system
from fastperc.errors import FastpercWarning, plain

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.4  # without output, before a progress bar appears


class _Bar:
    def __init__(self) -> None:
        self.lock, self.since = RLock(), time.monotonic()
        self.shown: Progress | None = None

    def update(self, task: str, done: int, total: int) -> None:
        with self.lock:
            if self.shown is None:
                if time.monotonic() - self.since < _QUIET_SECONDS or self.update not in notes.watchers:
                    return
                from rich.console import Console
                from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

                columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
                self.shown = Progress(
                    *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
                )
                self.shown.add_task("", total=total or None)
                self.shown.start()
            self.shown.update(self.shown.task_ids[0], description=plain(task), completed=done, total=total or None)

    @contextmanager
    def aside(self) -> Iterator[None]:
        with self.lock:
            if self.shown is not None:
                self.shown.stop()
            self.shown = None
            yield
            self.since = time.monotonic()


_bar = _Bar()
aside = _bar.aside


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"Note: {record.getMessage()}")


@contextmanager
def attached() -> Iterator[None]:
    """Show the library's notes and, on a terminal, its progress."""
    handler, level = _Notes(), notes.log.level
    notes.log.addHandler(handler)
    notes.log.setLevel(logging.INFO)
    notes.watchers[:] = [_bar.update] if sys.stderr.isatty() else []
    try:
        with warnings.catch_warnings(action="ignore", category=FastpercWarning):  # each is a note too
            yield
    finally:
        with aside():
            notes.watchers.clear()
        notes.log.removeHandler(handler)
        notes.log.setLevel(level)


def _write(stream: TextIO, text: str) -> None:
    with aside(), system.writing_to_pipe():
        encoding = stream.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def stdout_bytes() -> Iterator[BinaryIO]:
    with system.writing_to_pipe():
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


def say(text: str = "") -> None:
    _write(sys.stdout, plain(text))


def note(text: str) -> None:
    _write(sys.stderr, plain(text))


def say_json(**fields: object) -> None:
    _write(sys.stdout, json.dumps(fields))


def say_json_rows(name: str, rows: Iterable[list[int]], /, **fields: object) -> None:
    """The same, with a last field that may be too large to hold."""
    sys.stdout.write(f'{json.dumps(fields)[:-1]}, "{name}": [')
    for n, row in enumerate(rows):
        sys.stdout.write(f"{', ' if n else ''}{row}")
    _write(sys.stdout, "]}")


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]], left: Sequence[int] = (0,)) -> None:
    """Columns under a header; those in `left` are aligned left. Nothing is cut to fit a width."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(plain(name)), justify="left" if j in left else "right") for j, name in enumerate(header))
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(str(cell))) for cell in row))
    console = Console(width=1 << 16)
    with console.capture() as captured:
        console.print(table)
    _write(sys.stdout, "\n".join(line.rstrip() for line in captured.get().splitlines()))


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.{1 if seconds < 0.1 else 0}f} ms"


def size(count: float, unit: str = "") -> str:
    prefix = next((n for n in (3, 2, 1) if count >= 1000**n), 0)
    return f"{count / 1000**prefix:.{min(prefix, 1)}f}{' ' if unit else ''}{['', 'k', 'M', 'G'][prefix]}{unit}"
