"""Cheap approximate scores with a proven error bound, which spare most rows the exact ones.

Rows are read as 8- or 16-bit integers and weights as float32. A score is recomputed in float64
whenever its error could affect a decision, so screening never changes the result.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastperc.arrays import Array
from fastperc.kernels.jit import helper, kernel
from fastperc.kernels.rows import dense_dot, dots, u64
from fastperc.kernels.rules import largest
from fastperc.kernels.simd import add_any_order, dot_tile, widest_vectors

_dot_wide = dot_tile(1, 64)
STEPS = 32767  # of an int16 sketch, on each side of 0


class Screen(NamedTuple):
    rows: Array  # integers: the rows themselves, or a sketch of them
    unit: Array  # per feature: what 1 in those stands for
    error: float  # the most that a score can be off, per unit of the absolute sum of `weights`
    weights: Array  # float32: the true weights times `unit`
    doubt: Array  # per class: the most that its score can be off


def error_bound(width: int, peak: float, sketched: bool) -> float:
    """`Screen.error` for integers up to `peak`.

    A term of a float32 dot product is rounded once as a weight, once as a product, once per step of
    its lane (width / 16, rounded up) and at most 6 times as the lanes are added. A sketch is off by half
    a step. The spare factor covers second-order terms, the float32 sum of the weights, and float64's
    own rounding.
    """
    return 1.25 * ((width / 16 + 10) * 2.0**-24 * peak + (0.5 if sketched else 0.0))


@kernel
def sketch(rows: Array, per_unit: Array, out: Array) -> None:
    widest_vectors()
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            out[i, j] = np.int32(np.rint(rows[i, j] * per_unit[j]))


@helper
def refresh(screen: Screen, weights: Array, addends: float, k: int) -> None:
    """Bring the screen's copy of class k up to date. `addends` is the size of what its scores get added."""
    widest_vectors()
    size = np.float32(0)
    for j in range(len(screen.unit)):
        weight = np.float32(weights[u64(k), j] * screen.unit[j])
        screen.weights[u64(k), j] = weight
        size = add_any_order(size, abs(weight))
    # Where float32 could overflow or lose digits to underflow, every score is in doubt.
    doubt = screen.error * size + addends * 2.0**-48 + 1e-25
    screen.doubt[k] = doubt if size < 1e30 else math.inf


@helper
def estimate(screen: Screen, i: int, coming: int, out: Array) -> None:
    if len(out) == 1:  # with no other classes to interleave, a longer vector hides the latency
        out[0] = _dot_wide(screen.rows, (i,), screen.weights, 0, (coming,))[0]
    else:
        dots(screen.rows, i, coming, screen.weights, out)


@helper
def _sharpen(rows: Any, i: int, state: Any, scale: float, k: int) -> None:
    state.scores[k] = scale * (dense_dot(rows, i, state.weights, k) - state.offset[k]) + state.bias[k]


@helper
def sharpen_one(
    screen: Screen, rows: Any, i: int, state: Any, scale: float, k: int, sign: float, margin: float
) -> None:
    """Make the score of class k exact, unless `sign` times it is surely over the margin."""
    if not sign * state.scores[k] > margin + scale * screen.doubt[k]:
        _sharpen(rows, i, state, scale, k)


@helper
def sharpen_all(
    screen: Screen, rows: Any, i: int, state: Any, scale: float, label: int, rival: int, margin: float
) -> bool:
    """Unless the row is surely right, make its own score and every possible rival's exact."""
    scores, doubt = state.scores, 2 * scale * largest(screen.doubt)
    if scores[label] - scores[rival] > margin + doubt:
        return False
    floor = scores[rival] - doubt
    for k in range(len(scores)):
        if k == label or not scores[k] < floor:
            _sharpen(rows, i, state, scale, k)
    return True
