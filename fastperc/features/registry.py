"""The transforms of each choice of `--features`, in the order of their features."""

from fastperc.features.categories import Categories
from fastperc.features.crosses.transform import Crosses
from fastperc.features.image import Image
from fastperc.features.numbers import Numbers
from fastperc.features.text.transform import Text
from fastperc.features.times import Times
from fastperc.features.transform import Transform

TRANSFORMS: dict[str, list[type[Transform]]] = {
    "plain": [Numbers, Categories, Times, Text],
    "crosses": [Crosses, Text],
    "image": [Image],
}
