"""Keeping the likely label and IDs out of the matrix, so that it can serve as the features without a copy.

These are hints on layout. A wrong one costs time, and never changes a result.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from fastperc.tables import guesses
from fastperc.tables.readers.header import is_count
from fastperc.tables.readers.plan import Plan, Request
from fastperc.tables.schema import UNDECIDED
from fastperc.tables.table import Layout


def set_aside(plan: Plan, layout: Layout, request: Request, sample: Callable[[int], Sequence[str]]) -> None:
    """`sample` gives the first cells of a column."""
    names = layout.names or []
    known = request.known
    is_undecided = request.is_first or (known is not None and UNDECIDED in known.roles)
    free = [j for j in range(len(names)) if j not in plan.skipped and j not in plan.apart]
    while is_undecided and len(free) > 1 and _may_be_id(free[0], layout, sample):
        plan.apart.add(free.pop(0))
    may_have_label = request.labelled if is_undecided else len(names) == (request.width or -1) + 1
    if may_have_label and free and not plan.labels:
        ends = sorted({free[0], free[-1]})
        plan.apart.add(max(ends, key=lambda j: guesses.likeness(Counter(sample(j)[:500]))))
        plan.labels.update(ends)
    else:
        plan.apart |= plan.labels


def _may_be_id(j: int, layout: Layout, sample: Callable[[int], Sequence[str]]) -> bool:
    name = (layout.names or [])[j]
    if layout.named and (guesses.is_index_name(name) or guesses.is_id_name(name)):
        return True
    return j == 0 and len(cells := sample(0)) > 2 and is_count(cells)
