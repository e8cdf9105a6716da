"""The stated limits on input, and the memory that a run may plan with."""

import os
import resource
from contextlib import suppress
from pathlib import Path

from fastperc.errors import DataError

COLUMNS = 1_000_000
CLASSES = 10_000
CATEGORIES = 1_000_000  # in one column
FEATURES = 1 << 27
WEIGHTS = 1 << 29  # classes times features
LINE_BYTES = 64 << 20
MAGNITUDE = 1e100  # squares and long sums of anything below this stay finite


def check(count: int, limit: int, what: str, where: str = "") -> None:
    if count > limit:
        raise DataError(f"{where}{': ' if where else ''}{count:,} {what}; the limit is {limit:,}.")


def default_memory() -> int:
    """Half of the least of physical memory, the container's limit and the address-space limit."""
    caps = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    caps.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            caps.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(cap for cap in caps if cap > 0) // 2
