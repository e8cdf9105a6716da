"""Tables whose columns have types already, whichever library holds them."""

import datetime
import decimal
import numbers
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import chain
from typing import Any, Protocol

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, narrowed
from fastperc.errors import DataError
from fastperc.tables.kinds import is_compact_date
from fastperc.tables.readers.hints import set_aside
from fastperc.tables.readers.plan import Batch, NotPlainError, Opened, Plan, Request, plan_for
from fastperc.tables.source import Source
from fastperc.tables.table import CATEGORY, FRAME, TEXT, TIME, Format, Layout, Spelled

_EPOCH = datetime.datetime(1970, 1, 1)
_SAMPLED = 200


class Type(Enum):
    NUMBER = auto()
    BOOL = auto()
    DURATION = auto()  # a number of seconds
    TIME = auto()
    STRING = auto()
    CATEGORY = auto()
    NUMBERED_CATEGORY = auto()
    OTHER = auto()


_NUMERIC = Type.NUMBER, Type.BOOL, Type.DURATION
_CATEGORICAL = Type.CATEGORY, Type.NUMBERED_CATEGORY


class TypedRows(Protocol):
    rows: int
    types: list[Type]

    def matrix(self, places: list[int]) -> Array:
        """These numeric columns side by side, with NaN for a gap."""

    def values(self, j: int) -> Array:
        """A numeric column, or times as seconds since 1970."""

    def spelled(self, j: int) -> Spelled:
        """Any column as text."""


def open_typed(
    layout: Layout, parts: Iterator[TypedRows], source: Source, request: Request, lines: Array | None = None
) -> Opened:
    """`lines` are the numbers of the rows, unless they simply count up."""
    first = next(parts)
    plan = plan_for(layout, source, request)
    set_aside(plan, layout, request, lambda j: _sample(first, j))
    spelled, apart, in_matrix = _sorted_by_type(first.types, plan, layout)
    if not layout.typed:  # it has no type for dates, so they may be written as 20240131
        dates = {j for j in in_matrix + apart if j not in plan.formats and _are_dates(first, j)}
        spelled += dates
        apart = [j for j in apart if j not in dates]
        in_matrix = [j for j in in_matrix if j not in dates]

    def batches() -> Iterator[Batch]:
        done = 0
        for part in chain([first], parts):
            others: dict[int, Array | Spelled] = {j: part.spelled(j) for j in spelled}
            others |= {j: part.values(j) for j in apart}
            numbered = np.arange(done + 1, done + part.rows + 1) if lines is None else lines[done : done + part.rows]
            yield Batch(_matrix(part, in_matrix), numbered, others)
            done += part.rows

    return Opened(layout, plan, batches())


def _sample(part: TypedRows, j: int) -> list[str]:
    if part.types[j] not in _NUMERIC:
        return ["a", "b"] * 5  # such a column is apart in any case, and as likely a label as any
    return [str(value) for value in part.values(j)[:_SAMPLED].tolist()]


def _are_dates(part: TypedRows, j: int) -> bool:
    if part.types[j] is not Type.NUMBER:
        return False
    present = [value for value in part.values(j)[:_SAMPLED].tolist() if value == value]
    return bool(present) and all(is_compact_date(str(value).removesuffix(".0")) for value in present)


def _sorted_by_type(types: list[Type], plan: Plan, layout: Layout) -> tuple[list[int], list[int], list[int]]:
    """The columns to spell, those to give as values, and those of the matrix. What the types say goes in the plan."""
    spelled: list[int] = []
    apart: list[int] = []
    in_matrix: list[int] = []
    for j, found in enumerate(types):
        if found is Type.NUMBER and j not in plan.spelled and j not in plan.skipped:
            (apart if j in plan.apart else in_matrix).append(j)
            continue
        if found in _CATEGORICAL:
            plan.formats.setdefault(j, Format(CATEGORY))
        wanted = plan.formats.get(j)
        as_text = j in plan.keep or (wanted is not None and wanted.kind in (CATEGORY, TEXT))
        if found is Type.OTHER and not as_text and j not in plan.labels & plan.spelled:
            plan.skipped.add(j)
        if j in plan.skipped and j not in plan.keep:
            continue
        if found is Type.BOOL:
            plan.value_types[j] = "bool"
        elif found in (Type.STRING, Type.CATEGORY) and layout.form == FRAME:
            plan.value_types[j] = "str"  # so that predictions compare equal to the caller's column
        if found is Type.TIME and not as_text and j not in plan.labels & plan.spelled:
            plan.value_types[j] = TIME
            apart.append(j)
        elif found is Type.NUMBER or (found in _NUMERIC and not as_text):
            is_apart = j in plan.apart or j in plan.spelled or j in plan.labels
            (apart if is_apart else in_matrix).append(j)
        else:
            spelled.append(j)
    return spelled, apart, in_matrix


def _matrix(part: TypedRows, places: list[int]) -> Array:
    if not places:
        return np.zeros((part.rows, 0), np.uint8)
    matrix = part.matrix(places)
    try:
        return narrowed(matrix, missing=True)
    except DataError:
        unusable = (np.abs(matrix) > np.float64(limits.MAGNITUDE)).any(axis=0)
        raise NotPlainError(np.array(places)[unusable].tolist()) from None


def side_by_side(columns: Sequence[Array]) -> Array:
    """Each column is copied in one run. `narrowed` then turns the result into rows, block by block."""
    return np.stack(columns).T


def seconds_of(times: Array) -> Array:
    """NumPy's times or durations, as the same floats that their spellings give."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    seconds = whole.view(np.int64).astype(np.float64)
    if np.datetime_data(times.dtype)[0] in ("ms", "us", "ns"):
        seconds += (times - whole) / np.timedelta64(1, "s")
    seconds[np.isnat(times)] = np.nan
    return seconds


def type_of_objects(cells: Sequence[object]) -> Type:
    """`None` is a gap."""
    return _type_of_classes(frozenset(map(type, cells)) - {type(None)})


@lru_cache
def _type_of_classes(classes: frozenset[type]) -> Type:
    for found, bases in [
        (Type.NUMBER, ()),
        (Type.BOOL, (bool, np.bool_)),
        (Type.DURATION, (datetime.timedelta, np.timedelta64)),
        (Type.NUMBER, (numbers.Real, decimal.Decimal)),
        (Type.TIME, (datetime.date, datetime.time, np.datetime64)),
        (Type.STRING, (str, numbers.Real, decimal.Decimal, np.bool_, datetime.date, datetime.time, Enum)),
    ]:
        if all(issubclass(one, bases) for one in classes):
            return found
    return Type.OTHER


def _value_of_object(cell: Any) -> float:
    if isinstance(cell, datetime.datetime):
        return (cell.replace(tzinfo=None) - _EPOCH - (cell.utcoffset() or datetime.timedelta())).total_seconds()
    if isinstance(cell, datetime.date):
        return (cell - _EPOCH.date()).total_seconds()
    if isinstance(cell, datetime.time):
        return _value_of_object(datetime.datetime.combine(_EPOCH, cell))
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return float(seconds_of(np.array([cell]))[0])
    try:
        return np.nan if cell is None else float(cell)
    except OverflowError:
        return np.inf


def values_of_objects(cells: Sequence[object]) -> Array:
    return np.array([_value_of_object(cell) for cell in cells], np.float64)
