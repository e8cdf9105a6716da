"""Arrays in files: .npy, .npz and IDX."""

import math
import struct
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from fastperc import limits
from fastperc.arrays import Array, narrowed
from fastperc.data.columns import Request
from fastperc.data.dialect import sample_rows
from fastperc.data.parsed import batch_of, coded, parse_numbers, planned
from fastperc.data.source import Source
from fastperc.data.streams import CHUNK_BYTES, Stream, open_stream
from fastperc.data.table import Batch, Facts, Opened
from fastperc.errors import DataError, listed

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_NPZ_NAMES = [("x", "y"), ("data", "target"), ("features", "labels"), ("images", "labels"), ("arr_0", "arr_1")]


def is_array(head: bytes) -> bool:
    is_idx = len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _IDX_TYPES and 0 < head[3] < 8
    return is_idx or head.startswith(b"\x93NUMPY")


class _Stored:
    """An array at the start of a stream, which is read in order and never trusted beyond what it holds."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.fortran = stream, False
        self.form = "IDX" if stream.head.startswith(b"\0") else ".npy"
        try:
            if not is_array(stream.head):
                raise ValueError("it is neither IDX nor .npy")
            if self.form == "IDX":
                _, kind, rank = struct.unpack(">HBB", stream.read(4))
                self.shape, self.dtype = (struct.unpack(f">{rank}I", stream.read(4 * rank)), np.dtype(_IDX_TYPES[kind]))
            else:
                npy: Any = np.lib.format
                read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
                self.shape, self.fortran, self.dtype = read(stream)
        except (ValueError, TypeError, SyntaxError, struct.error, tokenize.TokenError) as error:
            raise DataError(f"its header is damaged ({error}).") from None
        if self.dtype.kind not in "biufUS" or not self.dtype.itemsize:
            raise DataError(f"it holds {self.dtype}, not plain numbers or text. Pickled arrays are never loaded.")
        if not self.shape or min(self.shape) < 1:
            raise DataError(f"it has no data rows: its shape is {self.shape}.")
        self.count, self.width = self.shape[0], math.prod(self.shape[1:])
        limits.check(self.width, limits.COLUMNS, "columns")

    def _read(self, count: int) -> Array:
        size, data = count * self.dtype.itemsize, bytearray()
        while len(data) < size:
            if not (more := self.stream.read(min(size - len(data), CHUNK_BYTES))):
                raise DataError(f"it is shorter than its header, with shape {self.shape}, says. Is it cut off?")
            data += more
        return np.frombuffer(data, self.dtype).astype(self.dtype.newbyteorder("="), copy=False)

    def blocks(self, size: int) -> Iterator[Array]:
        """Flattened rows, `size` at a time."""
        whole = self._read(self.count * self.width).reshape(self.shape, order="F") if self.fortran else None
        for start in range(0, self.count, size):
            count = min(size, self.count - start)
            block = self._read(count * self.width) if whole is None else whole[start : start + count]
            yield block.reshape(-1, self.width)
        if self.stream.read(1):
            raise DataError(f"it is longer than its header, with shape {self.shape}, says.")


def open_array(stream: Stream, labels: str | None, source: Source, request: Request, stack: ExitStack) -> Opened:
    features = _Stored(stream)
    if labels is None or not request.label:
        return _open(features, None, features.form, source, request)
    try:
        target = _Stored(stack.enter_context(open_stream(labels)))
    except (DataError, OSError) as error:
        raise DataError(f"its labels, {labels}: {getattr(error, 'strerror', None) or error}") from None
    return _open(features, target, f"{features.form}, labels from {labels}", source, request)


def open_npz(stream: Stream, source: Source, request: Request, stack: ExitStack) -> Opened:
    archive = stack.enter_context(zipfile.ZipFile(stream.rewound(stack)))
    members = {name.lower().removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")}
    if not members:
        raise DataError("it is a workbook or a zip archive. Save or unpack the table as CSV.")
    split = "train" if request.training else "test"
    for x, y in [(f"x_{split}", f"y_{split}"), *_NPZ_NAMES, *((name, "") for name in members if len(members) == 1)]:
        if x in members:
            names = [members[name] for name in (x, y if request.label else "") if name in members]
            features, *target = (_Stored(Stream(stack.enter_context(archive.open(name)))) for name in names)
            return _open(features, next(iter(target), None), f".npz, {' and '.join(names)}", source, request)
    raise DataError(f"it holds {listed(list(members))}. Save the features as X and the labels as y.")


def _series(block: Array) -> pl.Series:
    flat = block.reshape(-1)
    return pl.Series(flat.astype(str).tolist() if flat.dtype.kind in "US" else flat)


def _open(features: _Stored, target: _Stored | None, form: str, source: Source, request: Request) -> Opened:
    facts = Facts(form, image=list(features.shape[1:]) if len(features.shape) > 2 else None)
    size = max(8, CHUNK_BYTES // (features.width * features.dtype.itemsize))
    blocks = features.blocks(size)
    numbered = (np.arange(at, min(at + size, features.count)) + 1 for at in range(0, features.count, size))
    known = request.columns or request.width
    if target is None and (known or not facts.image):  # a table, with its label in a column
        first = next(blocks)
        sample = first[: sample_rows(features.width)].T.astype(str).tolist()
        plan = planned(facts, None, sample, source, request)
        rows = zip(chain([first], blocks), numbered, strict=True)
        return Opened(facts, (batch_of(_series(block), lines, plan, request, "row") for block, lines in rows))
    if target is None:
        raise DataError("it holds no labels. Name their file with --labels.")
    if (target.count, target.width) != (features.count, 1):
        raise DataError(f"it has {features.count:,} rows, but its labels have shape {target.shape}.")
    if features.dtype.kind in "US":
        raise DataError("its features are text. Save the table as CSV or Parquet.")

    def batches() -> Iterator[Batch]:
        for block, labels, lines in zip(blocks, map(_series, target.blocks(size)), numbered, strict=True):
            label = coded(labels) if request.label == "text" else narrowed(parse_numbers(labels), missing=True)
            yield Batch(narrowed(block, missing=True), lines, label)

    return Opened(facts, batches())
