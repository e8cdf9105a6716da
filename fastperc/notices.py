"""How the library tells its caller things. It never prints: notes are log records."""

import logging
from collections.abc import Callable

log = logging.getLogger("fastperc")

# Called as (task, done, total), from any thread. The total is 0 when it is unknown.
watchers: list[Callable[[str, int, int], None]] = []


def progress(task: str, done: int, total: int) -> None:
    for watcher in watchers:
        watcher(task, done, total)
