"""The storages for rows, dense, CSR and coded, and the checks that make them safe for a kernel."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastperc.base import limits
from fastperc.base.threads import lazy_map, spans, threads_for
from fastperc.errors import DataError

Array: TypeAlias = np.ndarray[Any, Any]
STORAGE = [np.dtype(name) for name in ("uint8", "int16", "float32", "float64")]  # each holds those before it
_RANGES = [(0, 255), (-32768, 32767), (-3e38, 3e38)]
_CHUNK = 1 << 16  # values checked at a time: they stay in the CPU's cache from one test to the next


class Csr(NamedTuple):
    """Compressed sparse rows, whose indices must rise within a row wherever columns may be centred."""

    values: Array
    indices: Array  # uint32
    starts: Array  # int64; where each row begins in the two above, then where the last one ends
    shape: tuple[int, int]

    @property
    def nbytes(self) -> int:
        return int(self.starts[-1] - self.starts[0]) * (self.values.itemsize + 4) + self.starts.nbytes


class Coded(NamedTuple):
    """Rows that have a few dense values, then one feature of value 1 in each of some slots, then sparse features."""

    values: Array  # float32 [row, feature]
    codes: Array  # uint16 [row, slot]: which of the slot's features is on. Slots that have no base do not count
    bases: Array  # uint32: the first feature of each slot, and then that of the rest
    rest: Csr  # float32, or `NO_REST`
    shape: tuple[int, int]


Rows: TypeAlias = Array | Csr
FeatureRows: TypeAlias = Array | Csr | Coded  # only transforms make coded rows
Picks: TypeAlias = slice | Array  # some rows, by position


def frozen(array: Array) -> Array:
    """A contiguous read-only view. Kernels get no other kind, so they compile once and change no input."""
    view = np.asarray(array, order="C").view()
    view.setflags(write=False)
    return view


def csr(values: Array, indices: Array, starts: Array, width: int) -> Csr:
    indices = indices.view(np.uint32) if indices.dtype == np.int32 else indices.astype(np.uint32, copy=False)
    starts = starts.astype(np.int64, copy=False)
    return Csr(frozen(values), frozen(indices), frozen(starts), (len(starts) - 1, int(width)))


NO_REST = csr(np.zeros(0, np.float32), np.zeros(0, np.uint32), np.zeros(1, np.int64), 0)


def uncoded(rows: FeatureRows) -> Rows:
    """For code that coded rows never reach."""
    assert not isinstance(rows, Coded)
    return rows


def values_of(rows: Rows) -> Array:
    return rows.values[rows.starts[0] : rows.starts[-1]] if isinstance(rows, Csr) else rows


def indices_of(rows: Csr) -> Array:
    return rows.indices[rows.starts[0] : rows.starts[-1]]


def row_size(rows: FeatureRows) -> int:
    """How many values a row holds, on average."""
    if isinstance(rows, Coded):
        return rows.values.shape[1] + len(rows.bases) - 1 + row_size(rows.rest)
    return max(1, values_of(rows).size // max(1, rows.shape[0]))


def narrowed(values: Array, missing: bool = False, threads: int | None = None) -> Array:
    """The same numbers, contiguous, in the first storage type that holds them all exactly.

    Infinity and huge values are refused, and so is NaN unless it may stand for `missing`.
    """
    if values.dtype == np.bool_:
        values = values.astype(np.uint8)
    if values.dtype == np.uint8 or not values.size:
        return frozen(values.astype(np.uint8, copy=False))
    parts = spans(len(values), _CHUNK * len(values) // values.size)
    # The first rows nearly always settle the type, so each chunk is checked and converted in one visit.
    first = values[: 1 + 2000 * len(values) // values.size]
    dtype = _narrowest(first, 0, missing)
    if len(first) == len(values):
        return frozen(values.astype(dtype, order="C", copy=False))
    while True:
        out = values if values.dtype == dtype and values.flags.c_contiguous else np.empty(values.shape, dtype)
        shares = [parts[share] for share in spans(len(parts), 32)]
        needs = lazy_map(partial(_convert, values, out, missing), shares, threads_for(values.size, threads))
        wider = next((needed for needed in needs if needed != dtype), None)
        if wider is None:
            return frozen(out)
        dtype = wider


def _convert(values: Array, out: Array, missing: bool, parts: list[slice]) -> np.dtype[Any]:
    """Copy these parts, unless one needs a wider type than `out` has. Returns the type that is needed."""
    for part in parts:
        chunk = np.ascontiguousarray(values[part])
        needed = _narrowest(chunk, STORAGE.index(out.dtype), missing)
        if needed != out.dtype:
            return needed
        if out is not values:
            out[part] = chunk
    return out.dtype


def _narrowest(chunk: Array, first: int, missing: bool) -> np.dtype[Any]:
    low, high = float(chunk.min()), float(chunk.max())
    gaps = low != low
    if gaps and missing:
        low, high = float(np.fmin.reduce(chunk, None)), float(np.fmax.reduce(chunk, None))
    if (gaps and not missing) or max(-low, high) > limits.MAGNITUDE:
        found = "NaN" if low != low else "infinity" if np.isinf([low, high]).any() else f"{max(-low, high):g}"
        raise DataError(f"The features hold {found}. Values must be finite and within {limits.MAGNITUDE:g}.")
    for dtype, (least, most) in zip(STORAGE[first:], _RANGES[first:], strict=False):
        if (gaps and dtype.kind != "f") or low < least or high > most:
            continue
        if chunk.dtype == dtype or (chunk.dtype.kind in "iu" and dtype.kind != "f"):
            return dtype
        if (same := chunk.astype(dtype) == chunk).all() or (gaps and (same | np.isnan(chunk)).all()):
            return dtype
    return STORAGE[-1]


def as_rows(matrix: Any, threads: int | None = None, once: bool = False) -> Rows:
    """A caller's array or SciPy matrix as checked rows. It is copied only where it has to be.

    Values that are read just `once` do not repay narrowing. If they can be used as they are, it is
    left to the caller to notice NaN and infinity in what comes of them.
    """

    def stored(values: Array) -> Array:
        usable = once and values.dtype in STORAGE and values.flags.c_contiguous
        return frozen(values) if usable else narrowed(values, threads=threads)

    sparse = hasattr(matrix, "tocsr")
    try:
        matrix = matrix if sparse else np.asarray(matrix)
        if matrix.dtype == object:
            matrix = matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"X is not a matrix of numbers ({error}). For text, pass a data frame.") from None
    if matrix.dtype.kind not in "biuf":
        raise DataError(f"X holds {matrix.dtype}, not real numbers. For text, pass a data frame.")
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise DataError(f"X must have two dimensions, rows by features; its shape is {matrix.shape}.")
    limits.check(matrix.shape[1], limits.FEATURES, "features")
    if not sparse:
        return stored(matrix)
    matrix = matrix.tocsr()
    check_csr(matrix.data, matrix.indices, matrix.indptr, matrix.shape)
    if not matrix.has_canonical_format:
        matrix = matrix.astype(np.float64)  # a copy, in which duplicates add up without wrapping
        matrix.sum_duplicates()
    return csr(stored(matrix.data), matrix.indices, matrix.indptr, matrix.shape[1])


def check_csr(values: Array, indices: Array, starts: Array, shape: Sequence[int]) -> None:
    sound = (
        values.ndim == indices.ndim == starts.ndim == 1
        and indices.dtype.kind in "iu"
        and starts.dtype.kind in "iu"
        and len(starts) == shape[0] + 1 > 0
        and starts[0] == 0
        and starts[-1] <= len(values) == len(indices)
        and (starts[1:] >= starts[:-1]).all()
        # Read as unsigned, a negative index is a huge one, so one pass finds both.
        and (not len(indices) or indices.view(indices.dtype.str.replace("i", "u")).max() < shape[1])
    )
    if not sound:
        raise DataError("The sparse matrix is damaged: its indices do not fit its shape.")


def to_csr(rows: Rows) -> Csr:
    if isinstance(rows, Csr):
        return rows
    held = rows != 0
    return csr(rows[held], np.nonzero(held)[1], starts_of(held.sum(axis=1)), rows.shape[1])


def to_dense(rows: Rows) -> Array:
    if not isinstance(rows, Csr):
        return rows
    out = np.zeros(rows.shape, rows.values.dtype)
    out[owners(rows), indices_of(rows)] = values_of(rows)
    return frozen(out)


def starts_of(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=starts[1:])
    return starts


def owners(rows: Csr) -> Array:
    """The row of each stored value."""
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.starts))


def with_width(rows: Csr, width: int) -> Csr:
    """Sparse rows at another width. Features beyond it are dropped."""
    if width >= rows.shape[1]:
        return rows._replace(shape=(rows.shape[0], width))
    indices = indices_of(rows)
    return _renumbered(rows, indices, indices < width, width)


def select_columns(rows: Rows, columns: Array) -> Rows:
    """These columns, which are in rising order."""
    if not isinstance(rows, Csr):
        return frozen(rows.take(columns, axis=1))
    indices = indices_of(rows)
    places = np.searchsorted(columns, indices)
    return _renumbered(rows, places, np.append(columns, -1)[places] == indices, len(columns))


def _renumbered(rows: Csr, indices: Array, kept: Array, width: int) -> Csr:
    """Only the `kept` values, under other indices. Both arrays have an entry for each stored value."""
    return csr(values_of(rows)[kept], indices[kept], starts_of(kept)[rows.starts - rows.starts[0]], width)


def take(rows: Rows, picks: Picks) -> Rows:
    """Some of the rows. A slice copies nothing."""
    if not isinstance(rows, Csr):
        return frozen(rows[picks])
    if isinstance(picks, slice):
        return csr(rows.values, rows.indices, rows.starts[picks.start : picks.stop + 1], rows.shape[1])
    places, starts = gather_runs(rows.starts, picks)
    return csr(rows.values[places], rows.indices[places], starts, rows.shape[1])


def gather_runs(starts: Array, picks: Array) -> tuple[Array, Array]:
    """Of runs that lie end to end: the positions within the picked ones, and where each starts once gathered."""
    first = starts[:-1][picks]
    lengths = starts[1:][picks] - first
    gathered = starts_of(lengths)
    return np.repeat(first - gathered[:-1], lengths) + np.arange(gathered[-1]), gathered


def count_of(picks: Picks) -> int:
    return picks.stop - picks.start if isinstance(picks, slice) else len(picks)


def stacked(parts: Sequence[Rows]) -> Rows:
    """A copy of the parts, one under the other. It is sparse if any of them is."""
    if not any(isinstance(part, Csr) for part in parts):
        return frozen(np.concatenate(parts))  # type: ignore[arg-type]
    sparse = [to_csr(part) for part in parts]
    return csr(
        np.concatenate([values_of(part) for part in sparse]),
        np.concatenate([indices_of(part) for part in sparse]),
        starts_of(np.concatenate([np.diff(part.starts) for part in sparse])),
        max(part.shape[1] for part in sparse),
    )


def aligned_zeros(count: int, width: int, dtype: Any = np.float64) -> Array:
    """A matrix that starts on a cache line: a vector load that straddles two lines costs double."""
    raw = np.zeros(count * width * np.dtype(dtype).itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + len(raw) - 64].view(dtype).reshape(count, width)
