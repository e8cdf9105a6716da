"""Hashes of files, by which the caches know that they are current."""

import functools
import os
from pathlib import Path

import xxhash

PACKAGE = Path(__file__).parent.parent


def fingerprint(*paths: str | os.PathLike[str]) -> str:
    digest = xxhash.xxh3_128()
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            buffer = memoryview(bytearray(min(4 << 20, os.fstat(file.fileno()).st_size + 4096)))
            while size := file.readinto(buffer):
                digest.update(buffer[:size])
    return digest.hexdigest()


@functools.cache
def code_version(folder: str) -> str:
    """A hash of the package's code in this folder, at any depth, and of the base that it builds on."""
    return fingerprint(*(path for top in (folder, "base") for path in sorted((PACKAGE / top).rglob("*.py"))))
