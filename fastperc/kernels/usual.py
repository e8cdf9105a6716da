"""The kernels that the usual jobs will need, and the first kernel by which each such job shows itself.

A kernel is compiled for the types of its arguments, so empty arrays stand in for them. A wrong entry only wastes a
compilation, and a test holds these lists to what the jobs really call.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import DTypeLike

from fastperc.base.arrays import NO_REST, STORAGE, Array, Coded, FeatureRows, Rows, frozen, values_of
from fastperc.kernels import bins, columns, image, loops, scores, softmax, text
from fastperc.kernels.rules import Perceptron
from fastperc.kernels.state import Binary, BinaryOrJoint, Gains, Joint, Strategy, Targets, Weights
from fastperc.kernels.storage.screened import Screened


class Variant(NamedTuple):
    """A kernel for certain types of arguments."""

    kernel: Any
    types: tuple[object, ...]

    @classmethod
    def of(cls, kernel: object, *args: object) -> "Variant":
        return cls(kernel, tuple(map(numba.typeof, args)))


class Needs(NamedTuple):
    signs: list[object]  # kernels or variants: the job is under way if one of them has to be compiled
    variants: list[Variant]  # the slowest to compile first


def _written(dtype: DTypeLike = np.float64, dimensions: int = 1) -> Array:
    return np.zeros((0,) * dimensions, dtype)


def _read(dtype: DTypeLike = np.float64, dimensions: int = 1) -> Array:
    return frozen(_written(dtype, dimensions))


_PICKS = _read(np.int64)
_GAINS = Gains(_read(), _read(), _PICKS)
_BYTES, _FLOATS = _read(np.uint8, 2), _read(np.float64, 2)
_SPARSE_FLOATS = NO_REST._replace(values=_read())
_CODED = Coded(_read(np.float32, 2), _read(np.uint16, 2), _read(np.uint32), NO_REST, (0, 0))
_SCREENED = Screened(_BYTES, _BYTES, _written(), 0.0, _written(np.float32, 2), _written())


def _learn(
    rows: loops.Storage, strategy: Strategy, gains: Gains | None = None, dtype: DTypeLike = np.float64
) -> Variant:
    targets = Targets(_read(np.int16), _read(), _read())
    model = Weights(
        weights=_written(dtype, 2), sums=_written(np.float64, 2), bias=_written(), bias_sums=_written(),
        offset=_written(), scores=_written(), room=_written(np.int64), decay=_written(),
        keep=0.0, boost=0.0, bias_gain=0.0,
    )  # fmt: skip
    return Variant.of(loops.learn, rows, _PICKS, 0, 0, targets, model, strategy, Perceptron(0.0), gains, None)


def _score(rows: FeatureRows) -> Variant:
    return Variant.of(scores.score, rows, _PICKS, _FLOATS, _read(), 0.0, _written(np.float64, 2))


def _extents(rows: Rows) -> Variant:
    ends = _written(values_of(rows).dtype)
    return Variant.of(columns.extents, rows, _PICKS, _written(np.int32), ends, ends)


def _moments(rows: Rows) -> Variant:
    return Variant.of(columns.moments, rows, _PICKS, _written(), _written(), _written())


_LOG_LOSS = Variant.of(
    softmax.log_loss, _written(np.float64, 2), _written(np.int32), _written(), 0.0, _written(), _written(np.float64, 2)
)
_FILL_CODES = Variant.of(
    bins.fill_codes, _written(np.uint16, 2), _written(np.uint8, 2), _written(np.uint8), _read(np.int64, 2), _BYTES,
    (bins.Lookup(_read(np.int64, 3), _read(np.uint16, 2)),) * 2, _written(np.uint16, 2), _written(np.uint16, 2),
)  # fmt: skip
_PLAIN_LOOPS = [_learn(rows, BinaryOrJoint(), _GAINS) for rows in (_FLOATS, _SPARSE_FLOATS)]
_TWO_CLASSES = _learn(_BYTES, Binary(), dtype=np.int16)
_MANY_CLASSES = _learn(_BYTES, Joint(0), dtype=np.int16)

JOBS = {
    "crosses": Needs(
        [bins.describe], [_learn(_CODED, BinaryOrJoint(), _GAINS), _score(_CODED), _FILL_CODES, _LOG_LOSS]
    ),
    "plain tables": Needs(
        [*_PLAIN_LOOPS],
        [
            *_PLAIN_LOOPS,
            *(make(rows) for make in (_score, _moments) for rows in (_FLOATS, _SPARSE_FLOATS)),
            *(_extents(_read(dtype, 2)) for dtype in STORAGE),
            _extents(_SPARSE_FLOATS),
        ],
    ),
    "text": Needs([text.fold], [_learn(NO_REST, BinaryOrJoint()), _score(NO_REST), _LOG_LOSS]),
    "images": Needs([image.pool_gradients], [_MANY_CLASSES, _score(_BYTES)]),
    "pixels, two classes": Needs([_TWO_CLASSES], [_TWO_CLASSES, _score(_BYTES)]),
    "pixels": Needs([_MANY_CLASSES], [_MANY_CLASSES, _learn(_SCREENED, Joint(0)), _score(_BYTES)]),
}
