"""The part that each column of a training set plays, decided once, from all its rows in all its parts."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastperc.base.notes import note, warn
from fastperc.base.parts import Parts
from fastperc.errors import DataError, listed, quoted
from fastperc.tables import guesses
from fastperc.tables.cells import is_nearly_unique, is_spoiled, value_of
from fastperc.tables.schema import IGNORED, LABEL, WEIGHT, Columns, find, find_all, given_label
from fastperc.tables.source import ROLE_OPTIONS, Source
from fastperc.tables.table import CATEGORY, NUMBER, TEXT, TIME, UNIQUE, UNREAD, Column, Format, Table

_MOST_FLAGS = 5  # more are one-hot features, and none stands out as a label
_MOST_SEARCHED = 1000  # columns in which a likelier label is looked for
_PRECEDENCE = [UNREAD, TEXT, UNIQUE, TIME, CATEGORY, NUMBER]  # where the parts disagree


def assign_roles(tables: Parts[Table], columns: Columns, source: Source, labelled: bool) -> Columns:
    """`tables` have the names of `columns`, in its order."""
    names = columns.names
    roles = {
        j: role
        for option, role in ROLE_OPTIONS.items()
        for j in find_all(getattr(source, option), names, f"--{option}")
    }
    if source.weight is not None:
        roles[find(source.weight, names, "--weight")] = WEIGHT
    label = None
    if labelled:
        label = given_label(names, source.label, [j for j, role in roles.items() if role in (IGNORED, WEIGHT)])
    if label is not None and roles.get(label) in (IGNORED, WEIGHT):
        raise DataError(f"column {quoted(names[label])} cannot be both the label and {roles[label]}.")
    formats = _agreed_formats(tables)
    undecided = [j for j in range(len(names)) if j not in roles and j != label]

    left_out = dict.fromkeys(
        _identifiers(tables, columns, undecided), "it is a row index or an ID (--numeric keeps it)"
    )
    left_out |= {j: "its type is not one of number, text and time" for j in undecided if _kind(formats, j) == UNREAD}
    free = [j for j in range(len(names)) if j not in left_out and roles.get(j) not in (IGNORED, WEIGHT)]
    if len(free) < (2 if labelled else 1):
        reasons = " ".join(_left_out(names[j], reason) for j, reason in left_out.items())
        usable = listed([names[j] for j in free]) or "none"
        raise DataError(
            f"training needs a label and a feature, but the usable columns are: {usable}. {reasons}".strip()
        )
    if labelled and label is None:
        label = _guess_label(tables, names, free)
        warn(f"Column {quoted(names[label])} is taken as the label: it looks like classes (see --label).")

    words = [j for j in free if j != label and roles.get(j, _kind(formats, j)) in (CATEGORY, UNIQUE)]
    for j in _nearly_unique(tables, words, formats):
        if j in roles:
            warn(f"Column {quoted(names[j])} is nearly unique, so as categories it can only be memorised (see --text).")
        else:
            left_out[j] = "its values are nearly unique, like names (--text uses their words)"
    for j, reason in sorted(left_out.items()):
        warn(_left_out(names[j], reason))
    roles |= dict.fromkeys(left_out, IGNORED)
    if label is not None:
        roles[label] = LABEL
    decided = [roles.get(j) or _kind(formats, j) for j in range(len(names))]
    details = {j: found for j, found in formats.items() if found.kind == decided[j] and found != Format(found.kind)}
    result = Columns(names, decided, columns.named, details)
    if not result.features:
        raise DataError("no column is left to learn from. --text or --numeric keeps one that was left out.")
    _refuse_spoiled(tables, result, [j for j in result.having(CATEGORY) if j not in roles])
    _note_kinds(result)
    return result


def _left_out(name: str, reason: str) -> str:
    return f"Column {quoted(name)} is left out: {reason}."


def _kind(formats: dict[int, Format], j: int) -> str:
    return formats[j].kind if j in formats else NUMBER


def _own_formats(table: Table) -> dict[int, Format]:
    """Of the columns that are not in the matrix. One that is empty passes for numbers, which outvote nothing."""
    apart = {j: table.column(j) for j in np.flatnonzero(table.slots < 0).tolist()}
    return {j: Format() if _is_empty(column) else column.format for j, column in apart.items()}


def _is_empty(column: Column) -> bool:
    if column.problem:
        return False
    if column.values is not None:
        return bool(np.isnan(column.values[:100]).all() and np.isnan(column.values).all())
    return column.cells is not None and not len(column.cells.pool.data)


def _agreed_formats(tables: Parts[Table]) -> dict[int, Format]:
    by_column: dict[int, list[Format]] = {}
    parts = tables.each(_own_formats)
    for formats in parts:
        for j, own in formats.items():
            by_column.setdefault(j, []).append(own)
    agreed = {}
    for j, found in by_column.items():
        if parts[0].get(j, Format()).kind != UNREAD:  # matching reports a part that lacks the column
            found = [one for one in found if one.kind != UNREAD] or [Format()]
        kind = min((one.kind for one in found), key=_PRECEDENCE.index)
        details = {
            name: value for one in reversed(found) if one.kind == kind for name, value in vars(one).items() if value
        }
        agreed[j] = Format(**details)
    return agreed


def _identifiers(tables: Parts[Table], columns: Columns, among: Sequence[int]) -> list[int]:
    def is_distinct(j: int) -> bool:
        return guesses.are_distinct(tables.each(lambda table: guesses.lowest_whole_numbers(table.column(j))))

    def is_identifier(j: int) -> bool:
        name = columns.names[j]
        if columns.named and (guesses.is_index_name(name) or (guesses.is_id_name(name) and is_distinct(j))):
            return True
        if j > 0:
            return False
        is_unnamed = columns.named and name == "0" and columns.names[1:2] != ["1"]
        return is_unnamed or guesses.all_rise(tables.each(lambda table: guesses.rise_of(table.column(0))))

    return list(filter(is_identifier, among))


def _guess_label(tables: Parts[Table], names: list[str], free: list[int]) -> int:
    def counts_of(j: int) -> guesses.Counts | None:
        return guesses.merged(tables.each(lambda table: guesses.label_counts(table.column(j))))

    ends = {j: counts_of(j) for j in (free[0], free[-1])}
    label = guesses.choose_label(ends, names)
    if guesses.could_be_a_feature(ends[label]) and len(free) <= _MOST_SEARCHED:
        middle = free[1:-1]
        flags = np.any(tables.each(lambda table: [guesses.is_flag(table.column(j)) for j in middle]), axis=0)
        if 0 < flags.sum() <= _MOST_FLAGS:
            likely = [names[j] for j, flag in zip(middle, flags, strict=True) if flag] + [names[label]]
            raise DataError(f"any of {listed(likely, 6)} could be the label. Name it with --label.")
    return label


class _Variety(NamedTuple):
    distinct: int
    present: int  # cells that are no gap


def _variety(table: Table, among: list[int]) -> list[_Variety]:
    found = []
    for j in among:
        column = table.column(j)
        cells = column.cells
        if cells is None:
            found.append(_Variety(0, 0 if _is_empty(column) else table.rows))
        else:
            gaps = np.flatnonzero(np.diff(cells.pool.starts) == 0)
            absent = sum(int(np.count_nonzero(cells.codes == gap)) for gap in gaps)
            found.append(_Variety(cells.pool.size - len(gaps), table.rows - absent))
    return found


def _texts(table: Table, j: int) -> set[str]:
    column = table.column(j)
    return set() if column.cells is None and column.values is None else set(column.levels[0]) - {""}


def _nearly_unique(tables: Parts[Table], among: list[int], formats: dict[int, Format]) -> list[int]:
    parts = tables.each(partial(_variety, among=among))
    found = []
    for j, varieties in zip(among, zip(*parts, strict=True), strict=True):
        distinct, present = map(sum, zip(*varieties, strict=True))
        if len(parts) > 1 and is_nearly_unique(distinct, present):  # the parts may share their values
            distinct = len(set().union(*tables.each(partial(_texts, j=j))))
        if _kind(formats, j) == UNIQUE or is_nearly_unique(distinct, present):
            found.append(j)
    return found


def _refuse_spoiled(tables: Parts[Table], columns: Columns, among: list[int]) -> None:
    """A column may hold numbers in one part, and nothing but a word such as "unknown" in another."""
    kinds = tables.each(lambda table: [table.column(j).format.kind for j in among])
    for j, found in zip(among, zip(*kinds, strict=True), strict=True):
        if NUMBER in found:
            texts = set().union(*tables.each(partial(_texts, j=j)))
            words = sorted(text for text in texts if isinstance(value_of(text), str))
            if len(texts) > 10 and is_spoiled(len(texts) - len(words), len(words)):
                raise DataError(
                    f"column {quoted(columns.names[j])} holds numbers, and also {quoted(words[0])}. "
                    "Give that to --missing, or the column to --categorical."
                )


def _note_kinds(columns: Columns) -> None:
    for j, found in columns.formats.items():
        if found.unit:
            note(f"Column {quoted(columns.names[j])} is read as numbers, in {quoted(found.unit)}.")
        if found.order:
            order = ", ".join({"d": "day", "m": "month", "y": "year"}[letter] for letter in found.order)
            note(f"Column {quoted(columns.names[j])} is read as dates, in the order {order}.")
