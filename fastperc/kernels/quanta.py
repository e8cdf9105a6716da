"""Floats that are whole multiples of one *quantum*, as `pixels / 255` are, and the bytes that count them."""

from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.kernels.jit import helper, kernel
from fastperc.kernels.simd import widest_vectors


class Quantum(NamedTuple):
    """Its size is the sum of two parts. A byte times the first is exact, so a multiple is rounded only once."""

    high: float
    low: float

    @property
    def size(self) -> float:
        return self.high + self.low


@helper
def multiple(quantum: Quantum, count: Array | float) -> Array | float:
    return count * quantum.high + count * quantum.low


@kernel
def count_quanta(values: Array, quantum: Quantum, out: Array) -> bool:
    """Fill `out` with the nearest counts, and say whether they give back every value exactly."""
    widest_vectors()
    per_unit = 1 / (quantum.high + quantum.low)
    is_exact = True
    for n in range(len(values)):
        count = np.rint(values[n] * per_unit)
        count = count if count > 0 else 0.0
        count = count if count < 255 else 255.0
        out[n] = np.int32(count)
        is_exact &= values.dtype.type(multiple(quantum, count)) == values[n]
    return is_exact
