"""Dense rows with cheap approximate scores, whose proven error bound spares most rows the exact ones.

Rows are read as 8- or 16-bit integers and weights as float32. A score is recomputed in float64
whenever its error could affect a decision, so screening never changes the result.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.kernels.jit import by_type, class_of, helper, kernel
from fastperc.kernels.quanta import Quantum, multiple
from fastperc.kernels.rivals import largest, rival_score
from fastperc.kernels.simd import add_any_order, dot_tile, widest_vectors
from fastperc.kernels.state import LEAST_SCALE, Gains, Joint, OneVsRest, Strategy, Visit, Weights, score_of, u64
from fastperc.kernels.storage import dense

_dot_wide = dot_tile(1, 64)
SKETCH_PEAK = 32767  # of an int16 sketch, on each side of 0


class Screened(NamedTuple):
    exact: Array
    rough: Array  # integers: the rows themselves, or a sketch of them
    unit: Array  # per feature: what 1 in those stands for
    error: float  # the most that a score can be off, per unit of the absolute sum of `weights`
    weights: Array  # float32: the true weights times `unit`
    doubt: Array  # per class: the most that its score can be off
    # If the integers count this, `exact` is scratch for one row. Working a row out beats fetching it from memory.
    quantum: Quantum | None = None


def error_bound(width: int, peak: float, sketched: bool) -> float:
    """`Screened.error` for integers up to `peak`.

    A term of a float32 dot product is rounded once as a value, once as a weight, once as a product,
    once per step of its lane (width / 16, rounded up) and at most 6 times as the lanes are added. A sketch
    is off by half its unit. The spare factor covers second-order terms, the float32 sum of the weights, and
    float64's own rounding.
    """
    return 1.25 * ((width / 16 + 10) * 2.0**-24 * peak + (0.5 if sketched else 0.0))


@kernel
def sketch(rows: Array, per_unit: Array, out: Array) -> None:
    widest_vectors()
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            out[i, j] = np.int32(np.rint(rows[i, j] * per_unit[j]))


def dots(rows: Screened, i: int, coming: int, weights: Array, out: Array) -> None:
    if len(out) == 1:  # with no other classes to interleave, a longer vector hides the latency
        out[0] = _dot_wide(rows.rough, (i,), rows.weights, 0, (coming,))[0]
    else:
        dense.dots(rows.rough, i, coming, rows.weights, out)


def axpy(rows: Screened, i: int, gains: Gains | None, step: float, weights: Array, k: int) -> None:
    dense.axpy(rows.exact, _place(rows.quantum, i), gains, step, weights, k)


def squared_norm(rows: Screened, i: int, gains: Gains | None) -> float:
    return dense.squared_norm(rows.exact, _place(rows.quantum, i), gains)


def centre_dot(rows: Screened, gains: Gains, weights: Array, k: int) -> float:
    return dense.centre_dot(rows.exact, gains, weights, k)


def refresh(rows: Screened, model: Weights, k: int) -> None:
    size = np.float32(0)
    for j in range(len(rows.unit)):
        weight = np.float32(model.weights[u64(k), j] * rows.unit[j])
        rows.weights[u64(k), j] = weight
        size = add_any_order(size, abs(weight))
    addends = abs(model.offset[k]) + abs(model.bias[k]) / LEAST_SCALE
    doubt = rows.error * size + addends * 2.0**-48 + 1e-25
    # Where float32 could overflow or lose digits to underflow, every score is in doubt.
    rows.doubt[k] = doubt if size < 1e30 else math.inf


def refine(rows: Screened, visit: Visit, model: Weights, strategy: Strategy, margin: float) -> None:
    _refine(strategy, rows, visit, model, margin)


@helper
def _place(quantum: Quantum | None, i: int) -> int:
    """Of row i, in `exact`. With a quantum, `refine` must have worked it out there."""
    return i if quantum is None else 0


@helper
def _work_out(quantum: Quantum | None, rows: Screened, i: int) -> None:
    """Have row i in `exact`. A row is refined before it is learned from, so this serves its update too."""
    if quantum is not None:
        for j in range(len(rows.unit)):
            rows.exact[0, j] = multiple(quantum, np.float64(rows.rough[u64(i), j]))


@helper
def _make_exact(rows: Screened, visit: Visit, model: Weights, k: int) -> None:
    model.scores[k] = score_of(model, visit, k, dense.dot(rows.exact, _place(rows.quantum, visit.i), model.weights, k))


def _refine_each(strategy: OneVsRest, rows: Screened, visit: Visit, model: Weights, margin: float) -> None:
    """Each score that is not surely over the margin, on its right side."""
    is_at_hand = False
    for k in range(len(model.scores)):
        y = 1.0 if visit.label == strategy.first + k else -1.0
        if not y * model.scores[k] > margin + visit.scale * rows.doubt[k]:
            if not is_at_hand:
                _work_out(rows.quantum, rows, visit.i)
                is_at_hand = True
            _make_exact(rows, visit, model, k)


def _refine_joint(strategy: Joint, rows: Screened, visit: Visit, model: Weights, margin: float) -> None:
    """Unless the row is surely right, its own score and every possible rival's."""
    doubt = 2 * visit.scale * largest(rows.doubt)
    rival = rival_score(model.scores, visit.label)
    if model.scores[visit.label] - rival > margin + doubt:
        return
    _work_out(rows.quantum, rows, visit.i)
    for k in range(len(model.scores)):
        if k == visit.label or not model.scores[k] < rival - doubt:
            _make_exact(rows, visit, model, k)


@by_type
def _refine(strategy: Any, *args: Any) -> Any:
    return _refine_joint if class_of(strategy) is Joint else _refine_each
