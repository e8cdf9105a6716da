"""Parsing many cells at once, by their shapes.

A cell's shape is its text with every digit made 0, as in `$0,000.00`. A column has few shapes, so a pattern
is matched once for each, and NumPy then takes the digits of all its cells from the same places.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastperc.base.arrays import Array, starts_of
from fastperc.base.strings import Strings
from fastperc.base.threads import parallel_map, spans
from fastperc.tables.table import Format

LONGEST = 64  # bytes in a number or a time
_STRETCH = 1 << 16  # cells at a time, which stay in the CPU's cache
_ZEROED = str.maketrans("123456789", "000000000")
_MASKS = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)


def shape_of(text: str) -> str:
    return text.translate(_ZEROED)


class Group(NamedTuple):
    """Cells of one shape."""

    shape: str
    members: Array  # their positions in the pool
    cells: Array  # their bytes, `[cell, place]`

    def digits(self) -> Array:
        """`[cell, n]`: the value of each cell's n-th digit."""
        places = [place for place, byte in enumerate(self.shape.encode()) if byte == ord("0")]
        return self.cells[:, places] - np.uint8(ord("0"))

    def texts(self) -> list[str]:
        return [cell.tobytes().decode() for cell in self.cells]

    def without(self, text: str) -> "Group":
        wanted = np.frombuffer(text.encode(), np.uint8)
        if not (self.cells[:, 0] == wanted[0]).any():
            return self
        others = (self.cells != wanted).any(axis=1)
        return Group(self.shape, self.members[others], self.cells[others])


class Parsed(NamedTuple):
    """A pool of cells, read as numbers or as times."""

    values: Array  # NaN for a gap or a stray
    strays: Array  # flags the cells that are neither a value nor a gap
    format: Format
    conflict: tuple[int, str] | None = None  # a cell that fits by itself but not with the others, and the complaint
    are_codes: bool = False  # they only look like numbers


def grouped(pool: Strings, markers: frozenset[str], threads: int) -> tuple[list[Group], Array]:
    """The cells by shape, less the gaps; and flags for those that are too long to be numbers or times."""
    stretches = parallel_map(partial(_groups, pool), spans(pool.size, _STRETCH), threads)
    with_digits = {marker for marker in markers if "0" in shape_of(marker)}  # a shape does not tell these
    groups = [group for some in stretches for group in some if "0" in group.shape or group.shape.strip() not in markers]
    for marker in with_digits:
        groups = [group.without(marker) if group.shape == shape_of(marker) else group for group in groups]
    return [group for group in groups if len(group.members)], np.diff(pool.starts) > LONGEST


def _groups(pool: Strings, part: slice) -> list[Group]:
    bounds = pool.starts[part.start : part.stop + 1]
    data = np.concatenate([pool.data[bounds[0] : bounds[-1]], np.zeros(LONGEST + 8, np.uint8)])
    starts, lengths = bounds[:-1] - bounds[0], np.diff(bounds)
    digits = data - np.uint8(ord("0"))
    shaped = data - digits * (digits < 10)
    found = []
    for members in _alike(_hashes(shaped, starts, lengths)):
        start, length = starts[members[0]], lengths[members[0]]
        if length <= LONGEST:
            cells = sliding_window_view(data, length)[starts[members]]
            found.append(Group(shaped[start : start + length].tobytes().decode(), members + part.start, cells))
    return found


def _hashes(data: Array, starts: Array, lengths: Array) -> Array:
    words: Array = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))
    hashes = lengths.astype(np.uint64) << np.uint64(56)
    for offset in range(0, min(int(lengths.max()), LONGEST), 8):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
        hashes += words[starts + offset] & _MASKS.take(lengths - offset, mode="clip")
    return hashes


def _alike(keys: Array) -> Iterator[Array]:
    """The positions of each distinct key."""
    ordered = np.sort(keys)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    numbers = np.searchsorted(distinct, keys).astype(np.uint16)
    order = np.argsort(numbers, kind="stable")
    bounds = starts_of(np.bincount(numbers)).tolist()
    return (order[start:stop] for start, stop in pairwise(bounds))


def whole_number(digits: Array, ordinals: Sequence[int]) -> Array:
    """The number that these digits of each cell spell."""
    total: Array = np.zeros(len(digits), np.int32 if len(ordinals) < 10 else np.int64)
    for n in ordinals:
        total *= 10
        total += digits[:, n]
    return total
