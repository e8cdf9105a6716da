"""What to read, and the user's overrides for what would otherwise be guessed."""

import glob
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Protocol, TypeGuard

from fastperc.errors import DataError, SettingsError, quoted

PathLike = str | os.PathLike[str]
WHITESPACE = " "
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "comma": ",", "semicolon": ";"}
# The options that name columns, and the role that each gives them.
ROLE_OPTIONS = {"numeric": "number", "categorical": "category", "time": "time", "text": "text", "ignore": "ignored"}


class Frame(Protocol):
    """A pandas, Polars or Dask data frame."""

    @property
    def columns(self) -> object: ...


def is_frame(data: object) -> TypeGuard[Frame]:
    return hasattr(type(data), "columns") and hasattr(type(data), "dtypes")


@dataclass
class Source:
    """One data set, and how to read it. Each keyword is the CLI's option of that name.

    A column is given by its name, or by its position from 0. Whatever is not given is guessed.

    Attributes:
        paths: A path, a glob, `-` for standard input, a list of those, or a data frame.
        label: The column to predict.
        labels: A file of labels, for IDX and `.npy` features.
        weight: A column of row weights.
        ignore: Columns to leave out.
        categorical, numeric, time, text: Columns to use as that kind, whatever they look like.
        time_format: How dates are written, as for `strptime`.
        missing: The cells that stand for a gap, in place of the usual ones.
        skip_unlabelled: Leave out the rows that have no label, instead of refusing them.
        sheet: The sheet of a workbook, or the file in a zip archive.
        first_index: What a LIBSVM file counts its features from, where a model cannot tell.
        header, separator, decimal, skip_rows, encoding: How delimited text is written.
        cache, cache_dir: Whether, and where, to keep the parsed columns for the next run.

    Example:
        Trainer().fit(Source("churn.csv", label="Churn", categorical=["zip"], missing=["-999"]))
    """

    paths: PathLike | Sequence[PathLike] | Frame
    _: KW_ONLY
    label: str | int | None = None
    labels: PathLike | None = None
    weight: str | int | None = None
    ignore: Sequence[str | int] = ()
    categorical: Sequence[str | int] = ()
    numeric: Sequence[str | int] = ()
    time: Sequence[str | int] = ()
    text: Sequence[str | int] = ()
    time_format: str | None = None
    missing: Sequence[str | float] | None = None
    skip_unlabelled: bool = False
    sheet: str | None = None
    first_index: int | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int = 0
    encoding: str | None = None
    cache: bool = True
    cache_dir: PathLike | None = None

    def __post_init__(self) -> None:
        for option in ROLE_OPTIONS:
            names = getattr(self, option)
            setattr(self, option, [names] if isinstance(names, str | int) else list(names))
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n\0':
                raise SettingsError(f"--separator takes one character, 'tab' or 'space', not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise SettingsError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.first_index not in (None, 0, 1):
            raise SettingsError(f"--first-index takes 0 or 1, not {self.first_index!r}.")
        if self.time_format is not None and "%" not in self.time_format:
            raise SettingsError(f"--time-format takes a pattern such as %d/%m/%Y, not {self.time_format!r}.")
        if self.skip_rows < 0:
            raise SettingsError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise SettingsError(f"--encoding {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None

    @property
    def markers(self) -> list[str] | None:
        """`missing`, as a list of cells."""
        if self.missing is None:
            return None
        given = self.missing.split(",") if isinstance(self.missing, str) else self.missing
        return [str(marker).strip() for marker in ([given] if isinstance(given, int | float) else given)]

    def alike(self, paths: PathLike | Sequence[PathLike] | Frame, labels: PathLike | None = None) -> "Source":
        """Other files, such as the test set, that are written as these are."""
        return replace(self, paths=paths, labels=labels)

    def patterns(self) -> list[str]:
        paths = self.paths if isinstance(self.paths, list | tuple) else [self.paths]
        named = [os.fspath(path) for path in paths if isinstance(path, str | os.PathLike)]
        if len(named) < len(paths):
            raise DataError(f"Source takes paths or a data frame, not a {type(self.paths).__name__}.")
        return named

    def files(self) -> list[str]:
        """The paths, with each glob's matches in sorted order."""
        files = []
        for pattern in self.patterns():
            found = [pattern] if pattern == "-" or os.path.exists(pattern) else sorted(glob.glob(pattern))
            if not found:
                raise DataError(_no_such_file(pattern))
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


def _no_such_file(pattern: str) -> str:
    if pattern.count(" ") < 2 or os.path.splitext(pattern)[1][1:].isalnum():
        return f"{pattern}: no such file."
    return f"{quoted(pattern)}: no such file. If it is a text, pass texts in a frame, or as [{{'column': text}}, ...]."


def shown(path: str) -> str:
    return "standard input" if path == "-" else path
