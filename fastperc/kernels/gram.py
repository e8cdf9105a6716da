"""The kernel perceptron's loops.

The model is a list of corrections: a row, a class that gains it, and a class that loses it. Rows
to be scored are packed side by side in a panel, and corrections are applied to the whole panel in
the order in which they were made. Each score is thus the same sum, in the same order, as a
row-by-row perceptron's, whatever the panels and threads.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import intp, types

from fastperc.base.arrays import Array, Csr, Rows
from fastperc.kernels.jit import by_type, class_of, helper, kernel
from fastperc.kernels.rivals import best_rival
from fastperc.kernels.rows import by_layout, entry, fetch, span, squared_norm
from fastperc.kernels.simd import byte_products, multiply, row_mixer, widest_vectors
from fastperc.kernels.state import Gains, Targets, row_weight, u64

PANEL = 64
_LESS_128 = -0x7F7F7F80  # an exclusive or with it takes 128 from each of four bytes
_mix = row_mixer(PANEL)
_TAYLOR = np.array([1 / math.factorial(n) for n in range(12, -1, -1)])


class Rbf(NamedTuple):
    gamma: float


class Poly(NamedTuple):
    gamma: float
    constant: float
    degree: int


class Measured(NamedTuple):
    rows: Rows
    norms: Array  # squared, after scaling
    totals: Array  # of each row's raw values


class Corrections(NamedTuple):
    rows: Array
    classes: Array  # the one that gains, and the one that loses
    steps: Array


class Ledger(NamedTuple):
    """What `correct` writes to."""

    made: Corrections
    visits: Array  # per correction: the position of its row among those of its call
    scores: Array  # `[row, class]`
    stand_ins: Array  # per row: the support row that takes its corrections, usually itself; -1 if it has none yet
    shares: Array  # per row: how much of a step goes to its stand-in


class Neighbours(NamedTuple):
    rows: Array
    gaps: Array  # the squared distance, less the picked row's own squared norm


class Panel(NamedTuple):
    values: Array  # float64 `[feature, row]`, scaled and otherwise zero; or int32, as `byte_products` reads it
    norms: Array
    offsets: Array  # each row's product with the centre
    scores: Array  # `[class, row]`
    products: Array  # scratch, for four corrections and one more line


@kernel
def measure(measured: Measured, gains: Gains | None) -> None:
    widest_vectors()
    rows = measured.rows
    for i in range(rows.shape[0]):
        measured.norms[i] = squared_norm(rows, i, gains)
        start, stop = span(rows, i)
        total = 0.0
        for p in range(start, stop):
            total += entry(rows, i, p)[1]
        measured.totals[i] = total


def _fill_dense(rows: Array, picks: Array, gains: Gains | None, values: Array) -> None:
    for j in range(u64(rows.shape[1])):
        for r in range(u64(len(picks))):
            x = rows[u64(picks[r]), j]
            values[j, r] = x if gains is None else gains.gain[j] * (x - gains.centre[j])


def _fill_sparse(rows: Csr, picks: Array, gains: Gains | None, values: Array) -> None:
    for r in range(len(picks)):
        if gains is not None:
            for j in gains.centred:
                values[j, r] = -gains.gain[j] * gains.centre[j]
        start, stop = span(rows, picks[r])
        for p in range(start, stop):
            j, x = entry(rows, picks[r], p)
            values[j, r] = x if gains is None else gains.gain[j] * (x - gains.centre[j])


def _clear_sparse(rows: Csr, picks: Array, values: Array) -> None:
    for r in range(len(picks)):
        start, stop = span(rows, picks[r])
        for p in range(start, stop):
            values[entry(rows, picks[r], p)[0], r] = 0


_fill = by_layout(_fill_dense, _fill_sparse)
_clear = by_layout(lambda rows, picks, values: None, _clear_sparse)  # the next rows overwrite a dense panel


def _place_floats(panel: Panel, rows: Rows, picks: Array, gains: Gains | None) -> None:
    _fill(rows, picks, gains, panel.values)
    if gains is not None:
        for r in range(len(picks)):
            panel.offsets[r] = 0.0
        for j in gains.centred:
            for r in range(len(picks)):
                panel.offsets[r] += panel.values[j, r] * gains.centre[j]


def _place_bytes(panel: Panel, rows: Array, picks: Array, gains: None) -> None:
    for r in range(len(picks)):
        row = rows[picks[r]]
        spare = -len(row) % 4
        groups = row[: len(row) // 4 * 4].view(np.int32)
        for g in range(len(groups)):
            panel.values[g, r] = groups[g] ^ _LESS_128
        if spare:
            panel.values[len(groups), r] = (row[-4:].view(np.int32)[0] ^ _LESS_128) & (-1 << 8 * spare)


def _dense_products(rows: Array, four: tuple[int, ...], count: int, panel: Panel) -> None:
    multiply(rows, four, panel.values, panel.products, (0, 1, 2, 3))


def _sparse_products(rows: Csr, four: tuple[int, ...], count: int, panel: Panel) -> None:
    for n in range(count):
        i = four[n]
        _mix(rows.values, rows.indices, rows.starts[i], rows.starts[i + 1], panel.values, panel.products[n])


_products = by_layout(_dense_products, _sparse_products)


def _multiply_floats(panel: Panel, support: Measured, four: tuple[int, ...], count: int) -> None:
    _products(support.rows, four, count, panel)
    for n in range(count):
        for r in range(len(panel.norms)):
            panel.products[n, r] -= panel.offsets[r]


def _multiply_bytes(panel: Panel, support: Measured, four: tuple[int, ...], count: int) -> None:
    byte_products(support.rows, four, panel.values, panel.products)
    for n in range(count):
        shift = 128 * support.totals[four[n]]
        for r in range(PANEL):
            panel.products[n, r] += shift


def _by_panel(floats: Any, whole: Any) -> Any:
    return by_type(lambda panel, *args: floats if panel[0].dtype == types.float64 else whole)


_place = _by_panel(_place_floats, _place_bytes)  # the picked rows, side by side
_multiply = _by_panel(_multiply_floats, _multiply_bytes)  # up to four support rows with the panel


@helper
def _exp(x: float) -> float:
    """For x up to 0, to the last digit or so. Unlike the C library's, it vectorises and is the same everywhere."""
    shifted = max(x, -700.0) * 1.4426950408889634 + 6755399441055744.0  # 1.5 * 2^52: rounds to a whole number
    n = shifted - 6755399441055744.0
    rest = max(x, -700.0) - n * 0.6931471803691238 - n * 1.9082149292705877e-10
    total = 0.0
    for term in range(len(_TAYLOR)):
        total = total * rest + _TAYLOR[term]
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return total * power if x > -700.0 else 0.0


