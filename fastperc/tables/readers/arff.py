"""Weka's ARFF, dense or sparse. Its declarations say which columns are numbers, and which are categories."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from fastperc.base import limits
from fastperc.errors import DataError, quoted
from fastperc.tables.readers.header import sample_rows
from fastperc.tables.readers.plain import PlainColumns
from fastperc.tables.readers.plan import Batch, Job, Opened, Request, plan_for
from fastperc.tables.readers.streams import Chunk, Text
from fastperc.tables.schema import column_names
from fastperc.tables.table import CATEGORY, Format, Layout

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*(?P<type>\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|,)\s*+((?:[0-9]++\s++)?(?:{_QUOTED})(?=\s*+(?:,|$))|[^,]*+)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_BATCH_CELLS = 1 << 19


class _Attribute(NamedTuple):
    name: str
    format: Format | None
    omitted: str  # what a sparse row means by leaving it out


def is_arff(chunk: Chunk, request: Request) -> bool:
    return bool(re.match(rb"(?:\s++|%[^\n]*+)*+@relation\b", chunk.data, re.IGNORECASE))


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), cell[1:-1]) if "\\" in cell else cell[1:-1]


def _split(text: str) -> list[str]:
    return _CELL.findall(text) if "'" in text or '"' in text else text.split(",")


def _lines(text: Text) -> Iterator[tuple[int, str]]:
    for chunk in chain([text.first], text.rest):
        lines = enumerate(map(str.strip, chunk.text().split("\n")), chunk.line)
        yield from ((number, line) for number, line in lines if line and not line.startswith("%"))


def _attributes(lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    found: list[_Attribute] = []
    for number, line in islice(lines, 1, None):
        if line.lower().startswith("@data") and found:
            return found
        match = _ATTRIBUTE.fullmatch(line)
        if match is None or match["type"].lower().startswith("relational"):
            raise DataError(f"line {number:,} ({quoted(line)}) declares no flat @attribute. Repair it, or save as CSV.")
        name, declared = _unquoted(match["name"]), match["type"]
        if declared.startswith("{"):
            found.append(_Attribute(name, Format(CATEGORY), _unquoted(_split(declared[1:].rpartition("}")[0])[0])))
        elif declared.lower().startswith(("numeric", "real", "integer")):
            found.append(_Attribute(name, Format(), "0"))
        else:
            found.append(_Attribute(name, None, ""))
        limits.check(len(found), limits.COLUMNS, "columns or more")
    raise DataError("it has no @data line. Is the file cut off?")


def _row(number: int, line: str, omitted: list[str]) -> list[str]:
    if line.startswith("{") and line.endswith("}"):
        cells = omitted.copy()
        for pair in filter(str.strip, _split(line[1:-1])):
            match = re.fullmatch(r"\s*([0-9]{1,9})\s+(.*)", pair)
            if match is None or int(match[1]) >= len(cells):
                raise DataError(
                    f"line {number:,}: {quoted(pair)} is not a column's index and a value. Repair the line."
                )
            cells[int(match[1])] = _unquoted(match[2])
    else:
        cells = _split(line.removesuffix(",") if line.count(",") == len(omitted) else line)
        cells = list(map(_unquoted if "'" in line or '"' in line else str.strip, cells))
    if len(cells) != len(omitted):
        raise DataError(
            f"line {number:,} has {len(cells):,} columns, not {len(omitted):,} ({quoted(line)}). Repair or delete it."
        )
    return [cell if cell != "?" else "" for cell in cells] if "?" in line else cells


def open_arff(text: Text, job: Job) -> Opened:
    lines = _lines(text)
    attributes = _attributes(lines)
    width = len(attributes)
    omitted = [attribute.omitted for attribute in attributes]
    names = column_names([attribute.name.strip() for attribute in attributes], width)
    layout = Layout("ARFF", names, named=True, unit="line", typed=False)
    plan = plan_for(layout, job.source, job.request)
    for j, attribute in enumerate(attributes):
        if attribute.format is not None and plan.formats.setdefault(j, attribute.format).kind == CATEGORY:
            plan.spelled.add(j)
    head = list(islice(lines, sample_rows(width)))
    if not head:
        raise DataError("it has no data rows.")
    sample = list(zip(*(_row(number, line, omitted) for number, line in head), strict=True))
    columns = PlainColumns(layout, plan, job.request, sample, ".")

    def batches() -> Iterator[Batch]:
        remaining = chain(head, lines)
        cells = size = 0
        while some := list(islice(remaining, max(1, _BATCH_CELLS // width))):
            cells += len(some) * width
            size += sum(len(line) for _, line in some)
            limits.check_cells(cells, size)
            flat = [cell for number, line in some for cell in _row(number, line, omitted)]
            yield columns.batch(pl.Series(flat, dtype=pl.String), np.array([number for number, _ in some]))

    return Opened(layout, plan, columns.watched(batches()), ".")
