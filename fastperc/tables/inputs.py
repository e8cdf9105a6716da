"""Whatever the caller passes as rows, and reading it into tables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from fastperc.base import limits
from fastperc.errors import DataError
from fastperc.tables.readers.plan import Request
from fastperc.tables.reading import FileReader, read_array, read_frame, read_labels, read_weights
from fastperc.tables.schema import UNDECIDED, Columns
from fastperc.tables.source import Source, is_frame
from fastperc.tables.table import Layout, Table

_FEW_ROWS = 100


@dataclass
class Input:
    """Rows as the caller passed them: in a `source`, or as a `matrix`; with labels and weights if those are apart."""

    source: Source
    matrix: object = None
    y: object = None
    weights: object = None

    @classmethod
    def of(cls, X: object, y: object = None, weights: object = None) -> "Input":
        first = X[0] if isinstance(X, list | tuple) and X else X
        if isinstance(first, Mapping) or (hasattr(first, "iloc") and not is_frame(first)):  # the latter is a Series
            from fastperc.tables.readers.dict_rows import DictRows

            X = DictRows(X if isinstance(X, list | tuple) else [X])
        if not (isinstance(X, Source) or is_frame(X) or isinstance(first, str | os.PathLike)):
            if isinstance(y, str) or isinstance(weights, str):
                raise DataError("Only a data frame has columns to name. With an array, pass the values themselves.")
            if X is None:
                raise DataError("The rows, X, are missing.")
            return cls(_NO_SOURCE, X, y, weights)
        source = X if isinstance(X, Source) else Source(X)  # type: ignore[arg-type]
        in_memory = is_frame(source.paths)
        if isinstance(y, str | int):
            source, y = replace(source, label=str(y) if in_memory else y), None
        if isinstance(weights, str | int):
            source, weights = replace(source, weight=str(weights) if in_memory else weights), None
        if not in_memory and not (y is None and weights is None):
            raise DataError("With a file, y and sample_weight can only name its columns.")
        return cls(source, None, y, weights)

    @property
    def is_files(self) -> bool:
        return self.matrix is None and not is_frame(self.source.paths)

    def budget(self, memory: int | None) -> int:
        """Rows that the caller already holds are streamed only if their features would fill the memory."""
        rows = getattr(self.source.paths, "shape", [None])[0]
        is_tiny = isinstance(rows, int) and rows <= _FEW_ROWS  # asking the system would take longer than they do
        return memory or (limits.NO_BUDGET if self.matrix is not None or is_tiny else limits.default_memory())

    def read(self, request: Request, memory: int, threads: int | None) -> list[Table]:
        if not self.is_files:
            return [self.read_memory(request, threads)]
        files = self.source.files()
        tables = [FileReader(files[0], self.source, request, memory // len(files), threads).read()]
        request = following(request, summary_of(tables[0]))
        return tables + [
            FileReader(path, self.source, request, memory // len(files), threads).read() for path in files[1:]
        ]

    def read_memory(self, request: Request, threads: int | None) -> Table:
        if is_frame(self.source.paths):
            request = replace(request, labelled=request.labelled and self.y is None)
            table = read_frame(self.source.paths, self.source, request, threads)
        else:
            table = read_array(self.matrix, threads)
        label = None if self.y is None else read_labels(self.y, table.rows)
        weights = None if self.weights is None else read_weights(self.weights, table.rows)
        if table.origin.reread is not None:
            reread = table.origin.reread
            origin = table.origin._replace(
                reread=lambda formats: replace(reread(formats), label=label, weights=weights)
            )
            table = replace(table, origin=origin)
        return replace(table, label=label, weights=weights)


_NO_SOURCE = Source([])


class Summary(NamedTuple):
    """What is known of a table, which may be on another machine, apart from its cells."""

    name: str
    cache: str
    layout: Layout
    rows: int
    width: int  # of its matrix
    has_label: bool  # apart from its columns


def summary_of(table: Table) -> Summary:
    origin = table.origin
    return Summary(origin.name, origin.cache, table.layout, table.rows, table.matrix.shape[1], table.label is not None)


def following(request: Request, first: Summary) -> Request:
    """What to ask of a data set's other parts, given its first."""
    if not request.is_first:
        return request
    if first.layout.names is None:
        return replace(request, width=first.width)
    return replace(request, known=undecided_columns(first.layout))


def undecided_columns(layout: Layout) -> Columns:
    names = layout.names or []
    return Columns(names, [UNDECIDED] * len(names), layout.named)
