"""The .npy cache: a folder for each source file, and in it an entry for each way of reading it.

An entry records a hash of its source's content and of its own files. It is used only if all match.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import xxhash

from fastperc.base import system
from fastperc.base.arrays import Array
from fastperc.base.digests import code_version, fingerprint
from fastperc.base.files import draft_folder, sweep
from fastperc.base.stored import Json, Restorer, dump
from fastperc.tables.source import PathLike
from fastperc.tables.store import Store, load_array
from fastperc.tables.table import Origin, Table

FOLDER = ".fastperc_cache"
_HASH = re.compile(r"[0-9a-f]{16}")
_WAYS_KEPT = 4  # per source
_DAMAGE = OSError, ValueError, KeyError, TypeError


def folder_for(beside: PathLike, chosen: PathLike | None) -> Path:
    return Path(chosen or os.environ.get("FASTPERC_CACHE_DIR") or Path(beside, FOLDER))


def _short_hash(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, default=str).encode())


class Entry:
    def __init__(self, paths: list[str], way: object, cache_dir: PathLike | None) -> None:
        """`paths` are the source file and, if it has one, the file of its labels. `way` is how it is read."""
        self.source = os.path.realpath(paths[0])
        self.content = f"{fingerprint(*paths)} {code_version('tables')}"
        self.folder = folder_for(os.path.dirname(paths[0]), cache_dir)
        self.path = self.folder / _short_hash([self.source, system.user()]) / _short_hash(way)

    def load(self) -> Table | None:
        sweep(self.path.parent)
        with suppress(*_DAMAGE):
            record = _record(self.path)
            is_current = record["content"] == self.content and self.path.stat().st_uid == system.user()
            if is_current and record["checksum"] == _checksum(self.path, record):
                return _table(self.path, record)
        return None

    def save(self, read_into: Callable[[Store], Table], memory: int) -> Table:
        """Read the source into a new entry, which replaces those of its earlier contents."""
        if not self.folder.is_dir():
            self.folder.mkdir(parents=True, exist_ok=True)
            if self.folder.name == FOLDER:
                (self.folder / ".gitignore").write_text("*\n")
        self.path.parent.mkdir(0o700, exist_ok=True)  # the owner's alone, so never more readable than the source
        for n, entry in enumerate(sorted(_entries(self.path.parent), key=lambda entry: -entry.written), 1):
            if entry.content != self.content or entry.path == self.path or n >= _WAYS_KEPT:
                shutil.rmtree(entry.path, ignore_errors=True)
        with draft_folder(self.path.parent) as draft:
            record = {"source": self.source, "content": self.content, **_written(read_into, Store(memory, draft))}
            for scratch in {file.name for file in draft.iterdir()} - set(record["files"].values()):
                (draft / scratch).unlink()
            (draft / "entry.json").touch(0o600)
            (draft / "entry.json").write_text(json.dumps(record | {"checksum": _checksum(draft, record)}))
            record = _record(draft)  # as a later run will see it
            with suppress(*_DAMAGE):  # another run may have got there first, and its entry serves as well
                draft.rename(self.path)
                return _table(self.path, record)
            return self.load() or _table(draft, record)


def _written(read_into: Callable[[Store], Table], store: Store) -> Json:
    """Nothing stays mapped after this, as Windows could then not rename the folder."""
    with store:
        table = read_into(store)
        arrays: dict[str, Array] = {}
        fields = dump(replace(table, origin=Origin("")), "table", arrays)
        del fields["origin"]
        return {
            "rows": table.rows,
            "table": fields,
            "files": {name: store.file_of(a).name for name, a in arrays.items()},
        }


def _checksum(folder: Path, record: Json) -> str:
    files = record["files"]
    return _short_hash(
        [fingerprint(*(folder / name for name in files.values())), files, record["table"], record["rows"]]
    )


def _table(folder: Path, record: Json) -> Table:
    return Restorer({name: load_array(folder / file) for name, file in record["files"].items()})(Table, record["table"])


def _record(path: Path) -> Json:
    return json.loads((path / "entry.json").read_bytes())


class Listed(NamedTuple):
    path: Path
    source: str = "(damaged)"
    content: str = ""
    rows: int = 0
    size: int = 0
    written: float = 0.0


def _hashed(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*")) if _HASH.fullmatch(path.name) and path.is_dir()]


def _entries(folder: Path) -> Iterator[Listed]:
    """The entries of one source, and nothing else that may be in their folder."""
    for path in _hashed(folder):
        try:
            record = _record(path)
            size = sum(file.stat().st_size for file in path.iterdir())
            yield Listed(path, record["source"], record["content"], record["rows"], size, path.stat().st_mtime)
        except _DAMAGE:
            yield Listed(path)


def search(places: Iterable[Path], chosen: PathLike | None) -> list[Listed]:
    """The entries of these files, and of the files in or just under these folders. Dead drafts are swept."""
    found: dict[Path, Listed] = {}
    for place in places:
        if place.is_file():
            sources = [folder_for(place.parent, chosen) / _short_hash([os.path.realpath(place), system.user()])]
        else:
            near = [place, *(folder.parent for up in ("*/", "*/*/") for folder in place.glob(up + FOLDER))]
            folders = {folder_for(beside, chosen) for beside in near} | ({place} if place.name == FOLDER else set())
            sources = [source for folder in folders for source in _hashed(folder)]
        for source in sources:
            sweep(source)
            found |= {entry.path.resolve(): entry for entry in _entries(source)}
    return sorted(found.values(), key=lambda entry: entry.source)


def remove(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    with suppress(OSError):  # the source has other entries
        entry.parent.rmdir()