def _rbf(shape: Rbf, panel: Panel, n: int, norm: float) -> None:
    for r in range(len(panel.norms)):
        distance = max(0.0, norm + panel.norms[r] - 2 * panel.products[u64(n), r])
        panel.products[4, r] = _exp(-shape.gamma * distance)


def _poly(shape: Poly, panel: Panel, n: int, norm: float) -> None:
    for r in range(len(panel.norms)):
        panel.products[4, r] = 1.0
    for _ in range(shape.degree):
        for r in range(len(panel.norms)):
            panel.products[4, r] *= shape.gamma * panel.products[u64(n), r] + shape.constant


@by_type
def _similarities(shape: Any, *args: Any) -> Any:
    """From line n of the products into their last line."""
    return {Rbf: _rbf, Poly: _poly}[class_of(shape)]


@helper
def _apply(panel: Panel, shape: Rbf | Poly, support: Measured, made: Corrections, start: int, stop: int) -> None:
    rows = made.rows
    last = stop - 1
    for e in range(start, stop, 4):
        for coming in range(e + 4, min(e + 8, stop)):
            fetch(support.rows, rows[coming])
        four = (rows[e], rows[min(e + 1, last)], rows[min(e + 2, last)], rows[min(e + 3, last)])
        _multiply(panel, support, four, min(4, stop - e))
        for n in range(min(4, stop - e)):
            _similarities(shape, panel, n, support.norms[four[n]])
            for side in range(2):
                k = u64(made.classes[e + n, side])
                step = made.steps[e + n] * (1 - 2 * side)
                for r in range(len(panel.norms)):
                    panel.scores[k, r] += step * panel.products[4, r]


