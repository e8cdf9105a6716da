"""Writing files so that a crash, a full disk or a rival process never leaves half of one."""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fastperc.errors import FastpercError

_DRAFT = ".fastperc-draft-"


def sweep(parent: Path) -> None:
    """Remove the drafts of writers that have died. A live one holds a lock, which the system drops at its death."""
    for old in parent.glob(_DRAFT + "*"):
        with suppress(OSError), _locked(old):
            shutil.rmtree(old)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder for unfinished work, removed on exit or else by the next writer in `parent`."""
    sweep(parent)
    while True:
        folder = parent / (_DRAFT + os.urandom(8).hex())
        folder.mkdir(mode=0o700)
        claimed = False
        try:
            with _locked(folder):
                if claimed := folder.exists():
                    yield folder
                    return
        except (BlockingIOError, FileNotFoundError):
            if claimed:  # otherwise a rival swept the folder before we had locked it
                raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)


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
