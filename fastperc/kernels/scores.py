"""The scoring loop. With nothing to learn between rows, it can take several at a time."""

import math

from fastperc.base.arrays import Array, Csr, FeatureRows
from fastperc.kernels.jit import helper, kernel
from fastperc.kernels.rows import by_layout, dots, look_ahead
from fastperc.kernels.simd import dot_tile, multiply, widest_vectors
from fastperc.kernels.storage.dense import TILE

MANY_CLASSES = 24  # from here on, dense rows take their weights as `[feature, class]`, like sparse ones
_BAND_BYTES = 8192
_dot_one, _dot_tile = dot_tile(1, 16), dot_tile(TILE, 16)


def _dense_products(rows: Array, picks: Array, weights: Array, out: Array) -> None:
    last = len(picks) - 1
    classes = out.shape[1]
    if classes >= MANY_CLASSES:
        for n in range(0, len(picks), 4):
            a, b, c = min(n + 1, last), min(n + 2, last), min(n + 3, last)
            multiply(rows, (picks[n], picks[a], picks[b], picks[c]), weights, out, (n, a, b, c))
        return
    # A few rows meet one tile of the weights after another, so that each tile stays in the L1 cache.
    band = 2 * max(1, min(32, _BAND_BYTES // (2 * rows.strides[0])))
    tiled = classes - classes % TILE
    for first in range(0, len(picks), band):
        stop = min(first + band, len(picks))
        for k in range(0, tiled, TILE):
            for n in range(first, stop, 2):
                m = min(n + 1, last)
                products = _dot_tile(rows, _pair(picks, n), weights, k, _pair(picks, n + band))
                for c in range(TILE):
                    out[n, k + c], out[m, k + c] = products[c], products[TILE + c]
        for k in range(tiled, classes):
            for n in range(first, stop, 2):
                m = min(n + 1, last)
                out[n, k], out[m, k] = _dot_one(rows, _pair(picks, n), weights, k, _pair(picks, n + band))


@helper
def _pair(picks: Array, n: int) -> tuple[int, int]:
    """Pick n and the next. The last one stands in for any past the end."""
    last = len(picks) - 1
    return picks[min(n, last)], picks[min(n + 1, last)]


def _sparse_products(rows: Csr, picks: Array, weights: Array, out: Array) -> None:
    last = len(picks) - 1
    for n in range(len(picks)):
        look_ahead(rows, picks[min(n + 12, last)], picks[min(n + 2, last)], weights)
        dots(rows, picks[n], picks[min(n + 6, last)], weights, out[n])


_products = by_layout(_dense_products, _sparse_products)


@kernel
def score(rows: FeatureRows, picks: Array, weights: Array, intercept: Array, unit: float, out: Array) -> bool:
    """Fill `out` with the scores of the picked rows, and say whether all are finite."""
    widest_vectors()
    _products(rows, picks, weights, out)
    finite = True
    if len(intercept) < 8:  # the longer loop goes inside
        for k in range(len(intercept)):
            for n in range(len(picks)):
                finite &= _finish(out, n, k, intercept[k], unit)
    else:
        for n in range(len(picks)):
            for k in range(len(intercept)):
                finite &= _finish(out, n, k, intercept[k], unit)
    return finite


@helper
def _finish(out: Array, n: int, k: int, intercept: float, unit: float) -> bool:
    out[n, k] = (out[n, k] + intercept) * unit
    return abs(out[n, k]) < math.inf
