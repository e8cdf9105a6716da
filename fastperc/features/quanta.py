"""Finding that rows are bytes in disguise: whole multiples of one quantum, as `pixels / 255` are."""

from fractions import Fraction
from math import frexp, ldexp
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastperc.base.arrays import Array, Csr, Rows, csr, frozen, indices_of, values_of
from fastperc.base.threads import lazy_map, spans, threads_for
from fastperc.features.dataset import Dataset
from fastperc.kernels.quanta import Quantum, count_quanta, multiple

LEAST_QUANTUM, MOST_QUANTUM = 1e-9, 1e9
_NARROWEST = 32  # features; shorter rows gain little as bytes
_SAMPLED = 1 << 14  # values
_AT_ONCE = 1 << 20
_HIGH_BITS = 45  # with a byte's 8, they fill a float64


class Counted(NamedTuple):
    counts: Array
    quantum: Quantum


def _split(size: Fraction) -> Quantum:
    fraction, exponent = frexp(size)
    high = ldexp(int(ldexp(fraction, _HIGH_BITS)), exponent - _HIGH_BITS)
    return Quantum(high, float(size - Fraction(high)))


def multiples(quantum: Quantum, counts: Array, dtype: DTypeLike) -> Array:
    return np.asarray(multiple(quantum, counts), dtype)


def _likely_quantum(rows: Array) -> Quantum | None:
    """The quantum of which a sample of float rows holds only multiples, from 0 to 255."""
    levels = np.union1d(rows[:: 1 + rows.size // _SAMPLED], np.zeros(1, rows.dtype))
    if not 1 < len(levels) <= 256 or levels[0] < 0:
        return None
    gap = float(np.diff(levels).min())
    if not LEAST_QUANTUM < gap < MOST_QUANTUM:
        return None
    size = float(levels[-1]) / round(float(levels[-1]) / gap)
    divisor = max(1, round(1 / size))
    # The bytes were divided by a whole number, or multiplied by its rounded inverse, or by something else.
    for guess in Fraction(1, divisor), float(rows.dtype.type(1 / divisor)), float(levels[1]), size:
        quantum = _split(Fraction(guess))
        if np.isin(levels, multiples(quantum, np.arange(256), rows.dtype)).all():
            return quantum
    return None


def _as_bytes(values: Array, quantum: Quantum, threads: int | None) -> Array | None:
    """How many quanta each value is, or `None` unless all are such multiples."""
    out = np.empty(values.shape, np.uint8)
    source, target = frozen(values).reshape(-1), out.reshape(-1)
    parts = spans(len(source), _AT_ONCE)
    fits = lazy_map(
        lambda part: count_quanta(source[part], quantum, target[part]), parts, threads_for(out.size, threads)
    )
    return frozen(out) if all(fits) else None


def as_counts(data: Dataset) -> Counted | None:
    """All rows as bytes, if they are dense floats in memory, and all their values are multiples of one quantum."""

    def find() -> Counted | None:
        rows = np.asarray(next(data.blocks()).rows)
        quantum = _likely_quantum(rows)
        if quantum is None or (counts := _as_bytes(rows, quantum, data.threads)) is None:
            return None
        return Counted(counts, quantum)

    is_candidate = data.resident and not data.sparse and data.dtype.kind == "f" and data.width >= _NARROWEST
    return data.memo.get("quanta", find) if is_candidate else None


def in_quanta(rows: Rows, quantum: Quantum, threads: int | None = 1) -> Rows:
    """Any rows, with the quantum as their unit. A multiple becomes a whole number, whatever values stand beside it."""
    values = values_of(rows)
    counts = _as_bytes(values, quantum, threads) if values.dtype.kind == "f" else None
    if counts is None:
        ratios = np.divide(values, quantum.size, dtype=np.float64)
        nearest = np.clip(np.rint(ratios), 0, 255)
        is_multiple = multiples(quantum, nearest, values.dtype) == values if values.dtype.kind == "f" else False
        counts = frozen(np.where(is_multiple, nearest, ratios))
    if isinstance(rows, Csr):
        return csr(counts, indices_of(rows), rows.starts - rows.starts[0], rows.shape[1])
    return counts
