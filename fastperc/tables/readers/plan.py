"""What a reader is asked for, what it makes of that once it has the header, and what it yields."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from fastperc.base.arrays import Array, Rows
from fastperc.errors import DataError
from fastperc.tables.matching import by_name
from fastperc.tables.schema import IGNORED, LABEL, UNDECIDED, WEIGHT, Columns, find, find_all, label_named
from fastperc.tables.source import ROLE_OPTIONS, Source
from fastperc.tables.table import NUMBER, Format, Layout, Spelled


@dataclass(frozen=True)
class Request:
    """A table's cache entry depends on all of it."""

    known: Columns | None = None  # of the training table, if this one comes after it
    width: int | None = None  # of the training rows, if they were a bare matrix
    labelled: bool = True
    training: bool = True
    keep: tuple[str, ...] = ()
    missing: list[str] | None = None
    formats: Mapping[int, Format] = field(default_factory=dict)  # by position. The kind may be `LABEL`
    apart: tuple[int, ...] = ()  # columns that an earlier attempt found not to be plain numbers

    @property
    def is_first(self) -> bool:
        return self.known is None and self.width is None


class Job(NamedTuple):
    """One reading of one file."""

    path: str
    source: Source
    request: Request
    threads: int
    stack: ExitStack  # closes what the reader opens


class NotPlainError(Exception):
    """Columns that began as plain numbers did not stay so. The table must be read again, with them apart."""

    def __init__(self, columns: Iterable[int]) -> None:
        self.columns = set(columns)


@dataclass
class Plan:
    """How each column is to be read. Those that it does not mention are judged by their cells."""

    formats: dict[int, Format] = field(default_factory=dict)
    labels: set[int] = field(default_factory=set)  # could be the label, so their spellings are kept
    apart: set[int] = field(default_factory=set)  # kept out of the matrix, as they will hardly be features
    spelled: set[int] = field(default_factory=set)  # read as text, even if they look like plain numbers
    skipped: set[int] = field(default_factory=set)
    keep: list[int] = field(default_factory=list)
    value_types: dict[int, str] = field(default_factory=dict)  # what a typed source says of a column


class Batch(NamedTuple):
    matrix: Rows  # the plain number columns; NaN where a value is missing
    lines: Array  # where each row starts in its file
    others: Mapping[int, Array | Spelled] = {}  # by position, or `OWN_LABEL`


OWN_LABEL = -1  # stands for a label that is in no column


class Opened(NamedTuple):
    layout: Layout
    plan: Plan
    batches: Iterator[Batch]
    evident_decimal: str | None = None
    usual_decimal: str = "."


def plan_for(layout: Layout, source: Source, request: Request) -> Plan:
    names = layout.names or []
    plan = Plan(labels=set(label_named(names)), spelled=set(request.apart))
    plan.keep = list(range(len(names))) if "*" in request.keep else find_all(request.keep, names, "--keep")
    try:
        if source.label is not None:
            plan.labels = {find(source.label, names, "--label")}
        if request.known is None or UNDECIDED in request.known.roles:
            _follow_options(plan, names, source)
    except DataError:
        if request.is_first:  # a later table need not have those columns
            raise
    if request.known is not None and UNDECIDED not in request.known.roles:
        with suppress(DataError):  # matching reports it
            _follow_training(plan, layout, request.known, request)
    for j, wanted in request.formats.items():
        plan.skipped.discard(j)
        if wanted.kind == LABEL:
            plan.labels.add(j)
            plan.spelled.add(j)
            plan.formats.pop(j, None)
        else:
            plan.formats[j] = wanted
    plan.spelled |= {j for j, wanted in plan.formats.items() if wanted.kind != NUMBER or wanted.decimal == ","}
    plan.spelled |= set(plan.keep)
    plan.skipped -= plan.labels
    return plan


def _follow_options(plan: Plan, names: list[str], source: Source) -> None:
    for option, role in ROLE_OPTIONS.items():
        for j in find_all(getattr(source, option), names, f"--{option}"):
            if role == IGNORED:
                plan.skipped.add(j)
            else:
                plan.formats[j] = Format(role)
    if source.weight is not None:
        plan.apart.add(find(source.weight, names, "--weight"))


def _follow_training(plan: Plan, layout: Layout, known: Columns, request: Request) -> None:
    names = layout.names or []
    if layout.named and known.named:
        places = by_name(names, known)
        wanted = known.features + known.having(LABEL) + (known.having(WEIGHT) if request.training else [])
        plan.skipped = set(range(len(names))) - {places[j] for j in wanted}
    elif len(names) == len(known.names) and not plan.labels:
        places = list(range(len(names)))
        plan.apart = set(known.having(IGNORED))
    else:
        return
    plain = Format()
    plan.formats = {
        places[j]: known.format(j) if j in known.formats or known.roles[j] != NUMBER else plain for j in known.features
    }
    plan.formats.pop(-1, None)
    plan.labels |= {places[j] for j in known.having(LABEL)} - {-1}
    plan.apart |= {places[j] for j in known.having(WEIGHT)} - {-1}
