"""Many strings in two arrays, which can be saved, mapped and handed to a kernel."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, Picks, frozen, gather_runs


class Strings(NamedTuple):
    data: Array  # uint8: UTF-8
    starts: Array  # int64: where each string begins, then where the last one ends

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def tolist(self) -> list[str]:
        starts = self.starts.tolist()
        first = starts[0]
        data = self.data[first : starts[-1]].tobytes()
        return [data[start - first : stop - first].decode() for start, stop in pairwise(starts)]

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
    starts = np.fromiter(accumulate(map(len, cells), initial=0), np.int64, len(cells) + 1)
    starts.setflags(write=False)
    return Strings(np.frombuffer(b"".join(cells), np.uint8), starts)
