"""Arrays in files: .npy, .npz and IDX."""

import math
import struct
import tokenize
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from fastperc.base import limits
from fastperc.base.arrays import Array, narrowed
from fastperc.errors import DataError, listed, quoted
from fastperc.tables.readers.header import sample_rows
from fastperc.tables.readers.packings import member, unpacked
from fastperc.tables.readers.plain import PlainColumns, evident_decimal
from fastperc.tables.readers.plan import OWN_LABEL, Batch, Job, Opened, Plan, plan_for
from fastperc.tables.readers.series import spelled_series
from fastperc.tables.readers.streams import CHUNK_BYTES, FileStream, Stream
from fastperc.tables.readers.typed import Type, open_typed
from fastperc.tables.schema import column_names
from fastperc.tables.table import Layout, Spelled, spelled_numbers

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_FEATURE_NAMES = ("x", "data", "features", "images", "inputs", "arr_0")
_LABEL_NAMES = ("y", "labels", "label", "target", "targets", "arr_1")


def is_array(head: bytes) -> bool:
    is_idx = len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _IDX_TYPES and 0 < head[3] < 8
    return is_idx or head.startswith(b"\x93NUMPY")


class _Stored:
    """An array at the start of a stream, which is read in order and never trusted beyond what it holds."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.fortran = False
        self.form = "IDX" if stream.head.startswith(b"\0") else ".npy"
        try:
            if not is_array(stream.head):
                raise ValueError("it is neither IDX nor .npy")
            if self.form == "IDX":
                _, kind, rank = struct.unpack(">HBB", stream.read(4))
                self.shape = struct.unpack(f">{rank}I", stream.read(4 * rank))
                self.dtype = np.dtype(_IDX_TYPES[kind])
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
        self.count = self.shape[0]
        self.width = math.prod(self.shape[1:])
        limits.check(self.width, limits.COLUMNS, "columns")
        limits.check(self.dtype.itemsize, limits.LINE_BYTES, "bytes in a cell")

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


def open_array(stream: Stream, job: Job) -> Opened:
    features = _Stored(stream)
    labels = job.source.labels_of(job.path)
    if labels is None or not job.request.labelled:
        return _open(features, None, features.form, job)
    try:
        file = job.stack.enter_context(open(labels, "rb"))  # noqa: SIM115
        target = _Stored(unpacked(FileStream(file, f"Reading {labels}"), None, job.stack)[0])
    except (DataError, OSError) as error:
        raise DataError(f"its labels, {labels}: {getattr(error, 'strerror', None) or error}") from None
    return _open(features, target, f"{features.form}, labels from {labels}", job)


def is_npz(archive: zipfile.ZipFile) -> bool:
    return bool(archive.namelist()) and all(name.endswith(".npy") for name in archive.namelist())


def open_npz(archive: zipfile.ZipFile, packed_size: int, job: Job) -> Opened:
    members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}
    split = "train" if job.request.training else "test"

    def named(names: tuple[str, ...]) -> list[str]:
        """The arrays of this split under any of the names, or else those of no split."""
        own = [members[one] for name in names for one in (f"{name}_{split}", f"{split}_{name}") if one in members]
        return own or [members[name] for name in names if name in members]

    def stored(name: str) -> _Stored:
        return _Stored(member(archive, archive.getinfo(name), packed_size, job.stack))

    xs = named(_FEATURE_NAMES) if len(members) > 1 else list(members.values())
    ys = [name for name in named(_LABEL_NAMES) if name not in xs and job.request.labelled]
    if len(xs) != 1 or len(ys) > 1:
        raise DataError(f"it holds {listed(archive.namelist())}. Save just the features as X and the labels as y.")
    features = stored(xs[0])
    if not ys and job.request.labelled and job.source.label is None:
        for name in sorted(set(members.values()) - set(xs)):
            if _could_label(member(archive, archive.getinfo(name), packed_size, job.stack), features.count):
                raise DataError(
                    f"its array {quoted(name)} could be the labels. If it is, save it as y; "
                    "otherwise name the label's column with --label."
                )
    return _open(features, stored(ys[0]) if ys else None, f".npz, {' and '.join(xs + ys)}", job)


def _could_label(stream: Stream, rows: int) -> bool:
    """By the header alone, so that a pickled array counts too."""
    return f"'shape': ({rows},".encode() in stream.head[:256]


def _texts(block: Array) -> pl.Series:
    flat = block.reshape(-1)
    return pl.Series((np.strings.decode(flat) if flat.dtype.kind == "S" else flat).tolist(), dtype=pl.String)


class _Block:
    """Rows of numbers, as a table."""

    def __init__(self, block: Array) -> None:
        self.block = block
        self.rows = len(block)
        self.types = [Type.NUMBER] * block.shape[1]

    def matrix(self, places: list[int]) -> Array:
        return self.block if len(places) == len(self.types) else self.block.take(places, axis=1)

    def values(self, j: int) -> Array:
        return self.block[:, j].copy()

    def spelled(self, j: int) -> Spelled:
        return spelled_numbers(self.block[:, j])


def _open(features: _Stored, target: _Stored | None, form: str, job: Job) -> Opened:
    layout = Layout(form, image=list(features.shape[1:]) if len(features.shape) > 2 else None)
    size = max(8, CHUNK_BYTES // (features.width * features.dtype.itemsize))
    blocks = features.blocks(size)
    numbered = (np.arange(at, min(at + size, features.count)) + 1 for at in range(0, features.count, size))
    request = job.request
    is_text = features.dtype.kind in "US"
    if target is None and not (request.is_first and layout.image):  # a table, perhaps with its label in a column
        layout = replace(layout, names=column_names(None, features.width), image=None, typed=not is_text)
        if not is_text:
            return open_typed(layout, map(_Block, blocks), job.source, request)
        first = next(blocks)
        sample = [_texts(column).str.strip_chars().to_list() for column in first[: sample_rows(features.width)].T]
        evident = evident_decimal(sample)
        plan = plan_for(layout, job.source, request)
        columns = PlainColumns(layout, plan, request, sample, job.source.decimal or evident)
        cells = map(_texts, chain([first], blocks))
        return Opened(layout, plan, columns.watched(map(columns.batch, cells, numbered)), evident)
    if target is None:
        raise DataError("it holds no labels. Name their file with --labels.")
    if (target.count, target.width) != (features.count, 1):
        raise DataError(f"it has {features.count:,} rows, but its labels have shape {target.shape}.")
    if is_text:
        raise DataError("its features are text. Save the table as CSV or Parquet.")

    def batches() -> Iterator[Batch]:
        for block, labels, lines in zip(blocks, target.blocks(size), numbered, strict=True):
            label = spelled_series(_texts(labels)) if labels.dtype.kind in "US" else labels[:, 0]
            yield Batch(narrowed(block, missing=True), lines, {OWN_LABEL: label})

    return Opened(layout, Plan(value_types={OWN_LABEL: "bool"} if target.dtype.kind == "b" else {}), batches())
