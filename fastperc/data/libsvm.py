"""LIBSVM (svmlight) text. Index j is column j, whether the file counts from 0 or from 1."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NoReturn

import numpy as np
import polars as pl

from fastperc import limits
from fastperc.arrays import Array, csr, narrowed, owners
from fastperc.data.columns import Request
from fastperc.data.parsed import coded, parse_numbers
from fastperc.data.streams import Chunk
from fastperc.data.table import Batch, Facts, Opened
from fastperc.errors import DataError, quoted
from fastperc.threads import mapped

_PAIR = re.compile(rb"(?:-?\d+|qid):[^:,;|]*")
_SCHEMA = {"index": pl.UInt32, "value": pl.Float64, "label": pl.String}


def is_libsvm(chunk: Chunk) -> bool:
    lines = [line.partition(b"#")[0].split() for line in chunk.data[: 1 << 16].split(b"\n")[:50]]
    votes = [
        all(_PAIR.fullmatch(token) for token in tokens[1:3] or tokens)
        for tokens in lines
        if len(tokens) > 1 or b":" in b"".join(tokens)
    ]
    return sum(votes) >= len(votes) / 2 > 0


def open_libsvm(first: Chunk, rest: Iterator[Chunk], request: Request, threads: int) -> Opened:
    return Opened(Facts("LIBSVM", unit="line"), mapped(partial(_parse, request), chain([first], rest), threads))


def _parse(request: Request, chunk: Chunk) -> Batch:
    if not any(mark in chunk.data for mark in (b"#", b"q", b"\t")):
        batch = _regular(chunk.data, chunk.line + np.arange(chunk.lines), request)
        if batch is not None:
            return batch
    lines, rows = [], []
    for line, text in enumerate(chunk.text().split("\n"), chunk.line):
        if tokens := text.partition("#")[0].split():
            if ":" in tokens[0]:
                tokens.insert(0, "?")  # no label
            if len(tokens) > 1 and tokens[1].startswith("qid:"):
                del tokens[1]
            lines.append(line)
            rows.append(" ".join(tokens))
    if not rows:
        return Batch(np.zeros((0, 0)), np.zeros(0))
    return _regular("\n".join([*rows, ""]).encode(), np.array(lines), request) or _refuse(rows, lines, request)


def _regular(data: bytes, lines: Array, request: Request) -> Batch | None:
    """Parse lines of a label and pairs, or return None if any is otherwise."""
    # With each token on a line of its own, the text is a table with the columns of _SCHEMA.
    tokens = (b"::" + data.replace(b"\n", b" ::")).replace(b" ", b"\n")
    try:
        frame = pl.read_csv(tokens, has_header=False, separator=":", quote_char=None, schema=_SCHEMA)
    except pl.exceptions.PolarsError:
        return None
    index, value, label = frame
    is_pair, is_label = index.is_not_null(), label.is_not_null()
    if not is_pair.equals(value.is_not_null()) or is_label.sum() != len(lines) or (is_pair & is_label).any():
        return None
    indices, labels = index.drop_nulls().to_numpy(), label.drop_nulls()
    firsts = is_label.filter(is_pair | is_label).arg_true().to_numpy()
    width = int(indices.max(initial=0)) + 1
    if width > limits.FEATURES or firsts[0] or labels.str.contains(",", literal=True).any():
        return None
    try:
        values = narrowed(value.drop_nulls().to_numpy(), threads=1)
        target = narrowed(parse_numbers(labels), missing=True) if request.label == "number" else coded(labels)
    except DataError:
        return None
    rows = csr(values, indices, np.append(firsts - np.arange(len(firsts)), len(indices)), width)
    if not np.isin(np.flatnonzero(indices[1:] <= indices[:-1]) + 1, rows.starts).all():
        keys = owners(rows) * width + indices
        order = np.argsort(keys)
        if not np.diff(keys[order]).all():
            return None
        rows = csr(values[order], indices[order], rows.starts, width)
    return Batch(rows, lines, target if request.label else None)


def _refuse(rows: list[str], lines: list[int], request: Request) -> NoReturn:
    """Find the first line that does not parse, by halving, and say what is wrong with it."""
    while len(rows) > 1:
        half = len(rows) // 2
        sound = _regular("\n".join([*rows[:half], ""]).encode(), np.array(lines[:half]), request)
        part = slice(half, None) if sound else slice(half)
        rows, lines = rows[part], lines[part]
    label, *pairs = rows[0].split(" ")
    where, seen = f"line {lines[0]:,}", set()
    values = parse_numbers(pl.Series([pair.partition(":")[2] for pair in pairs], dtype=pl.String))
    for pair, value in zip(pairs, values, strict=True):
        index = pair.partition(":")[0]
        if not re.fullmatch("[0-9]{1,100}", index) or not abs(value) <= limits.MAGNITUDE:
            raise DataError(
                f"{where}: {quoted(pair)} is not index:value, with a value within {limits.MAGNITUDE:g}. "
                "Repair the line."
            )
        if int(index) >= limits.FEATURES:
            raise DataError(
                f"{where}: feature index {quoted(index)} is over the limit of {limits.FEATURES - 1:,}. "
                "Renumber or hash the features."
            )
        if int(index) in seen:
            raise DataError(f"{where}: feature index {int(index)} stands twice. Keep one.")
        seen.add(int(index))
    wanted = "a number, which --threshold needs" if request.label == "number" else "a single label"
    raise DataError(f"{where}: {quoted(label)} is not {wanted}. Repair the line.")
