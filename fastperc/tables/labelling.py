"""From a label column to class numbers: which classes there are, and which rows have none."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.base.notes import note, warn
from fastperc.base.parts import Parts
from fastperc.errors import DataError, counted, listed, prefix_errors, quoted
from fastperc.settings import Settings
from fastperc.tables import guesses
from fastperc.tables.cells import MISSING_AMONG_NUMBERS, value_of
from fastperc.tables.labels import Labels, gap_markers
from fastperc.tables.levels import UNSEEN
from fastperc.tables.schema import Schema
from fastperc.tables.table import NUMBER, Column, Table

UNLABELLED = -2  # in place of a class number


class Labelled(NamedTuple):
    """A conformed table, with the class number of each row."""

    table: Table
    labels: Array


def training_labels(
    tables: Parts[Table], name: str, schema: Schema, settings: Settings, skip: bool, classes: list[str]
) -> tuple[Schema, Parts[Labelled]]:
    """The schema with its classes, and the tables with their class numbers. `skip` leaves out unlabelled rows."""
    is_new = not schema.labels.names and not classes
    gaps: Collection[str] = {""}
    if settings.threshold is not None:
        labels = Labels.binary([], settings.threshold, None)
    else:
        counts = guesses.merged(tables.each(_label_counts))
        value_type, verbatim = tables.first(_label_type)
        if counts is not None:
            gaps = _gaps(counts, schema, verbatim)
            counts = {text: count for text, count in counts.items() if text not in gaps}
        with prefix_errors(name):
            labels = _fit_labels(counts, value_type, verbatim, schema, settings, classes)
    schema = replace(schema, labels=labels)
    labelled = tables.map(partial(_labelled, labels, gaps, skip))
    tallies = np.sum(labelled.each(_tally), axis=0)
    _note_skipped(name, int(tallies[0]))
    if labels.is_binarised and is_new and not tallies[1:].all():
        which = "every" if tallies[2] else "no"
        raise DataError(f"--threshold or --positive makes {which} row positive. Training needs both kinds.")
    return schema, labelled


def _label_column(table: Table) -> Column:
    assert table.label is not None
    return table.label


def _label_counts(table: Table) -> guesses.Counts | None:
    return guesses.label_counts(_label_column(table))


def _label_type(table: Table) -> tuple[str | None, bool]:
    column = _label_column(table)
    return column.value_type, column.verbatim


def _gaps(texts: Collection[str], schema: Schema, verbatim: bool) -> set[str]:
    """Which label texts stand for no label."""
    if verbatim:
        return set()
    if schema.missing is not None:
        return {""}
    if MISSING_AMONG_NUMBERS.isdisjoint(texts):
        return set()
    return gap_markers({*texts, *schema.labels.seen}) - set(schema.labels.seen)


def _fit_labels(
    counts: guesses.Counts | None,
    value_type: str | None,
    verbatim: bool,
    schema: Schema,
    settings: Settings,
    classes: list[str],
) -> Labels:
    earlier = schema.labels if schema.labels.names else None
    # One row for each class is a fair thing to pass from Python, and a call may name more classes than it holds.
    is_trusted = earlier or settings.positive is not None or len(classes) or verbatim or value_type == "str"
    if counts is None or not is_trusted or (value_type == "float" and not earlier):
        least = guesses.Likeness.DISTINCT if is_trusted else guesses.Likeness.POSSIBLE
        if counts is None or guesses.likeness(counts) < least:
            column = "" if schema.label_name is None else f", column {quoted(schema.label_name)},"
            raise DataError(
                f"the label{column} {guesses.objection(counts)}. "
                "Name another column with --label, or make two classes of a number with --threshold."
            )
    if value_type == "bool":
        counts = {str(bool(value_of(text))): count for text, count in counts.items()}
    if earlier:
        labels = earlier.including(list(counts))
    elif settings.positive is not None:
        labels = Labels.binary(list(counts), None, settings.positive)
    else:
        labels = Labels.of(counts, value_type, verbatim)
    labels = labels.including(classes) if classes else labels
    if len(labels.names) < 2:
        raise DataError(f"all labels are {listed(labels.names) or 'missing'}: one class, and training needs two.")
    if verbatim and labels.kind == "str" and not earlier:
        first: dict[str, str] = {}
        for twin in (
            name for name in labels.names if len(name) > 2 and first.setdefault(name.casefold(), name) != name
        ):
            warn(f"{listed([first[twin.casefold()], twin])} look alike, but are kept as two classes.")
    return labels


def _labelled(labels: Labels, gaps: Collection[str], skip: bool, table: Table) -> Labelled:
    column = _label_column(table)
    if labels.threshold is None:
        texts, codes = column.levels
        lookup = np.where([text in gaps for text in texts], UNLABELLED, labels.numbers(texts))
        numbers = lookup.astype(np.int16)[codes]
    else:
        values = _numeric_labels(table, column)
        if 0 < labels.threshold < 1 and ((values == 0) | (values == 1) | (values != values)).all():
            warn(
                f"{table.origin.name}: the labels are 0 and 1 already, so --threshold {labels.threshold:g} only "
                f"renames them. If you mean a probability, drop it, and use predict --cutoff {labels.threshold:g}."
            )
        numbers = np.where(values != values, UNLABELLED, values > np.float64(labels.threshold)).astype(np.int16)
    if not skip and numbers.min(initial=0) == UNLABELLED:
        raise DataError(
            f"{table.origin.name}: {table.where(int(numbers.argmin()))} has no label. Label the row, or leave such "
            "rows out with --skip-unlabelled. If its cell is a class, say with --missing which cells are gaps."
        )
    return Labelled(table, numbers)


def _numeric_labels(table: Table, column: Column) -> Array:
    if column.format.kind == NUMBER and column.values is not None and not column.problem:
        return column.values
    texts, codes = column.levels if column.cells is not None else (["?!"], np.zeros(1, int))
    values = [value_of(text) if text else np.nan for text in texts]
    if words := [value for value in values if isinstance(value, str)]:
        complaint = column.problem or f"--threshold needs numeric labels, not {quoted(words[0])}."
        raise DataError(f"{table.origin.name}: {complaint} For text labels, use --positive.")
    return np.array(values, np.float64)[codes]


def _tally(part: Labelled) -> list[int]:
    """The rows without a label, and those of the first two classes."""
    return [int(np.count_nonzero(part.labels == number)) for number in (UNLABELLED, 0, 1)]


def _note_skipped(name: str, count: int) -> None:
    if count:
        note(f"{name}: left out {counted(count, 'row')} without a label.")


def later_labels(schema: Schema, table: Table, skip: bool) -> Labelled:
    """If all are new, the files cannot mean the same by them, and that is an error."""
    labels, name = schema.labels, table.origin.name
    texts = [] if labels.threshold is not None else _label_column(table).levels[0]
    gaps = _gaps(texts, schema, _label_type(table)[1])
    part = _labelled(labels, gaps, skip, table)
    _note_skipped(name, _tally(part)[0])
    if rows := int(np.count_nonzero(part.labels == UNSEEN)):
        new = sorted(
            text for text, k in zip(texts, labels.numbers(texts), strict=True) if k == UNSEEN and text not in gaps
        )
        if part.labels.max() < 0:
            raise DataError(
                f"{name}: none of its labels ({listed(new)}) is one that training saw ({listed(labels.seen)}). "
                "Spell them alike in both."
            )
        warn(f"{name}: labels that training never saw count as errors, in {rows:,} of its rows: {listed(new)}.")
    return part
