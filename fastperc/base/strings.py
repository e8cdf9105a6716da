"""Many strings in two arrays, which can be saved, mapped and handed to a kernel."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, Picks, frozen, gather_runs, starts_of


class Strings(NamedTuple):
    data: Array  # uint8: UTF-8
    starts: Array  # int64: where each string begins, then where the last one ends

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def tolist(self) -> list[str]:
        data = self.data[self.starts[0] : self.starts[-1]].tobytes()
        return [data[start:stop].decode() for start, stop in pairwise((self.starts - self.starts[0]).tolist())]

    def at(self, n: int) -> str:
        return self.data[self.starts[n] : self.starts[n + 1]].tobytes().decode()

    def take(self, picks: Picks) -> "Strings":
        """Some of the strings. A slice copies nothing."""
        if isinstance(picks, slice):
            return Strings(self.data, self.starts[picks.start : picks.stop + 1])
        places, starts = gather_runs(self.starts, picks)
        return Strings(frozen(self.data[places]), frozen(starts))


def packed(texts: Sequence[str]) -> Strings:
    cells = [text.encode(errors="replace") for text in texts]
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))
    return Strings(np.frombuffer(b"".join(cells), np.uint8), frozen(starts_of(lengths)))
