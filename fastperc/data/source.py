"""What to read, and the user's overrides for what would otherwise be guessed."""

import glob
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from fastperc.errors import DataError, SettingsError

PathLike = str | os.PathLike[str]
WHITESPACE = " "
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "comma": ",", "semicolon": ";"}


@dataclass
class Source:
    """One data set: a path, a glob, `-` for standard input, or a list of those.

    The keywords are the CLI's reading options. A column is given by name or by position from 0.
    """

    paths: PathLike | Sequence[PathLike]
    _: KW_ONLY
    label: str | int | None = None
    labels: PathLike | None = None  # a file of labels, for IDX and .npy features
    weight: str | int | None = None
    ignore: Sequence[str | int] = ()
    categorical: Sequence[str | int] = ()
    numeric: Sequence[str | int] = ()
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int = 0
    encoding: str | None = None
    cache: bool = True
    cache_dir: PathLike | None = None

    def __post_init__(self) -> None:
        self.ignore, self.categorical, self.numeric = (
            [names] if isinstance(names, str | int) else list(names)
            for names in (self.ignore, self.categorical, self.numeric)
        )
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n\0':
                raise SettingsError(f"--separator takes one character, 'tab' or 'space', not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise SettingsError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.skip_rows < 0:
            raise SettingsError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise SettingsError(f"--encoding {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None

    def alike(self, paths: PathLike | Sequence[PathLike], labels: PathLike | None = None) -> "Source":
        """Other files, such as the test set, that are written as these are."""
        return replace(self, paths=paths, labels=labels)

    def patterns(self) -> list[str]:
        paths = [self.paths] if isinstance(self.paths, str | os.PathLike) else self.paths
        return [os.fspath(path) for path in paths]

    def files(self) -> list[str]:
        """The paths, with each glob's matches in sorted order."""
        files = []
        for pattern in self.patterns():
            found = [pattern] if pattern == "-" or os.path.exists(pattern) else sorted(glob.glob(pattern))
            if not found:
                raise DataError(f"{pattern}: no such file.")
            files += found
        if not files:
            raise DataError("No file was given.")
        return files

    def labels_of(self, path: str) -> str | None:
        """The file that holds the labels of `path`: as given, or named like it, as MNIST's are."""
        if self.labels is not None:
            return os.fspath(self.labels)
        folder, name = os.path.split(path)
        other = os.path.join(folder, name.replace("images", "labels").replace("idx3", "idx1"))
        return other if "images" in name and os.path.isfile(other) else None


def shown(path: str) -> str:
    return "standard input" if path == "-" else path
