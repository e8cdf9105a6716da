"""The .npy cache: one folder per source file and way of reading it.

An entry records a hash of its source's content and of its own files. It is used only if all match.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from fastperc.arrays import frozen
from fastperc.data.columns import Columns, Request
from fastperc.data.source import PathLike, Source
from fastperc.data.table import Facts, Table
from fastperc.files import draft_folder, sweep

FOLDER = ".fastperc_cache"
_ENTRY = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}")
_WAYS_KEPT = 4  # per source


def folder_for(beside: PathLike, chosen: PathLike | None) -> Path:
    return Path(chosen or os.environ.get("FASTPERC_CACHE_DIR") or Path(beside, FOLDER))


def fingerprint(*paths: PathLike) -> str:
    digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(4 << 20))
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while size := file.readinto(buffer):
                digest.update(buffer[:size])
    return digest.hexdigest()


@cache
def _reader_version() -> str:
    """Any change to the readers' code retires what they wrote."""
    here = Path(__file__).parent
    return fingerprint(*sorted(here.glob("*.py")), here.parent / "arrays.py")


def _short_hash(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, default=str).encode())


class Entry:
    def __init__(self, paths: list[str], source: Source, request: Request) -> None:
        """`paths` are the source file and, if it has one, the file of its labels."""
        self.source = os.path.realpath(paths[0])
        self.content = f"{fingerprint(*paths)} {_reader_version()}"
        options = {name: value for name, value in vars(source).items() if name not in ("paths", "cache_dir")}
        self.prefix = _short_hash([self.source, os.getuid()])
        folder = folder_for(os.path.dirname(paths[0]), source.cache_dir)
        self.path = folder / f"{self.prefix}-{_short_hash([options, request])}"

    def load(self, name: str) -> Table | None:
        sweep(self.path.parent)
        try:
            record = _record(self.path)
            files = [self.path / f"{array}.npy" for array in record["arrays"]]
            if record["content"] != self.content or self.path.stat().st_uid != os.getuid():
                return None
            if record["checksum"] != _short_hash([fingerprint(*files), record["facts"]]):
                return None
            facts = Facts(**record["facts"])
            facts.columns = record["facts"]["columns"] and Columns(**record["facts"]["columns"])
            return Table(name, facts, {file.stem: frozen(np.load(file, mmap_mode="r")) for file in files}, "hit")
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save(self, read_into: Callable[[Path], Table]) -> Table:
        """Read the source into a new entry, which replaces those of its earlier contents."""
        folder = self.path.parent
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            if folder.name == FOLDER:
                (folder / ".gitignore").write_text("*\n")
        older = sorted((e for e in entries(folder) if e.path.name.startswith(self.prefix)), key=lambda e: -e.written)
        for n, entry in enumerate(older, 1):
            if entry.content != self.content or entry.path == self.path or n >= _WAYS_KEPT:
                remove(entry.path)
        with draft_folder(folder) as draft:
            new = draft / "entry"
            new.mkdir(0o700)  # the owner's alone, so never more readable than the source
            table = read_into(new)
            facts = asdict(table.facts)
            checksum = _short_hash([fingerprint(*(new / f"{array}.npy" for array in table.arrays)), facts])
            record = {"source": self.source, "content": self.content, "checksum": checksum, "facts": facts}
            (new / "entry.json").touch(0o600)
            (new / "entry.json").write_text(json.dumps(record | {"arrays": list(table.arrays)}))
            with suppress(OSError):  # another run got there first
                new.rename(self.path)
        table.cache = "miss"
        return table


def _record(path: Path) -> dict[str, Any]:
    return json.loads((path / "entry.json").read_bytes())


class Listed(NamedTuple):
    path: Path
    source: str = "(damaged)"
    content: str = ""
    rows: int = 0
    size: int = 0
    written: float = 0.0


def entries(folder: Path) -> Iterator[Listed]:
    """The entries in a cache folder, and nothing else that may be there."""
    for path in sorted(folder.glob("*-*")):
        if _ENTRY.fullmatch(path.name) and path.is_dir():
            try:
                record, size = _record(path), sum(file.stat().st_size for file in path.iterdir())
                yield Listed(
                    path, record["source"], record["content"], record["facts"]["rows"], size, path.stat().st_mtime
                )
            except (OSError, ValueError, KeyError, TypeError):
                yield Listed(path)


def search(places: Iterable[Path], chosen: PathLike | None) -> list[Listed]:
    """The entries of these files, and of the files in or just under these folders. Dead drafts are swept."""
    found: dict[Path, Listed] = {}
    for place in places:
        near = (
            [place.parent]
            if place.is_file()
            else [place, *(f.parent for up in ("*/", "*/*/") for f in place.glob(up + FOLDER))]
        )
        for folder in {folder_for(beside, chosen) for beside in near} | ({place} if place.name == FOLDER else set()):
            sweep(folder)
            found |= {
                e.path.resolve(): e
                for e in entries(folder)
                if not place.is_file() or e.source == os.path.realpath(place)
            }
    return sorted(found.values(), key=lambda entry: entry.source)


def remove(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)
