"""Cells that came as text: which columns hold nothing but plain numbers, and batches of those and the others."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from fastperc.base import limits
from fastperc.base.arrays import Array, narrowed
from fastperc.errors import DataError
from fastperc.tables.cells import markers
from fastperc.tables.guesses import is_continuous
from fastperc.tables.kinds import is_compact_date
from fastperc.tables.numbers import is_number_like, marks_of
from fastperc.tables.readers.header import Sample
from fastperc.tables.readers.hints import set_aside
from fastperc.tables.readers.plan import Batch, NotPlainError, Plan, Request
from fastperc.tables.readers.series import spelled_series
from fastperc.tables.table import Layout, Spelled

# Either a frame, or all cells in one series, row after row. A frame's cost per column would
# swamp a table with tens of thousands of them.
Cells = pl.DataFrame | pl.Series

_CODE = r"0[0-9]+"
_DOUBTFUL = r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}"  # 2.203 may be two thousand and more
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_MOST_VOTES = 20  # of a column, on the decimal mark


def evident_decimal(sample: Sample) -> str | None:
    """The decimal mark, if some cells fit only one."""
    votes: Counter[str] = Counter()
    for cells in sample:
        if (joined := "".join(cells)).isdigit() or ("." not in joined and "," not in joined):
            continue
        if 2 * sum(map(is_number_like, cells[:50])) < sum(map(bool, cells[:50])):
            continue
        fitting = (marks_of(cell) for cell in cells if "." in cell or "," in cell)
        settled = (min(marks) for marks in fitting if len(marks) == 1)
        votes.update(mark for mark, _ in zip(settled, range(_MOST_VOTES), strict=False))
        if votes.total() > 50 * _MOST_VOTES:
            break
    return max(".,", key=votes.__getitem__) if votes else None


class PlainColumns:
    """Sorts a table's columns by their first cells, and notices those that stop being plain numbers later."""

    def __init__(self, layout: Layout, plan: Plan, request: Request, sample: Sample, decimal: str | None) -> None:
        """`decimal` is the decimal mark, if it is settled."""
        set_aside(plan, layout, request, sample.__getitem__)
        self.plan = plan
        self.width = len(sample)
        self.decimal = decimal
        self.gaps = markers(request.missing, among_numbers=True)
        self.spoiled: set[int] = set()
        mark = re.escape(decimal or ".")
        number = rf"[-+]?(?:[0-9]++(?:{mark}[0-9]*+)?|{mark}[0-9]++)(?:[eE][-+]?[0-9]{{1,2}})?"
        gap = "|".join(map(re.escape, self.gaps))
        self._patterns = {
            is_wanted: re.compile(rf"(?:(?:(?!(?:{self._unplain(is_wanted)})\0){number}|{gap})\0)*+")
            for is_wanted in (False, True)
        }
        read = [j for j in range(self.width) if j not in plan.skipped]
        self.numbers = [j for j in read if j not in plan.spelled and self._starts_plain(j, sample[j])]
        self.spelled = sorted({*read, *plan.keep}.difference(self.numbers))
        self.apart = [j for j in self.numbers if j in plan.apart]
        self.in_matrix = [j for j in self.numbers if j not in plan.apart]

    def _unplain(self, is_wanted: bool) -> str:
        """What Polars would take for a number, but must be judged with its whole column."""
        patterns = [] if is_wanted else [_CODE]
        patterns += [] if self.decimal else [_DOUBTFUL]
        return "|".join(patterns) or r"\x00"

    def _starts_plain(self, j: int, cells: Sequence[str]) -> bool:
        is_wanted = j in self.plan.formats
        if not self._patterns[is_wanted].fullmatch("\0".join(cells) + "\0"):
            return False
        present = (cell for cell in cells if cell not in self.gaps)
        if not is_wanted and is_compact_date(next(present, "")) and all(map(is_compact_date, present)):
            return False
        if j in self.plan.labels and not all(map(_WHOLE.fullmatch, cells)):
            return is_continuous(cell.replace(",", ".") for cell in cells)
        return True

    def watched(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Once a column is spoiled, the rest is only scanned for more, so that one further reading will do."""
        yield from (batch for batch in batches if not self.spoiled)
        if self.spoiled:
            raise NotPlainError(self.spoiled)

    def batch(self, cells: Cells, lines: Array) -> Batch:
        """A frame's columns may be numbers already."""
        others: dict[int, Array | Spelled] = {j: self._matrix(cells, [j])[:, 0] for j in self.apart}
        matrix = self._matrix(cells, self.in_matrix) if self.in_matrix else np.zeros((len(lines), 0), np.uint8)
        for j in [] if self.spoiled else self.spelled:
            column = cells.to_series(j) if isinstance(cells, pl.DataFrame) else cells.gather_every(self.width, j)
            others[j] = spelled_series(column)
        return Batch(matrix, lines, others)

    def _matrix(self, cells: Cells, places: list[int]) -> Array:
        are_wanted = np.array([j in self.plan.formats for j in places])
        if isinstance(cells, pl.Series):
            if len(places) < self.width:
                cells = cells.gather((np.arange(0, len(cells), self.width)[:, None] + places).reshape(-1))
            matrix = self._parsed(cells, are_wanted)
        else:
            is_run = places[-1] - places[0] + 1 == len(places)
            frame = cells[:, places[0] : places[-1] + 1] if is_run else cells[:, places]
            dtypes = set(frame.dtypes)
            if len(dtypes) == 1 and pl.String not in dtypes:
                matrix = frame.to_numpy(order="c")
            else:
                matrix = np.column_stack(
                    [self._parsed(column, are_wanted[n : n + 1]) for n, column in enumerate(frame)]
                )
        try:
            return narrowed(matrix, missing=True, threads=1)
        except DataError:
            unusable = (np.abs(matrix) > limits.MAGNITUDE).any(axis=0)
            self.spoiled.update(np.array(places)[unusable].tolist())
            return matrix

    def _parsed(self, cells: pl.Series, are_wanted: Array) -> Array:
        """Rows of so many columns, with NaN where a cell is a gap, and infinity where it is no plain number."""
        if cells.dtype != pl.String:
            return cells.to_numpy().reshape(-1, len(are_wanted))
        cells = cells.fill_null("").str.strip_chars()
        # Beside decimal commas a point separates thousands, and so must fail to parse.
        pointed = cells.str.replace_many([".", ","], ["!", "."]) if self.decimal == "," else cells
        numbers = pointed.cast(pl.Float64, strict=False)
        values = numbers.fill_null(np.inf).to_numpy(writable=True).reshape(-1, len(are_wanted))
        for is_wanted in set(are_wanted.tolist()):
            unplain = cells.str.contains(f"^(?:{self._unplain(is_wanted)})$").to_numpy().reshape(values.shape)
            values[unplain & (are_wanted == is_wanted)] = np.inf
        if numbers.null_count():
            values[cells.is_in(list(self.gaps)).to_numpy().reshape(values.shape)] = np.nan
        return values
