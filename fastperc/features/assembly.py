"""Putting the transforms' segments side by side, as dense, sparse or coded rows."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from fastperc.base.arrays import Array, Coded, Csr, csr, frozen, indices_of, stacked, starts_of, to_csr, values_of
from fastperc.features.transform import Hot, Segment


def _width(segment: Segment) -> int:
    return segment.width if isinstance(segment, Hot) else segment.shape[1]


def as_dense(segments: Sequence[Segment], count: int, width: int, dtype: np.dtype[Any]) -> Array:
    if len(segments) == 1 and isinstance(segments[0], np.ndarray):
        return frozen(segments[0].astype(dtype, copy=False))
    out = np.zeros((count, width), dtype)
    row_starts = np.arange(count) * width
    start = 0
    for segment in segments:
        assert not isinstance(segment, Csr | Coded)
        if isinstance(segment, Hot):
            out.reshape(-1)[(row_starts + start + segment.codes)[segment.codes >= 0]] = 1
        else:
            out[:, start : start + segment.shape[1]] = segment
        start += _width(segment)
    return frozen(out)


def as_sparse(segments: Sequence[Segment], count: int, width: int, dtype: np.dtype[Any]) -> Csr:
    parts: list[Csr] = []
    for is_sparse, run in groupby(segments, lambda segment: isinstance(segment, Csr)):
        alike = list(run)
        parts += [one for one in alike if isinstance(one, Csr)] if is_sparse else [_compressed(alike, count, dtype)]
    if len(parts) == 1:
        return parts[0]._replace(values=frozen(parts[0].values.astype(dtype, copy=False)))
    starts = starts_of(np.sum([np.diff(part.starts) for part in parts], axis=0))
    values, indices = np.empty(starts[-1], dtype), np.empty(starts[-1], np.uint32)
    free = starts[:-1].copy()  # where each row's next value goes
    offset = 0
    for part in parts:
        lengths = np.diff(part.starts)
        places = np.repeat(free - (part.starts[:-1] - part.starts[0]), lengths) + np.arange(lengths.sum())
        values[places] = values_of(part)
        indices[places] = indices_of(part) + np.uint32(offset)
        free += lengths
        offset += part.shape[1]
    return csr(values, indices, starts, width)


def as_coded(segments: Sequence[Segment], count: int, width: int, dtype: np.dtype[Any]) -> Coded:
    first, *others = segments
    assert isinstance(first, Coded)
    if not others:
        return first
    rest = as_sparse(others, count, width - first.shape[1], np.dtype(np.float32))
    return first._replace(rest=rest, shape=(count, width))


def stacked_codes(parts: Iterable[Coded], count: int) -> Coded:
    """So many rows in all. Each part is copied as it comes, so that they are never all held twice."""
    rests: list[Csr] = []
    start = 0
    for part in parts:
        if not rests:
            values = np.empty((count, part.values.shape[1]), np.float32)
            codes = np.empty((count, part.codes.shape[1]), np.uint16)
        values[start : start + part.shape[0]] = part.values
        codes[start : start + part.shape[0]] = part.codes
        rests.append(part.rest)
        start += part.shape[0]
    return Coded(frozen(values), frozen(codes), part.bases, to_csr(stacked(rests)), (count, part.shape[1]))


def _compressed(segments: Sequence[Segment], count: int, dtype: np.dtype[Any]) -> Csr:
    """Segments that give every row the same number of values."""
    slots = sum(1 if isinstance(segment, Hot) else segment.shape[1] for segment in segments)
    values, indices = np.empty((count, slots), dtype), np.empty((count, slots), np.int32)
    slot = start = 0
    for segment in segments:
        if isinstance(segment, Hot):
            values[:, slot] = segment.codes >= 0
            indices[:, slot] = segment.codes + start
            slot += 1
        else:
            values[:, slot : slot + segment.shape[1]] = segment
            indices[:, slot : slot + segment.shape[1]] = np.arange(start, start + segment.shape[1])
            slot += segment.shape[1]
        start += _width(segment)
    held = values != 0
    return csr(values[held], indices[held], starts_of(np.count_nonzero(held, axis=1)), start)
