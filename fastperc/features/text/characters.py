"""What each character is to the tokeniser: a space, part of a word, or a token by itself."""

import functools
import unicodedata

import numpy as np

from fastperc.base.arrays import Array
from fastperc.kernels import text as kernels

_CODE_POINTS = 0x110000


def classify(code: int) -> int:
    """A code point's entry in the character table."""
    character = chr(code)
    plain = unicodedata.normalize("NFKC", character)  # full-width letters, for one
    character = (plain if len(plain) == 1 else character).lower()[0].replace("ς", "σ")  # noqa: RUF001
    category = unicodedata.category(character)
    if category[0] == "Z" or category in ("Cc", "Cf"):
        return kernels.SPACE << kernels.KIND_SHIFT | ord(" ")
    # Chinese, Japanese and Korean characters are wide, and each is about as telling as a short word.
    is_letter = category[0] in "LMN" and unicodedata.east_asian_width(character) != "W"
    return (kernels.LETTER if is_letter else kernels.SINGLE) << kernels.KIND_SHIFT | ord(character)


@functools.cache
def _shared_characters() -> Array:
    characters = np.zeros(_CODE_POINTS, np.uint32)
    characters[:128] = [classify(code) for code in range(128)]
    return characters


def characters_for(cells: kernels.Cells) -> Array:
    """The character table, filled in as far as these cells need. Threads that race write the same entries."""
    characters = _shared_characters()
    missing = np.zeros(_CODE_POINTS, np.bool_)
    if kernels.mark_missing(cells, characters, missing):
        codes = np.flatnonzero(missing)
        characters[codes] = [classify(code) for code in codes.tolist()]
    return characters
