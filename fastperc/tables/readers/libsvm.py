"""LIBSVM (svmlight) text. Index j is column j, whether the file counts from 0 or from 1."""

import re
from functools import partial
from itertools import chain
from typing import NoReturn

import numpy as np
import polars as pl

from fastperc.base import limits
from fastperc.base.arrays import Array, csr, narrowed, owners
from fastperc.base.threads import lazy_map
from fastperc.errors import DataError, quoted
from fastperc.tables.readers.plan import OWN_LABEL, Batch, Job, Opened, Plan, Request
from fastperc.tables.readers.series import read_csv, spelled_series
from fastperc.tables.readers.streams import Chunk, Text
from fastperc.tables.table import Layout

_PAIR = re.compile(rb"(?:-?\d+|qid):[^:,;|]*")
_CLOCK = re.compile(rb"(?:[01]?\d|2[0-4]):[0-5]\d")
_LABELS = re.compile(rb"[^,;|]+|\d+(?:,\d+)+")
_SCHEMA: dict[str, pl.DataType] = {"index": pl.UInt32(), "value": pl.Float64(), "label": pl.String()}


def is_libsvm(chunk: Chunk, request: Request) -> bool:
    lines = [line.partition(b"#")[0].split()[:20] for line in chunk.data[: 1 << 16].split(b"\n")[:50]]
    lines = [tokens for tokens in lines if len(tokens) > 1 or b":" in b"".join(tokens)]
    fitting = [one for one in lines if _LABELS.fullmatch(one[0]) and all(map(_PAIR.fullmatch, one[1:3] or one))]
    are_times = all(_CLOCK.fullmatch(token) for tokens in fitting for token in tokens[1:3] or tokens)
    return len(fitting) >= len(lines) / 2 > 0 and (request.width is not None or not are_times)


def open_libsvm(text: Text, job: Job) -> Opened:
    if job.request.known is not None or job.request.keep:
        raise DataError("it is in LIBSVM format, whose indices cannot be matched to the columns of a table.")
    batches = lazy_map(partial(_parse, job.request), chain([text.first], text.rest), job.threads)
    return Opened(Layout("LIBSVM", unit="line", typed=False, indexed=True), Plan(), batches)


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
        frame = read_csv(tokens, _SCHEMA, ":", quote_char=None)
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
    except DataError:
        return None
    rows = csr(values, indices, np.append(firsts - np.arange(len(firsts)), len(indices)), width)
    if not np.isin(np.flatnonzero(indices[1:] <= indices[:-1]) + 1, rows.starts).all():
        keys = owners(rows) * width + indices
        order = np.argsort(keys)
        if not np.diff(keys[order]).all():
            return None
        rows = csr(values[order], indices[order], rows.starts, width)
    return Batch(rows, lines, {OWN_LABEL: spelled_series(labels)} if request.labelled else {})


def _refuse(rows: list[str], lines: list[int], request: Request) -> NoReturn:
    """Find the first line that does not parse, by halving, and say what is wrong with it."""
    while len(rows) > 1:
        half = len(rows) // 2
        sound = _regular("\n".join([*rows[:half], ""]).encode(), np.array(lines[:half]), request)
        part = slice(half, None) if sound else slice(half)
        rows, lines = rows[part], lines[part]
    label, *pairs = rows[0].split(" ")
    where, seen = f"line {lines[0]:,}", set()
    values = pl.Series([pair.partition(":")[2] for pair in pairs], dtype=pl.String).cast(pl.Float64, strict=False)
    for pair, value in zip(pairs, values.to_numpy(), strict=True):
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
    raise DataError(f"{where}: {quoted(label)} is not a single label. Repair the line.")
