"""A look at a workbook's XML before it is parsed. The parser allocates every cell up to the farthest one in use."""

import copy
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple
from xml.etree import ElementTree

from fastperc.base import limits
from fastperc.errors import DataError
from fastperc.tables.readers.packings import member
from fastperc.tables.readers.streams import CHUNK_BYTES, check_unpacked

_TAG = rb"<(?:[\w.-]+:)?"
_PLACE = rb"""\sr\s*=\s*["']([A-Za-z]{1,9})([0-9]{1,18})"""
_FILLED_CELL = re.compile(_TAG + rb"c(?=[\s>])(?:[^>]*?" + _PLACE + rb")?[^>]*+(?<!/)>")
_ANY_CELL = re.compile(_TAG + rb"c[\s/>]")
_ROW = re.compile(_TAG + rb"""row(?=[\s/>])(?:[^>]*?\sr\s*=\s*["']([0-9]{1,18}))?""")
_ERROR = re.compile(_TAG + rb"c(?=[^>]*?" + _PLACE + rb')[^>]*?\st="e"[^>]*>.{0,9000}?[<:]v>([^<]*)', re.DOTALL)
_STRING_COUNT = re.compile(rb"""\suniqueCount\s*=\s*["']([0-9]{1,30})""")
_MOST_INDEX_BYTES = 16 << 20


class Survey(NamedTuple):
    """Of one sheet."""

    rows: int
    width: int
    errors: dict[int, dict[int, str]]  # by column and row, from 0: cells such as #DIV/0!


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number


def _pieces(archive: zipfile.ZipFile, info: zipfile.ZipInfo, packed_size: int) -> Iterator[bytes]:
    """Its XML, cut between rows where it has any."""
    unbounded = copy.copy(info)
    unbounded.file_size += 1  # the parser would read on past the stated size
    with ExitStack() as stack:
        stream = member(archive, unbounded, packed_size, stack)
        rest = b""
        while more := stream.read(CHUNK_BYTES):
            data = rest + more
            end = data.rfind(b"row>") + 1 or max(0, data.rfind(b"<")) or len(data)
            yield data[:end]
            rest = data[end:]
            limits.check(len(rest), limits.LINE_BYTES, "bytes or more in one row")
        yield rest
    if stream.done != info.file_size:
        raise DataError("it is a damaged workbook: a part has another size than stated.")


def _survey(pieces: Iterator[bytes]) -> Survey:
    rows = width = last_row = 0
    errors: dict[int, dict[int, str]] = {}
    for piece in pieces:
        for count in _STRING_COUNT.findall(piece):
            limits.check(int(count), limits.SHEET_CELLS, "distinct texts")
        for number in _ROW.findall(piece):
            last_row = int(number) if number else last_row + 1
        if not (places := _FILLED_CELL.findall(piece)):
            continue
        letters, numbers = map(set, zip(*places, strict=True))
        rows = max([rows, *(int(number) for number in numbers if number)])
        width = max(width, *map(_column_number, letters))
        if b"" in letters:  # such cells follow each other
            rows = max([rows, last_row, *(int(number) for number in _ROW.findall(piece) if number)])
            width = max(width, *(len(_ANY_CELL.findall(row)) for row in piece.split(b"row>")))
        limits.check(rows * width, limits.SHEET_CELLS, "cells or more in a sheet, counted from A1")
        for column, row, text in _ERROR.findall(piece) if b't="e"' in piece else ():
            errors.setdefault(_column_number(column) - 1, {})[int(row) - 1] = text.decode(errors="replace")
    return Survey(rows, width, errors)


def survey(archive: zipfile.ZipFile, packed_size: int) -> dict[str, Survey]:
    """By the name of each sheet. A workbook that is over a limit is refused."""
    size = sum(info.file_size for info in archive.infolist())
    limits.check(size, limits.WORKBOOK_BYTES, "bytes in the workbook, unpacked")
    check_unpacked(size, packed_size)
    parts = {info.filename: _survey(_pieces(archive, info, packed_size)) for info in archive.infolist()}
    try:
        targets = {link.get("Id"): link.get("Target", "") for link in _elements(archive, "xl/_rels/workbook.xml.rels")}
        found = {}
        for sheet in _elements(archive, "xl/workbook.xml"):
            links = [value for key, value in sheet.items() if key.endswith("}id")]
            if sheet.tag.rpartition("}")[2] == "sheet" and links:
                found[sheet.attrib["name"]] = parts[posixpath.normpath(posixpath.join("/xl", targets[links[0]]))[1:]]
    except (LookupError, ElementTree.ParseError) as error:
        raise DataError(f"it is a damaged workbook ({error}). Save it again.") from None
    return found


def _elements(archive: zipfile.ZipFile, name: str) -> Iterator[ElementTree.Element]:
    limits.check(archive.getinfo(name).file_size, _MOST_INDEX_BYTES, "bytes in the workbook's list of sheets")
    return ElementTree.fromstring(archive.read(name)).iter()
