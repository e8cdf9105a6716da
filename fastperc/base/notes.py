"""How the library tells its caller things. It never prints: notes are log records, and some are warnings too."""

import inspect
import logging
import warnings
from collections.abc import Callable

from fastperc.errors import FastpercWarning

log = logging.getLogger("fastperc")

# Called as (task, done, total), from any thread. The total is 0 when it is unknown.
watchers: list[Callable[[str, int, int], None]] = []


def note(message: str) -> None:
    log.info("%s", message)


def warn(message: str) -> None:
    """A note on something that could change a result. The warning points at the caller's own line."""
    note(message)
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("fastperc."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, FastpercWarning, stacklevel=level)


def progress(task: str, done: int, total: int) -> None:
    for watcher in watchers:
        watcher(task, done, total)
