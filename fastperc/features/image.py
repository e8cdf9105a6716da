"""The numbers of a row as an image, whose features are its pooled gradients and channels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastperc.base.arrays import Array, Coded, Picks, count_of, to_dense
from fastperc.base.parts import Parts
from fastperc.base.stored import need
from fastperc.base.threads import spans
from fastperc.errors import DataError, listed
from fastperc.features.gradients import BATCH, ImageShape, image_features
from fastperc.features.margins import proposed_margin
from fastperc.features.numbers import Numbers
from fastperc.features.transform import Encoder, Hot, Plain, Segment
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.tables.table import CATEGORY, TEXT, TIME, Table

_MARGIN = 5  # in steps
_EPOCHS = 50
_MOST_CHANNELS = 4  # of a shape that begins with them
_PIXELS_AT_ONCE = 1 << 22  # which bounds the copies that filling gaps makes


@dataclass(frozen=True)
class Image(Plain):
    pixels: Numbers  # which reads them, and fills their gaps
    shape: ImageShape
    planar: bool = False  # whether a row holds one whole channel after another
    margin: float | None = None  # that it proposes

    @classmethod
    def fit(cls, examples: Parts[Examples], schema: Schema, settings: Settings) -> list["Image"]:
        if others := schema.names(CATEGORY, TIME, TEXT):
            raise DataError(
                f"--features image takes only pixels, but there are other columns: {listed(others)}. "
                "Leave them out with --ignore."
            )
        sizes = _sizes(schema, settings)
        planar = len(sizes) == 3 and sizes[0] <= _MOST_CHANNELS < sizes[2]
        shape = ImageShape(sizes[1], sizes[2], channels=sizes[0]) if planar else ImageShape(*sizes)
        (numbers,) = Numbers.fit(examples, schema, replace(settings, scale="none"))  # a bright pixel is no outlier
        pixels = Numbers(schema.numeric, numbers.means, patchy=numbers.patchy)
        return [cls(pixels, shape, planar, proposed_margin(_MARGIN, settings))]

    @property
    def width(self) -> int:
        return self.shape.feature_count

    @property
    def defaults(self) -> Mapping[str, object]:
        if self.margin is None:
            return {"scale": "common"}
        return {"scale": "common", "margin": self.margin, "epochs": _EPOCHS}

    def encoder(self, examples: Examples) -> Encoder:
        read = self.pixels.encoder(examples).apply
        step = BATCH * max(1, _PIXELS_AT_ONCE // (BATCH * self.pixels.width))

        def apply(table: Table, picks: Picks) -> list[Segment]:
            out = np.empty((count_of(picks), self.width), np.uint8)
            for part in spans(len(out), step):
                (rows,) = read(table, _within(picks, part))
                assert not isinstance(rows, Hot | Coded)
                out[part] = image_features(self._interleaved(to_dense(rows)), self.shape)
            return [out]

        return Encoder(apply, self.width, np.dtype(np.uint8))

    def _interleaved(self, rows: Array) -> Array:
        if not self.planar:
            return rows
        return rows.reshape(len(rows), self.shape.channels, -1).transpose(0, 2, 1).reshape(rows.shape)

    def extended(self, examples: Parts[Examples]) -> tuple["Image", Array | None]:
        return self, None

    def names(self, schema: Schema, features: Sequence[int]) -> list[str]:
        return [self.shape.feature_name(feature) for feature in features]

    def describe(self, schema: Schema) -> Mapping[int, str]:
        return self.pixels.describe(schema)

    def report(self, examples: Examples, training: bool) -> list[tuple[str, bool]]:
        return self.pixels.report(examples, training)

    def check(self, schema: Schema) -> None:
        self.pixels.check(schema)
        need(self.pixels.used is None and self.pixels.bounds is None, "the pixels")
        need(math.prod(self.shape) == schema.numeric > 0, "the image shape")


def _sizes(schema: Schema, settings: Settings) -> tuple[int, ...]:
    """The two or three sizes of an image, in the order in which a row holds them."""
    side = math.isqrt(schema.numeric)
    if settings.shape is not None:
        sizes = tuple(map(int, settings.shape.split("x")))
    else:
        sizes = schema.picture_shape() or (side, side)
    if len(sizes) <= 3 and math.prod(sizes) == schema.numeric:
        return sizes
    if settings.shape is not None:
        raise DataError(
            f"--shape {settings.shape} makes {math.prod(sizes):,} values, but a row has {schema.numeric:,}. "
            "Correct it, or leave out the columns that are no pixels with --ignore."
        )
    raise DataError(
        f"A row has {schema.numeric:,} values, and the data does not tell what image they make. "
        "Give --shape, such as 28x28 or 32x32x3."
    )


def _within(picks: Picks, part: slice) -> Picks:
    return slice(picks.start + part.start, picks.start + part.stop) if isinstance(picks, slice) else picks[part]
