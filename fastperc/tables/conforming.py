"""Bringing a table into the training set's form: its columns in their order and formats, and its label picked out."""

from dataclasses import replace

import numpy as np

from fastperc.base.arrays import Array, Csr, csr, indices_of, values_of, with_width
from fastperc.base.notes import warn
from fastperc.errors import DataError, listed, prefix_errors, quoted
from fastperc.tables.cells import value_of
from fastperc.tables.guesses import label_counts
from fastperc.tables.matching import ABSENT, Match, Needs, by_name, match, match_width
from fastperc.tables.schema import LABEL, WEIGHT, Columns, Schema
from fastperc.tables.table import NUMBER, Column, Format, Table


def rearranged(table: Table, places: list[int]) -> Table:
    """The table with these of its columns, in this order."""
    if places == list(range(len(table.slots))):
        return table
    slots = np.append(table.slots, -1)[places]
    columns = {j: table.columns[place] for j, place in enumerate(places) if place in table.columns}
    return replace(table, slots=slots, columns=columns)


def in_order_of(columns: Columns, table: Table) -> Table:
    """A part of a training set, with the columns of the first part as far as it has them."""
    with prefix_errors(table.origin.name):
        names = table.layout.names
        if names is None:
            raise DataError(f"it is a bare matrix ({table.layout.form}), but the first file is a table.")
        if columns.named and table.layout.named:
            return rearranged(table, by_name(names, columns))
        if len(names) != len(columns.names):
            raise DataError(f"it has {len(names):,} columns, but the first file has {len(columns.names):,}.")
    return table


def conformed(
    table: Table, known: Columns | None, width: int, needs: Needs, missing: list[str] | None, spelled_label: bool
) -> Table:
    """`known` are the training columns; or, if those were a bare matrix, it has `width` features."""
    if table.label is not None:
        needs = needs._replace(labelled=False)
    name = table.origin.name
    if table.layout.names is None:
        with prefix_errors(name):
            return _bare(table, known, width, needs)
    with prefix_errors(name):
        found = match_width(table, width, needs) if known is None else match(table, known, needs)
    wanted = _wanted_formats(table, known, found)
    stale = {place: want for place, want in wanted.items() if _is_stale(table.column(place), want)}
    if found.label is not None and spelled_label and _lacks_spelling(table, table.column(found.label)):
        stale[found.label] = Format(LABEL)
    if stale and table.origin.reread is not None:
        table = table.origin.reread(stale)
    with prefix_errors(name):
        _refuse_problems(table, wanted)
        _warn_of_percentages(table, wanted)
        weights = table.weights
        if known is not None and needs.training:
            for j in known.having(WEIGHT):
                weights = _weights(table, found.places[j])
    label = table.label if found.label is None else table.column(found.label)
    blanks = [float(value) for value in map(value_of, missing or ()) if not isinstance(value, str)]
    table = replace(rearranged(table, found.places), label=label, weights=weights, blanks=blanks)
    return table if known is not None else _as_matrix(table, width)


def _wanted_formats(table: Table, known: Columns | None, found: Match) -> dict[int, Format]:
    """By place in the table. Plain numbers that are wanted as such are left out: there may be very many."""
    if known is None:
        return {place: Format() for place in found.places if table.slots[place] < 0}
    slots = table.slots.tolist()
    return {
        place: known.format(j)
        for j in known.features
        if (place := found.places[j]) != ABSENT and (slots[place] < 0 or known.roles[j] != NUMBER or j in known.formats)
    }


def _is_stale(column: Column, wanted: Format) -> bool:
    """Whether reading the column in the wanted format could give something else."""
    found = column.format
    if found.kind != wanted.kind:
        return True
    is_open = (wanted.decimal and not found.decimal) or (wanted.pattern and not found.pattern)
    has_fractions = wanted.decimal == "," and column.values is not None and column.values.dtype.kind == "f"
    other_order = wanted.order and found.order != wanted.order and (found.order or column.problem)
    return bool(other_order or (is_open and (column.problem or has_fractions)))


def _lacks_spelling(table: Table, column: Column) -> bool:
    """Whether labels that were read as values may have spellings that tell them apart, as 1.1 and 1.10 do."""
    if column.cells is not None:
        return False
    if column.values is None or column.format.kind != NUMBER:
        return True
    values = column.values
    is_plain = (
        values.dtype.kind != "f"
        or not ((values != np.trunc(values)) | (np.abs(values) > 2**53))[values == values].any()
    )
    return not (table.layout.typed or is_plain) and label_counts(column) is not None


