"""The one path from parsed cells to a batch of arrays, whatever format they came from."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fastperc import limits
from fastperc.arrays import Array, narrowed
from fastperc.data.cells import MISSING, NUMBER_LIKE
from fastperc.data.columns import CATEGORY, Request, Sample, guess_columns
from fastperc.data.matching import Plan, plan_for
from fastperc.data.source import Source
from fastperc.data.table import Batch, Coded, Facts
from fastperc.errors import DataError, quoted

# Either a frame, or all cells in one series, row after row. A frame's cost per column would
# swamp a table with tens of thousands of them.
Cells = pl.DataFrame | pl.Series


class BadCellError(Exception):
    """Its arguments are the row, the column and the cell."""


def planned(facts: Facts, header: list[str] | None, sample: Sample, source: Source, request: Request) -> Plan:
    """Find the wanted columns, first guessing their roles if this table is the first. It fills in `facts`."""
    if request.columns is None and request.width is None:
        request = request._replace(columns=guess_columns(header, sample, source, bool(request.label), facts.notes))
    plan = plan_for(header, sample, source, request)
    facts.columns, facts.kept_names = request.columns, [plan.names[j] for j in plan.keep]
    if request.columns:
        facts.text_names = [request.columns.names[j] for j in request.columns.having(CATEGORY)]
    return plan


def coded(column: pl.Series) -> Coded:
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype.is_integer() or column.dtype.is_float():
        values, codes = np.unique(column.to_numpy(), return_inverse=True)
        return Coded([str(value) for value in values], codes)
    column = as_text(column)
    texts = column.unique()
    return Coded(texts.to_list(), column.cast(pl.Enum(texts)).to_physical().to_numpy())


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    return column.cast(pl.String).fill_null("")


def parse_numbers(cells: pl.Series, decimal: str = ".") -> Array:
    """NaN where a cell is missing, and infinity where it is no number."""
    if cells.dtype.is_integer() or cells.dtype.is_float():
        return cells.to_numpy()
    if cells.dtype == pl.Boolean:
        return cells.cast(pl.UInt8).to_numpy()
    cells = as_text(cells)
    if decimal == ",":  # a point is then a thousands separator, which must fail to parse
        cells = cells.str.replace_many([".", ","], ["!", "."])
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count():
        cells = cells.str.strip_chars()
        failed = np.where(cells.is_in(list(MISSING)).to_numpy(), np.nan, np.inf)
        numbers = cells.cast(pl.Float64, strict=False).fill_null(pl.Series(failed))
    return numbers.to_numpy()


def batch_of(cells: Cells, lines: Array, plan: Plan, request: Request, unit: str, decimal: str = ".") -> Batch:
    def column(j: int) -> pl.Series:
        return cells.to_series(j) if isinstance(cells, pl.DataFrame) else cells.gather_every(len(plan.names), j)

    def numbers(places: Sequence[int]) -> Array:
        if not places:
            return np.zeros((len(lines), 0), np.uint8)
        if len(places) == 1:
            matrix = parse_numbers(column(places[0]), decimal)[:, None]
        elif isinstance(cells, pl.Series):
            matrix = parse_numbers(cells, decimal).reshape(len(lines), -1).take(places, axis=1)
        else:
            run = places[-1] - places[0] + 1 == len(places) and list(places) == sorted(places)
            matrix = _matrix(cells[:, places[0] : places[-1] + 1] if run else cells[:, list(places)], decimal)
        try:
            return narrowed(matrix, missing=True, threads=1)
        except DataError:
            row, at = np.argwhere(np.abs(matrix.astype(np.float64)) > limits.MAGNITUDE)[0].tolist()
            raise BadCellError(row, places[at], as_text(column(places[at]))[row].strip()) from None

    try:
        batch = Batch(numbers(plan.numbers), lines, texts=tuple(coded(column(j)) for j in plan.texts))
        if plan.label is not None:
            label = coded(column(plan.label)) if request.label == "text" else numbers([plan.label])[:, 0]
            if isinstance(label, Coded) and decimal == ",":
                label = label._replace(
                    texts=[t.replace(",", ".") if NUMBER_LIKE.fullmatch(t) else t for t in label.texts]
                )
            batch = batch._replace(label=label)
        if plan.weight is not None:
            weights = numbers([plan.weight])[:, 0]
            for row in np.flatnonzero(~(weights >= 0))[:1].tolist():
                raise BadCellError(row, plan.weight, as_text(column(plan.weight))[row])
            batch = batch._replace(weights=weights)
    except BadCellError as error:
        row, j, cell = error.args
        where = f"{unit} {lines[row]:,}, column {quoted(plan.names[j])}"
        raise DataError(f"{where}: {_complaint(cell, j, plan, request, lines[row] == lines[0])}") from None
    if plan.rival in plan.numbers:
        batch = batch._replace(rival=batch.numbers[:, plan.numbers.index(plan.rival)])  # type: ignore[call-overload, arg-type]
    elif plan.rival is not None:
        batch = batch._replace(rival=coded(column(plan.rival)))
    if plan.keep:
        kept = [as_text(column(j)).str.strip_chars().to_list() for j in plan.keep]
        batch = batch._replace(kept=[cell for row in zip(*kept, strict=True) for cell in row])
    return batch


def _matrix(frame: pl.DataFrame, decimal: str) -> Array:
    dtypes = set(frame.dtypes)
    if len(dtypes) > 1 or not all(dtype.is_integer() or dtype.is_float() for dtype in dtypes):
        return np.column_stack([parse_numbers(column, decimal) for column in frame])
    return frame.to_numpy(order="c")


def _complaint(cell: str, j: int, plan: Plan, request: Request, first_row: bool) -> str:
    if j == plan.weight:
        return f"a weight must be a number, 0 or more, not {quoted(cell)}."
    if j == plan.label:
        return f"--threshold needs numeric labels, not {quoted(cell)}. For text labels, use --positive."
    try:
        if limits.MAGNITUDE < abs(float(cell)) < np.inf:
            return f"{quoted(cell)} could overflow: the limit is {limits.MAGNITUDE:g}. Repair or empty the cell."
    except ValueError:
        pass
    advice = "Repair or empty the cell"
    if NUMBER_LIKE.fullmatch(cell) and any(map(str.isdigit, cell)) and not cell.startswith("#"):
        advice = "Save plain numbers, with no thousands separators or units; --decimal sets the decimal mark"
    elif first_row:
        advice += ", or delete the row if it holds units"
    if request.training:
        advice += "; if the column is text, give it to --categorical or --ignore"
    return f"{quoted(cell)} is not a number. {advice}."
