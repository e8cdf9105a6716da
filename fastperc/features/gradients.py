"""Images as bytes: gradient directions and channels, pooled on a grid. There is nothing to fit.

An image's features do not change when a number is added to all of its pixels, or all are multiplied by one over 0.
"""

import math
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import STORAGE, Array, aligned_zeros, frozen
from fastperc.kernels.image import DIRECTIONS, Pooling, Scratch, pool_gradients

GRID = 6
BATCH = 64  # images that the kernel works on at once
_COLOURS = {1: ["brightness"], 3: ["red", "green", "blue"], 4: ["red", "green", "blue", "alpha"]}


class ImageShape(NamedTuple):
    height: int
    width: int
    channels: int = 1

    @property
    def grid(self) -> tuple[int, int]:
        """The cells down and across. Both are even, so the number of features is a multiple of 4."""
        return _cells(self.height), _cells(self.width)

    @property
    def feature_count(self) -> int:
        return math.prod(self.grid) * (DIRECTIONS + self.channels)

    def feature_name(self, feature: int) -> str:
        """Such as `gradient 90° at row 2, column 5`. At 0° it gets brighter to the right, and at 90° upwards."""
        cell, plane = divmod(feature, DIRECTIONS + self.channels)
        row, column = divmod(cell, self.grid[1])
        directions = [f"gradient {360 * k // DIRECTIONS}°" for k in range(DIRECTIONS)]
        channels = _COLOURS.get(self.channels) or [f"channel {c + 1}" for c in range(self.channels)]
        return f"{(directions + channels)[plane]} at row {row + 1}, column {column + 1}"


def image_features(rows: Array, shape: ImageShape) -> Array:
    """The uint8 features of flattened images, whose pixels are finite and have their channels side by side."""
    if rows.dtype not in STORAGE or rows.shape[1:] != (math.prod(shape),):
        raise ValueError("The rows must be of a storage type, and hold one image each.")
    out = np.empty((len(rows), shape.feature_count), np.uint8)
    down, across = shape.grid
    scratch = Scratch(
        lines=_batch_zeros(3, shape.width),
        strip=_batch_zeros(shape.feature_count // down),
        pooled=_batch_zeros(shape.feature_count),
        spare=_batch_zeros(2),
    )
    images = frozen(rows).reshape(len(rows), *shape)
    pool_gradients(images, _pooling(shape.height, down), _pooling(shape.width, across), _EDGES, scratch, out)
    return out


def _cells(pixels: int) -> int:
    return max(2, min(GRID, pixels // 2 * 2))


def _pooling(pixels: int, cells: int) -> Pooling:
    """Triangular weights about each cell's centre, which add up to 1 for each cell."""
    places = np.clip((np.arange(pixels) + 0.5) * cells / pixels - 0.5, 0, cells - 1)
    first = np.minimum(places.astype(np.int64), cells - 2)
    pairs = np.stack([first, first + 1], axis=1)
    shares = 1 - np.abs(places[:, None] - pairs)
    totals = np.bincount(pairs.ravel(), shares.ravel())
    return Pooling(first, (shares / totals[pairs]).astype(np.float32))


def _wedge_edges() -> Array:
    step = 2 * np.pi / DIRECTIONS
    before = step * (np.arange(DIRECTIONS) - 1)
    after = step * (np.arange(DIRECTIONS) + 1)
    edges = np.stack([-np.sin(before), -np.cos(before), np.sin(after), np.cos(after)], axis=1)  # y runs downwards
    return edges.round(9).astype(np.float32)  # the last digits of a sine depend on the CPU


_EDGES = _wedge_edges()


def _batch_zeros(*shape: int) -> Array:
    """Zeros with a last axis for the batch. They start on a cache line, so that no vector straddles two."""
    return aligned_zeros(math.prod(shape), BATCH, np.float32).reshape(*shape, BATCH)
