"""Writing files so that a crash, a full disk or a rival process never leaves half of one."""

import os
import platform
import shutil
import stat
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fastperc.base.system import locked
from fastperc.errors import FastpercError

_DRAFT = ".fastperc-draft-"
_ABANDONED_SECONDS = 7 * 24 * 3600


def _own_prefix() -> str:
    return f"{_DRAFT}{zlib.crc32(platform.node().encode()):08x}-"


def sweep(parent: Path) -> None:
    """Remove the drafts of writers that have died. A live one holds a lock, which the system drops at its death.

    On a network drive a lock may hold on one host only, so other hosts' drafts are left for a week.
    """
    for draft in parent.glob(_DRAFT + "*"):
        with suppress(OSError):
            if draft.is_symlink():
                continue
            if draft.name.startswith(_own_prefix()) or time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                with locked(draft / "lock"):
                    shutil.rmtree(draft / "work", ignore_errors=True)
                (draft / "lock").unlink(missing_ok=True)
                draft.rmdir()  # this fails, as it should, if its writer had only just begun and has now claimed it


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder for unfinished work, removed on exit or else by the next writer in `parent`."""
    sweep(parent)
    while True:
        draft = parent / (_own_prefix() + os.urandom(8).hex())
        draft.mkdir(mode=0o700)
        claimed = False
        try:
            with locked(draft / "lock"):
                (draft / "work").mkdir(mode=0o700)
                claimed = True
                yield draft / "work"
                return
        except (TimeoutError, FileNotFoundError):
            if claimed:  # otherwise a rival swept the folder before we had locked it
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path`, and its permissions, only once it is whole."""
    try:
        if _is_device(path):
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        with draft_folder(target.parent) as folder:
            with open(folder / "file", "wb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, folder / "file")
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(folder / "file", target)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from None


def _is_device(path: str | os.PathLike[str]) -> bool:
    mode = os.stat(path).st_mode if os.path.exists(path) else 0
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)


def check_output(path: str, inputs: Iterable[str]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input."""
    target = Path(os.path.realpath(path))
    if _is_device(path):
        return
    if target.is_dir():
        raise FastpercError(f"{path} is a folder. Name a file to write.")
    for name in inputs:
        other = Path(os.path.realpath("/dev/stdin" if name == "-" else name))
        if target == other or (target.exists() and other.exists() and target.samefile(other)):
            raise FastpercError(f"{path} is also used as {name} in this command. Write to another file.")
    try:
        with draft_folder(target.parent):
            pass
    except OSError as error:
        raise FastpercError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    if target.exists() and not os.access(target, os.W_OK):
        raise FastpercError(f"Cannot write {path}: it is read-only. Choose another path.")
