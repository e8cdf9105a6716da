"""Output. Results go to stdout and all else to stderr; whatever came from a file is shown as plain text."""

import json
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import Any

from fastperc import notices
from fastperc.errors import plain

_QUIET_SECONDS = 0.4  # without output, before a progress bar appears


class _Bar:
    def __init__(self) -> None:
        self.lock, self.since = RLock(), time.monotonic()
        self.shown: Any = None

    def update(self, task: str, done: int, total: int) -> None:
        with self.lock:
            if self.shown is None:
                if time.monotonic() - self.since < _QUIET_SECONDS or self.update not in notices.watchers:
                    return
                from rich.console import Console
                from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

                columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
                self.shown = Progress(
                    *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
                )
                self.shown.add_task("", total=total or None)
                self.shown.start()
            self.shown.update(0, description=plain(task), completed=done, total=total or None)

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
    handler, level = _Notes(), notices.log.level
    notices.log.addHandler(handler)
    notices.log.setLevel(logging.INFO)
    notices.watchers[:] = [_bar.update] if sys.stderr.isatty() else []
    try:
        yield
    finally:
        with aside():
            notices.watchers.clear()
        notices.log.removeHandler(handler)
        notices.log.setLevel(level)


def _write(stream: Any, text: str) -> None:
    with aside():
        encoding = stream.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def say(text: str = "") -> None:
    _write(sys.stdout, plain(text))


def note(text: str) -> None:
    _write(sys.stderr, plain(text))


def say_json(**fields: Any) -> None:
    _write(sys.stdout, json.dumps(fields))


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def some(names: Sequence[str], most: int = 12) -> str:
    return ", ".join([*names[:most], *(["..."] if len(names) > most else [])])


def duration(seconds: float) -> str:
    return (
        f"{seconds * 1000:.1f} ms"
        if seconds < 0.1
        else f"{seconds * 1000:.0f} ms"
        if seconds < 1
        else f"{seconds:.2f} s"
    )


def size(count: float, unit: str = "") -> str:
    prefix = next((n for n in (3, 2, 1) if count >= 1000**n), 0)
    return f"{count / 1000**prefix:.{min(prefix, 1)}f}{' ' * bool(unit)}{['', 'k', 'M', 'G'][prefix]}{unit}"
