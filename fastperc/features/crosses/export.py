"""Crosses as ONNX operators. Each step mirrors one in `kernels/bins.py`."""

from collections.abc import Mapping

import numpy as np

from fastperc.base.arrays import Array
from fastperc.base.graph import DOUBLE, FLOAT, INT64, Graph, Tensor
from fastperc.features.crosses.growth import Grids
from fastperc.features.crosses.inputs import Inputs
from fastperc.features.numbers import exported_numbers
from fastperc.features.times import exported_field
from fastperc.kernels.bins import BINS, FURTHEST, GROUPS, MISSING
from fastperc.tables.schema import Schema
from fastperc.tables.table import TIME


def exported_quantities(graph: Graph, columns: Mapping[int, Tensor], schema: Schema) -> Tensor | None:
    parts = [exported_numbers(graph, columns, schema)] if schema.numeric else []
    parts += [columns[j] for j in schema.having(TIME)]
    return graph.beside(parts) if parts else None


def exported_values(graph: Graph, inputs: Inputs, quantities: Tensor) -> Tensor:
    standard = graph.add("Mul", graph.add("Sub", quantities, inputs.means), inputs.scales)
    values = graph.filled(graph.clipped(standard, -FURTHEST, FURTHEST), 0.0)
    return graph.add("Cast", graph.add("Cast", values, to=FLOAT), to=DOUBLE)


def _looked_up(graph: Graph, tables: Array, keys: Tensor) -> Tensor:
    """`[row, n]`: entry `keys[row, n]` of table n."""
    return graph.add("Gather", tables.ravel(), graph.add("Add", keys, np.arange(len(tables)) * tables.shape[1]))


def _number_bins(graph: Graph, inputs: Inputs, quantities: Tensor) -> Tensor:
    values = graph.add("Gather", quantities, inputs.binned, axis=1)
    found = graph.tensor(np.zeros(len(inputs.binned), np.int64))
    edges = graph.tensor(inputs.edges.ravel())
    for power in range(7, -1, -1):
        places = graph.add("Add", found, np.arange(len(inputs.binned)) * BINS + (1 << power) - 1)
        is_beyond = graph.add("LessOrEqual", graph.add("Gather", edges, places), values)
        found = graph.add("Where", is_beyond, graph.add("Add", found, 1 << power), found)
    return graph.add("Where", graph.add("IsNaN", values), MISSING, graph.add("Min", found, MISSING - 1))


def _cells(graph: Graph, grids: Grids, bins: Tensor) -> Tensor:
    cut = graph.add("Gather", bins, grids.cuts[..., 0], axis=1)
    above = graph.add("GreaterOrEqual", cut, grids.cuts[..., 1])
    holds = graph.add("And", above, graph.add("LessOrEqual", cut, grids.cuts[..., 2]))
    bits = graph.add("Where", holds, 1 << np.arange(grids.cuts.shape[1])[::-1], 0)
    cells = graph.add("ReduceSum", bits, [2], keepdims=0)
    return graph.add("Cast", _looked_up(graph, grids.lookup.codes, cells), to=INT64)


def exported_codes(
    graph: Graph,
    columns: Mapping[int, Tensor],
    schema: Schema,
    inputs: Inputs,
    quantities: Tensor | None,
    pairs: Array,
    groups: Array,
    crosses: list[Grids],
) -> Tensor:
    """`[row, slot]`."""
    factors = [category.export(graph, columns, schema)[0].tensor for category in inputs.categories]
    factors += [exported_field(graph, columns[field.column], field.field) for field in inputs.calendar]
    factors = [graph.add("Add", codes, 1) for codes in factors]
    slots = []
    for n, held in inputs.level_slots:
        is_held = graph.add(
            "And", graph.add("Greater", factors[n], held.start), graph.add("LessOrEqual", factors[n], held.stop)
        )
        slots.append(graph.add("Where", is_held, graph.add("Sub", factors[n], held.start), 0))
    by_input = [graph.add("Min", codes, BINS - 1) for codes in factors]
    if quantities is not None and len(inputs.binned):
        by_input.insert(0, _number_bins(graph, inputs, quantities))
        slots.append(graph.add("Min", by_input[0], inputs.last_bins.astype(np.int64)))
    bins = graph.beside(by_input)
    if len(pairs):
        grouped = _looked_up(graph, groups.astype(np.int64), bins)
        first, second = (graph.add("Gather", grouped, side, axis=1) for side in pairs.T)
        slots.append(graph.add("Add", graph.add("Mul", first, GROUPS), second))
    return graph.beside(slots + [_cells(graph, grids, bins) for grids in crosses if len(grids.cuts)])
