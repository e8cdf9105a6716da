"""Sets of bins in words, such as `age 30 to 35` or `job=admin`. A set is an integer with a bit for each bin."""

from collections.abc import Iterable, Mapping

import numpy as np

from fastperc.features.crosses.inputs import CalendarField, Inputs, quantity_columns
from fastperc.kernels.bins import BINS, MISSING, NO_EDGE
from fastperc.tables.schema import Schema

_ALL = (1 << BINS) - 1
_LATEST = 1e15  # seconds


def bin_set(bins: Iterable[int]) -> int:
    return sum(1 << n for n in bins)


def cell_sets(cuts: list[list[int]], cell: int) -> dict[int, int]:
    """For each input of a cross, the bins that lie in this cell."""
    sets: dict[int, int] = {}
    for bit, (j, low, high) in zip(reversed(range(len(cuts))), cuts, strict=True):
        inside = (2 << high) - (1 << low)
        sets[j] = sets.get(j, _ALL) & (inside if cell >> bit & 1 else ~inside)
    return sets


class Namer:
    def __init__(self, inputs: Inputs, schema: Schema) -> None:
        self.inputs, self.schema = inputs, schema
        self._columns = quantity_columns(schema)
        self._known: dict[tuple[int, int], str] = {}

    def quantity(self, n: int) -> str:
        title = self.schema.title(self._columns[n])
        return title if n < self.schema.numeric else f"{title} trend"

    def factor(self, n: int) -> str:
        factor = self.inputs.factors[n]
        title = self.schema.title(factor.column)
        return f"{title} {factor.field}" if isinstance(factor, CalendarField) else title

    def title(self, j: int) -> str:
        """Of input j."""
        binned = self.inputs.binned
        return self.schema.title(self._columns[binned[j]]) if j < len(binned) else self.factor(j - len(binned))

    def level(self, n: int, level: int | None) -> str:
        """`None` stands for those that have no feature."""
        return f"{self.factor(n)}={'(other)' if level is None else self.inputs.factors[n].levels[level] or '(missing)'}"

    def condition(self, sets: Mapping[int, int]) -> str:
        """That each of these inputs lies in its set of bins."""
        for key in sets.items():
            if key not in self._known:
                j, bins = key
                self._known[key] = self._range(j, bins) if j < len(self.inputs.binned) else self._levels(j, bins)
        return " & ".join(self._known[key] for key in sorted(sets.items()))

    def _range(self, j: int, bins: int) -> str:
        """It includes its lower end, and not its upper."""
        edges = self.inputs.edges[j]
        count = int((edges < NO_EDGE).sum())
        present = bins & ((2 << count) - 1) & ~(1 << MISSING)
        has_missing = bins >> MISSING
        if not present:
            return f"{self.title(j)} {'missing' if has_missing else '(no value)'}"
        first, last = (present & -present).bit_length() - 1, present.bit_length() - 1
        low = self._value(j, edges[first - 1]) if first else None
        high = self._value(j, edges[last]) if last < count else None
        words = f"{low} to {high}" if low and high else f"from {low}" if low else f"under {high}" if high else "present"
        # Every range that is open at the top has the gaps too. That is worth saying only where there are many.
        gaps = " or missing" if has_missing and self.inputs.patchy[self.inputs.binned[j]] else ""
        return f"{self.title(j)} {words}{gaps}"

    def _value(self, j: int, value: float) -> str:
        if self.inputs.binned[j] < self.schema.numeric:
            return f"{value:.15g}" if value == round(value) else f"{value:.6g}"
        time = np.datetime64(int(np.clip(value, -_LATEST, _LATEST)), "s")
        return str(time).removesuffix("T00:00:00")

    def _levels(self, j: int, bins: int) -> str:
        levels = self.inputs.factors[j - len(self.inputs.binned)].levels
        names = [level or "(missing)" for level in levels[: BINS - 1]]
        if len(levels) >= BINS:
            names[-1] = "(rare)"
        inside = [name for n, name in enumerate(names, 1) if bins >> n & 1]
        outside = [name for n, name in enumerate(names, 1) if not bins >> n & 1]
        title = self.title(j)
        if len(inside) <= 1:
            return f"{title}={inside[0]}" if inside else f"{title}=(other)" if bins & 1 else f"{title} (no value)"
        if not self.inputs.unordered[j]:
            return f"{title} {inside[0]} to {inside[-1]}"
        return f"{title} not {'/'.join(outside)}" if 0 < len(outside) < len(inside) else f"{title}={'/'.join(inside)}"
