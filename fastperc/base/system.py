"""All that differs between operating systems. The libraries are imported on use, which keeps start-up short."""

import errno
import functools
import math
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PROC_CGROUP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_inherited_modules: set[str] = set()


def cores() -> int:
    """How many threads can run at once, given the process's affinity and any quota on its cgroup."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(count, _cpu_quota()))


@functools.cache
def _cpu_quota() -> float:
    quotas = [math.inf]
    for folder in _cgroups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                quotas.append(int(quota) / int(period))
    return min(quota for quota in quotas if quota > 0)


def usable_memory() -> int:
    """The least of physical memory, the limits of the process's cgroups and its address-space limit."""
    import psutil

    caps = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        caps.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    for folder in _cgroups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # no such file, or "max"
                caps.append(int((folder / name).read_text()))
    return min(cap for cap in caps if cap > 0)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of the process's own cgroup and all above it, in either version of cgroups."""
    for line in _PROC_CGROUP.read_text().splitlines() if _PROC_CGROUP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUP_ROOT / controllers / level for level in (own, *own.parents))


def user() -> int:
    """The user's number. Windows has none, and reports 0 as the owner of every file."""
    return 0 if sys.platform == "win32" else os.getuid()


def is_private(folder: Path) -> bool:
    """Whether this user alone can write there. On Windows, the folders that are offered lie in the user's profile."""
    status = folder.lstat()
    others = 0 if sys.platform == "win32" else status.st_mode & 0o077
    return status.st_uid == user() and not others and os.access(folder, os.W_OK)


def cache_home() -> Path:
    import platformdirs

    return platformdirs.user_cache_path()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock that the system drops if the process dies. Raises `TimeoutError` if another holds it."""
    import filelock

    with filelock.FileLock(path, blocking=False):
        yield


@contextmanager
def writing_to_pipe() -> Iterator[None]:
    """Raise `BrokenPipeError` if the reader has gone. Windows reports that as an invalid argument."""
    try:
        yield
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL:
            raise BrokenPipeError from None
        raise


def was_forked_with(module: str) -> bool:
    """Whether this process is a fork of one that had imported the module, whose threads it then lacks."""
    return module in _inherited_modules


if sys.platform == "win32":
    import mmap

    def map_file(descriptor: int, size: int) -> memoryview:
        """The file's bytes, read on demand."""
        return memoryview(mmap.mmap(descriptor, size, access=mmap.ACCESS_READ))

    def release_pages(mapping: object) -> None:
        """Windows trims the pages of mapped files by itself."""

else:
    import ctypes
    import mmap

    os.register_at_fork(after_in_child=lambda: _inherited_modules.update(sys.modules))
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.restype = ctypes.c_void_p
    _libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]

    def map_file(descriptor: int, size: int) -> memoryview:
        """The file's bytes, read on demand. `mmap.mmap` would hold a descriptor each, and many files run out."""
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == ctypes.c_void_p(-1).value:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        pages = (ctypes.c_ubyte * size).from_address(address)
        pages.is_mapped = True  # type: ignore[attr-defined]
        weakref.finalize(pages, _libc.munmap, ctypes.c_void_p(address), ctypes.c_size_t(size)).atexit = False
        return memoryview(pages).toreadonly()

    def release_pages(mapping: object) -> None:
        """If `map_file` made this, hand back its memory. It is read again when it is next touched."""
        if isinstance(mapping, ctypes.Array) and hasattr(mapping, "is_mapped"):
            _libc.madvise(mapping, ctypes.c_size_t(len(mapping)), mmap.MADV_DONTNEED)
