"""The seeded shuffle. It is written out here so that a seed gives the same order in every release."""

import numpy as np

from fastperc.base.arrays import Array
from fastperc.kernels.jit import helper, kernel
from fastperc.kernels.state import u64

_GOLDEN = u64(0x9E3779B97F4A7C15)


@helper
def scrambled(x: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
    return x ^ (x >> u64(31))


@kernel
def shuffle(items: Array, seed: int, epoch: int, stream: int) -> None:
    """Fisher-Yates, in place. The order depends on the three numbers alone, so resuming needs no state."""
    state = scrambled(scrambled(scrambled(u64(seed) + _GOLDEN) + u64(epoch)) + u64(stream))
    for last in range(len(items) - 1, 0, -1):
        state += _GOLDEN
        other = u64(np.int64(scrambled(state) >> u64(11)) * 2.0**-53 * (last + 1))
        items[last], items[other] = items[other], items[last]