@helper
def _pack(panel: Panel, rows: Rows, picks: Array, gains: Gains | None, scores: Array, places: Array) -> None:
    _place(panel, rows, picks, gains)
    for r in range(len(picks)):
        panel.norms[r] = squared_norm(rows, picks[r], gains)
        for k in range(scores.shape[1]):
            panel.scores[k, r] = scores[places[r], k]


@helper
def _unpack(panel: Panel, rows: Rows, picks: Array, scores: Array, places: Array) -> None:
    _clear(rows, picks, panel.values)
    for r in range(len(picks)):
        for k in range(scores.shape[1]):
            scores[places[r], k] = panel.scores[k, r]


@kernel
def catch_up(
    rows: Rows,
    picks: Array,
    gains: Gains | None,
    panel: Panel,
    shape: Rbf | Poly,
    support: Measured,
    made: Corrections,
    seen: Array,
    stop: int,
    scores: Array,
    places: Array,
) -> None:
    """Add to `scores[places]` the corrections that the picked rows have not `seen`, up to `stop`."""
    widest_vectors()
    size = len(panel.norms)
    for first in range(0, len(picks), size):
        if seen[first] < stop:
            some, where = picks[first : first + size], places[first : first + size]
            _pack(panel, rows, some, gains, scores, where)
            _apply(panel, shape, support, made, seen[first], stop)
            _unpack(panel, rows, some, scores, where)


@kernel
def nearest(
    rows: Rows, picks: Array, gains: Gains | None, panel: Panel, support: Measured, barred: Array, found: Neighbours
) -> None:
    """For each picked row, the nearest support row other than the one that is `barred` to it."""
    widest_vectors()
    size = len(panel.norms)
    last = len(support.norms) - 1
    for first in range(0, len(picks), size):
        some = picks[first : first + size]
        _place(panel, rows, some, gains)
        for s in range(0, last + 1, 4):
            four = (s, min(s + 1, last), min(s + 2, last), min(s + 3, last))
            _multiply(panel, support, four, 4)
            for n in range(4):
                other = four[n]
                norm = support.norms[other]
                for r in range(len(some)):
                    at = u64(first + r)
                    gap = norm - 2 * panel.products[n, r]
                    closer = (gap < found.gaps[at]) & (barred[at] != other)
                    found.gaps[at] = gap if closer else found.gaps[at]
                    found.rows[at] = other if closer else found.rows[at]
        _clear(rows, some, panel.values)


@kernel
def correct(
    data: Measured,
    picks: Array,
    gains: Gains | None,
    panel: Panel,
    shape: Rbf | Poly,
    targets: Targets,
    margin: float,
    ledger: Ledger,
    start: int,
    seen: Array,
    room: int,
) -> tuple[int, int, int, int, float]:
    """Learn from rows that have seen the corrections before `start`. It stops at a row that finds no `room`.

    `seen` gets the number of corrections that each row has now seen. Returns the rows done, the number of
    corrections in all, the room left for support rows, the mistakes and the loss.
    """
    widest_vectors()
    made, scores = ledger.made, ledger.scores
    count = start
    mistakes = 0
    loss = 0.0
    for first in range(0, len(picks), len(panel.norms)):
        some = picks[first : first + len(panel.norms)]
        _pack(panel, data.rows, some, gains, scores, some)
        _apply(panel, shape, data, made, start, count)
        for r in range(len(some)):
            i = some[r]
            label = intp(targets.labels[i])
            for k in range(scores.shape[1]):
                scores[i, k] = panel.scores[k, r]
            rival = best_rival(scores[i], label)
            lead = panel.scores[label, r] - panel.scores[rival, r]
            step = row_weight(targets, i, True)
            if lead > margin or step == 0:
                continue
            if ledger.stand_ins[i] < 0:
                if not room:
                    _unpack(panel, data.rows, some, scores, some)
                    return first + r, count, room, mistakes, loss
                ledger.stand_ins[i] = i
                room -= 1
            made.rows[count] = ledger.stand_ins[i]
            made.steps[count] = step * ledger.shares[i]
            made.classes[count, 0], made.classes[count, 1] = label, rival
            ledger.visits[count] = first + r
            _apply(panel, shape, data, made, count, count + 1)
            count += 1
            mistakes += lead <= 0
            loss += margin - lead
        _unpack(panel, data.rows, some, scores, some)
        for r in range(len(some)):
            seen[first + r] = count
    return len(picks), count, room, mistakes, loss