def _refuse_problems(table: Table, wanted: dict[int, Format]) -> None:
    names, problems = table.layout.names or [], []
    for place, want in wanted.items():
        column = table.column(place)
        unit = column.format.unit
        if column.problem:
            problems.append(column.problem)
        elif column.format.kind != want.kind:
            problems.append(f"column {quoted(names[place])} cannot be read as a {want.kind}.")
        elif unit and want.unit and unit != want.unit:
            problems.append(
                f"column {quoted(names[place])} is in {quoted(unit)}, but training had {quoted(want.unit)}."
            )
    if problems:
        more = f" And so on, in {len(problems) - 20:,} more columns." if len(problems) > 20 else ""
        raise DataError(" Also, ".join(problems[:20]) + more)


def _warn_of_percentages(table: Table, wanted: dict[int, Format]) -> None:
    """A spreadsheet that shows 11.9% holds 0.119, so the same column may come at either scale."""
    for place, want in wanted.items():
        column = table.column(place)
        if (want.unit == "%") != (column.format.unit == "%") and np.nan_to_num(np.asarray(column.values)).any():
            had, has = ("percentages", "bare numbers") if want.unit == "%" else ("bare numbers", "percentages")
            warn(
                f"{table.origin.name}: column {quoted((table.layout.names or [])[place])} holds {has}, but training "
                f"had {had}. 12% is read as 12, not as 0.12."
            )


def _weights(table: Table, place: int) -> Array:
    column = table.column(place)
    name = quoted((table.layout.names or [])[place])
    if column.problem or column.values is None:
        raise DataError(column.problem or f"column {name} must hold weights, which are numbers.")
    if not (sound := column.values >= 0).all():
        row = int(sound.argmin())
        raise DataError(f"{table.where(row)}, column {name}: a weight must be 0 or more, not {column.values[row]:g}.")
    return column.values


def _as_matrix(table: Table, width: int) -> Table:
    columns = np.arange(width)
    has_gaps = table.may_have_gaps(columns)
    return replace(table, matrix=table.numbers(columns, slice(0, table.rows)), has_gaps=has_gaps, blanks=[], columns={})


def _bare(table: Table, known: Columns | None, width: int, needs: Needs) -> Table:
    if needs.labelled:
        raise DataError("The labels, y, are missing." if table.layout.form == "array" else "it holds no labels.")
    if known is not None:
        if table.layout.indexed:
            raise DataError("it is in LIBSVM format, whose indices cannot be matched to the columns of a table.")
        if others := [known.names[j] for j in known.features if known.roles[j] != NUMBER]:
            raise DataError(f"the model reads the columns {listed(others)}, which are no numbers. Pass a table.")
        slots = np.full(len(known.names), -1)
        slots[known.features] = np.arange(width)
        table = replace(table, slots=slots)
    if isinstance(table.matrix, Csr) and table.layout.indexed:
        return replace(table, matrix=with_width(table.matrix, width))
    if table.matrix.shape[1] != width:
        raise DataError(f"it has {table.matrix.shape[1]:,} features, but the model has {width:,}.")
    return table


def counted_from_zero(table: Table, schema: Schema, first_index: int | None) -> Table:
    """A LIBSVM file's features under the numbers that a model of a matrix has for them."""
    matrix = table.matrix
    if not table.layout.indexed or not isinstance(matrix, Csr) or schema.columns is not None:
        return table
    indices = indices_of(matrix)
    has_zero = len(indices) == 0 or indices.min() == 0
    if first_index is None:
        if schema.indexed or has_zero:
            return table
        if matrix.shape[1] != schema.numeric + 1:
            raise DataError(
                f"{table.origin.name}: its indices may count from 0 or from 1, and the model, which was trained on a "
                "matrix, cannot tell. Give --first-index 0 or --first-index 1."
            )
    elif first_index == 0 or schema.indexed or not len(indices):
        return table
    elif has_zero:
        raise DataError(f"{table.origin.name}: it has the index 0, so it does not count from 1. Drop --first-index.")
    shifted = csr(values_of(matrix), indices - np.uint32(1), matrix.starts - matrix.starts[0], matrix.shape[1] - 1)
    return replace(table, matrix=shifted)
