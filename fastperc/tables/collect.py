"""Gathering a reader's batches into a table of typed columns."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from fastperc.base.arrays import Array, Csr, csr, values_of
from fastperc.base.strings import Strings
from fastperc.base.threads import parallel_map, threads_for
from fastperc.errors import DataError
from fastperc.tables.kinds import Context, number_column, typed_column
from fastperc.tables.readers.plan import OWN_LABEL, Batch, Opened, Plan
from fastperc.tables.source import Source
from fastperc.tables.store import Store
from fastperc.tables.table import FRAME, NUMBER, TIME, Column, Format, Spelled, Table, spelled_numbers

_MOST_TYPED_AT_ONCE = 1 << 23  # rows; typing takes some 50 bytes of memory a row for each column under way


def collect(opened: Opened, source: Source, missing: list[str] | None, store: Store, threads: int | None) -> Table:
    layout, plan = opened.layout, opened.plan
    whole, jumps, has_gaps = _joined(opened.batches, store, may_be_empty=layout.form == FRAME)
    names = layout.names or []
    in_matrix = np.ones(len(names), bool)
    in_matrix[[j for j in (*whole.others, *plan.skipped) if j != OWN_LABEL]] = False
    slots = np.where(in_matrix, np.cumsum(in_matrix) - 1, -1)
    table = Table(layout, whole.matrix, slots, has_gaps=has_gaps, jumps=jumps)

    threads = threads_for(64 * table.rows * len(whole.others), threads)
    context = Context(
        missing, source.decimal, opened.evident_decimal, opened.usual_decimal, source.time_format, layout.typed,
        threads, table.where,
    )  # fmt: skip
    wanted = [j for j in whole.others if j not in plan.skipped]

    def typed(j: int) -> Column:
        return _typed(names[j] if j != OWN_LABEL else "label", j, whole.others[j], plan, context)

    if table.rows <= _MOST_TYPED_AT_ONCE and store.has_room_for(50 * table.rows * len(wanted)):
        found = iter(parallel_map(typed, wanted, threads))
    else:
        found = map(typed, wanted)
    value_types = {j: name for j, name in plan.value_types.items() if name != TIME}
    columns = {j: _kept_in(store, column, value_types.get(j)) for j, column in zip(wanted, found, strict=True)}
    label = columns.pop(OWN_LABEL, None)
    kept = {names[j]: _as_spelled(whole.others[j]) for j in plan.keep}
    return replace(table, columns=columns, label=label, kept=kept)


def _as_spelled(cells: Array | Spelled) -> Spelled:
    return cells if isinstance(cells, Spelled) else spelled_numbers(cells)


def _typed(name: str, j: int, cells: Array | Spelled, plan: Plan, context: Context) -> Column:
    wanted, value_type = plan.formats.get(j), plan.value_types.get(j)
    if isinstance(cells, np.ndarray) and value_type == TIME:
        return number_column(name, cells, Format(TIME if wanted is None else wanted.kind), context)
    if isinstance(cells, np.ndarray) and (wanted is None or wanted.kind == NUMBER):
        return number_column(name, cells, Format(), context)
    return typed_column(name, _as_spelled(cells), wanted, j in plan.labels or j == OWN_LABEL, context)


def _kept_in(store: Store, column: Column, value_type: str | None) -> Column:
    values = None if column.values is None else store.keep(column.values)
    cells = column.cells and Spelled(column.cells.pool, store.keep(column.cells.codes))
    return Column(column.format, values, cells, column.problem, value_type)


def _has_gaps(batch: Batch) -> bool:
    values = values_of(batch.matrix)
    return values.dtype.kind == "f" and values.size > 0 and bool(np.isnan(values.min()))


def _jumps(lines: Array, rows_before: int, last_line: int) -> Array:
    if len(lines) and lines[-1] - lines[0] == len(lines) - 1:  # they count up, as is usual
        return np.array([[rows_before, lines[0]]], np.int64)
    places = np.flatnonzero(np.diff(lines, prepend=last_line) != 1)
    return np.column_stack([rows_before + places, lines[places]])


def _joined(batches: Iterator[Batch], store: Store, may_be_empty: bool) -> tuple[Batch, Array, bool]:
    """All batches as one, where its lines jump, and whether its matrix has gaps."""
    filled = (batch for batch in batches if len(batch.lines) or may_be_empty)
    first, second = next(filled, None), next(filled, None)
    if first is None:
        raise DataError("it has no data rows.")
    if second is None:
        return first, _jumps(first.lines, 0, -1), _has_gaps(first)
    rows = width = stored = 0
    last_line = -1
    has_gaps = False
    pools = dict.fromkeys(first.others, (0, 0))  # the strings and bytes that each has so far
    for batch in chain([first, second], filled):
        if isinstance(batch.matrix, Csr):
            store.append("values", batch.matrix.values)
            store.append("indices", batch.matrix.indices)
            store.append("starts", batch.matrix.starts[1 if rows else 0 :] + stored)
            stored += len(batch.matrix.values)
        else:
            store.append("values", batch.matrix)
        for j, cells in batch.others.items():
            if isinstance(cells, Spelled):
                strings, size = pools[j]
                store.append(f"{j}", cells.codes.astype(np.int32 if strings < 2**30 else np.int64) + strings)
                store.append(f"{j} data", cells.pool.data)
                store.append(f"{j} starts", cells.pool.starts[1 if rows else 0 :] + size)
                pools[j] = strings + cells.pool.size, size + len(cells.pool.data)
            else:
                store.append(f"{j}", cells)
        store.append("jumps", _jumps(batch.lines, rows, last_line))
        rows += len(batch.lines)
        last_line = int(batch.lines[-1])
        width = max(width, batch.matrix.shape[1])
        has_gaps = has_gaps or _has_gaps(batch)

    def finished(j: int) -> Array | Spelled:
        if isinstance(first.others[j], Spelled):
            return Spelled(Strings(store.finish(f"{j} data"), store.finish(f"{j} starts")), store.finish(f"{j}"))
        return store.finish(f"{j}")

    values = store.finish("values")
    matrix = (
        csr(values, store.finish("indices"), store.finish("starts"), width) if isinstance(first.matrix, Csr) else values
    )
    return Batch(matrix, first.lines, {j: finished(j) for j in first.others}), store.finish("jumps"), has_gaps
