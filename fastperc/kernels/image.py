"""Image features: the strength of each gradient direction, and the channels themselves, pooled on a grid.

The last axis of every working array runs over a batch of images. Each lane of a vector thus does one image's
arithmetic in the order written here, whatever the CPU, and narrow images fill the vectors as well as wide ones.
"""

from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.kernels.jit import helper, kernel
from fastperc.kernels.simd import widest_vectors
from fastperc.kernels.state import u64

f32 = np.float32

DIRECTIONS = 12
# The root mean square of an image's features. Channels are few beside directions, so they get more.
DIRECTION_LEVEL = 32
CHANNEL_LEVEL = 96
_SHRINK = 2.0**-24  # so that no sum overflows, even of the largest float32 values


class Pooling(NamedTuple):
    """Along one axis, each pixel is shared between two neighbouring cells."""

    cells: Array  # [pixel]; the first of the two
    shares: Array  # [pixel, 2]


class Scratch(NamedTuple):
    """Working space of float32 zeros. A plane is a direction or, after those, a channel."""

    lines: Array  # [3, x, image]; line y of one channel is at y % 3
    strip: Array  # [cell across * plane, image]; one line, pooled
    pooled: Array  # [cell down * cell across * plane, image]
    spare: Array  # [2, image]


@helper
def _load_line(images: Array, first: int, y: int, channel: int, line: Array) -> None:
    for n in range(line.shape[1]):
        i = u64(min(first + n, len(images) - 1))  # the last image fills up the last batch
        origin = images[i, 0, 0, 0] * f32(_SHRINK)  # taking it off makes a blank image exactly 0
        for x in range(len(line)):
            line[x, n] = images[i, u64(y), x, u64(channel)] * f32(_SHRINK) - origin


@helper
def _sobel(above: Array, line: Array, below: Array, x: int, dx: Array, dy: Array) -> None:
    left = u64(max(x - 1, 0))
    right = u64(min(x + 1, len(line) - 1))
    for n in range(len(dx)):
        falling = below[right, n] - above[left, n]
        rising = above[right, n] - below[left, n]
        dx[n] = f32(2) * (line[right, n] - line[left, n]) + (falling + rising)
        dy[n] = f32(2) * (below[x, n] - above[x, n]) + (falling - rising)


@helper
def _pool_line(scratch: Scratch, y: int, height: int, channel: int, planes: int, across: Pooling, edges: Array) -> None:
    """Pool line y of a channel across, into the strip."""
    above = scratch.lines[max(y - 1, 0) % 3]
    line = scratch.lines[y % 3]
    below = scratch.lines[min(y + 1, height - 1) % 3]
    dx = scratch.spare[0]
    dy = scratch.spare[1]
    for x in range(len(line)):
        _sobel(above, line, below, x, dx, dy)
        left = scratch.strip[across.cells[x] * planes :]
        right = left[planes:]
        left_share = across.shares[x, 0]
        right_share = across.shares[x, 1]
        for k in range(len(edges)):
            ax, ay, bx, by = edges[k, 0], edges[k, 1], edges[k, 2], edges[k, 3]
            for n in range(len(dx)):
                # The depth within the wedge splits a gradient between its two nearest directions, with no angles.
                strength = max(min(ax * dx[n] + ay * dy[n], bx * dx[n] + by * dy[n]), f32(0))
                left[k, n] += left_share * strength
                right[k, n] += right_share * strength
        plane = u64(DIRECTIONS + channel)
        for n in range(len(dx)):
            left[plane, n] += left_share * line[x, n]
            right[plane, n] += right_share * line[x, n]


@helper
def _pool_strip(scratch: Scratch, y: int, down: Pooling) -> None:
    """Move the strip of line y into the two rows of cells that share it."""
    strip = scratch.strip
    upper = scratch.pooled[down.cells[y] * len(strip) :]
    lower = upper[len(strip) :]
    upper_share = down.shares[y, 0]
    lower_share = down.shares[y, 1]
    for j in range(len(strip)):
        for n in range(strip.shape[1]):
            upper[j, n] += upper_share * strip[j, n]
            lower[j, n] += lower_share * strip[j, n]
            strip[j, n] = 0


@helper
def _normalise(scratch: Scratch, planes: int, start: int, stop: int, level: int) -> None:
    """Turn planes `start` to `stop` into square roots of the height over their lowest value, at this level."""
    pooled = scratch.pooled
    low = scratch.spare[0]
    total = scratch.spare[1]
    for n in range(len(low)):
        low[n] = np.inf
        total[n] = 0
    for cell in range(0, len(pooled), planes):
        for j in range(u64(cell + start), u64(cell + stop)):
            for n in range(len(low)):
                low[n] = min(low[n], pooled[j, n])
    for cell in range(0, len(pooled), planes):
        for j in range(u64(cell + start), u64(cell + stop)):
            for n in range(len(low)):
                pooled[j, n] -= low[n]
                total[n] += pooled[j, n]
    squares = f32(level * level * (len(pooled) // planes) * (stop - start))
    for cell in range(0, len(pooled), planes):
        for j in range(u64(cell + start), u64(cell + stop)):
            for n in range(len(low)):
                root = np.sqrt(pooled[j, n] / total[n] * squares)
                pooled[j, n] = min(root, f32(255)) if total[n] > 0 else f32(0)


@kernel
def pool_gradients(images: Array, down: Pooling, across: Pooling, edges: Array, scratch: Scratch, out: Array) -> None:
    """Write the bytes `out[image, cell down * cell across * plane]` of `images[image, y, x, channel]`.

    `edges[direction]` holds x and y of the two inward normals of the wedge between that direction's neighbours.
    """
    widest_vectors()
    count, height, _, channels = images.shape
    planes = DIRECTIONS + channels
    pooled = scratch.pooled
    for first in range(0, count, pooled.shape[1]):
        for p in range(pooled.size):
            pooled.flat[p] = 0
        for channel in range(channels):
            for y in range(-1, height):  # a line is loaded one step before it is pooled
                if y + 1 < height:
                    _load_line(images, first, y + 1, channel, scratch.lines[(y + 1) % 3])
                if y >= 0:
                    _pool_line(scratch, y, height, channel, planes, across, edges)
                    _pool_strip(scratch, y, down)
        for start, stop, level in (0, DIRECTIONS, DIRECTION_LEVEL), (DIRECTIONS, planes, CHANNEL_LEVEL):
            _normalise(scratch, planes, start, stop, level)
        for n in range(min(pooled.shape[1], count - first)):
            for j in range(len(pooled)):
                out[u64(first + n), j] = np.int32(pooled[j, n] + f32(0.5))
