"""From the caller's input to examples: a training set makes a schema, and every later one follows it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastperc.base.notes import note
from fastperc.base.parts import Local, Parts
from fastperc.errors import DataError, prefix_errors
from fastperc.settings import Settings
from fastperc.tables.conforming import conformed, counted_from_zero, in_order_of
from fastperc.tables.examples import Examples
from fastperc.tables.inputs import Input, Summary, summary_of, undecided_columns
from fastperc.tables.labelling import UNLABELLED, Labelled, later_labels, training_labels
from fastperc.tables.labels import Labels
from fastperc.tables.matching import Needs
from fastperc.tables.readers.plan import Request
from fastperc.tables.roles import assign_roles
from fastperc.tables.schema import Schema
from fastperc.tables.source import Source
from fastperc.tables.table import NUMBER, Table


def request_for(schema: Schema | None, source: Source, needs: Needs, keep: Sequence[str] = ()) -> Request:
    if schema is None:
        return Request(missing=source.markers)
    width = schema.numeric if schema.columns is None else None
    return Request(schema.columns, width, needs.labelled, needs.training, tuple(keep), _markers(schema, source))


def _markers(schema: Schema, source: Source) -> list[str] | None:
    """The cells that stand for a gap: those of training, unless these rows come with their own."""
    return schema.missing if source.missing is None else source.markers


class Loaded(NamedTuple):
    schema: Schema
    examples: Parts[Examples]
    summaries: list[Summary]


def as_examples(schema: Schema, parts: Sequence[Labelled], memory: int, shard: int = 0) -> Examples:
    labels = parts[0].labels if len(parts) == 1 else np.concatenate([part.labels for part in parts])
    labels.flags.writeable = False
    mask = labels != UNLABELLED if labels.min(initial=0) == UNLABELLED else None
    return Examples(schema, [part.table for part in parts], labels, memory, mask, shard)


def load_training(
    given: Input, settings: Settings, earlier: Schema | None = None, classes: Sequence[object] = ()
) -> Loaded:
    """`earlier` is the schema of a model to go on from, and `classes` are labels that these rows may lack."""
    memory = given.budget(settings.memory)
    tables = Local(given.read(request_for(earlier, given.source, Needs()), memory, settings.threads))
    schema, labelled, summaries = infer_schema(tables, given.source, settings, earlier, classes)
    return Loaded(schema, Local([as_examples(schema, labelled.each(lambda part: part), memory)]), summaries)


def infer_schema(
    tables: Parts[Table], source: Source, settings: Settings, earlier: Schema | None, classes: Sequence[object]
) -> tuple[Schema, Parts[Labelled], list[Summary]]:
    summaries = tables.each(summary_of)
    first = summaries[0]
    name = first.name + (f" and {len(summaries) - 1:,} more" if len(summaries) > 1 else "")
    rows = sum(summary.rows for summary in summaries)
    if not rows:
        raise DataError(f"{name}: it has no rows.")
    for message in first.layout.notes:
        note(f"{first.name}: {message}")
    if earlier is not None:
        schema = earlier
    else:
        schema = Schema(Labels([], "int"), first.width, None, first.layout.image, first.layout.indexed, source.markers)
        if first.layout.indexed:
            schema = replace(schema, numeric=max(summary.width for summary in summaries))
        if first.layout.names is not None:
            undecided = undecided_columns(first.layout)
            in_order = tables.map(partial(in_order_of, undecided))
            with prefix_errors(name):
                columns = assign_roles(in_order, undecided, source, not first.has_label)
            schema = replace(schema, columns=columns, numeric=len(columns.having(NUMBER)))
    tables = tables.map(_conformer(schema, source, Needs(label=source.label), settings.threshold is None))
    schema, labelled = training_labels(tables, name, schema, settings, source.skip_unlabelled, [*map(str, classes)])
    return schema, labelled, summaries


def _conformer(schema: Schema, source: Source, needs: Needs, spelled_label: bool) -> Callable[[Table], Table]:
    missing = _markers(schema, source)
    first_index = source.first_index

    def conform(table: Table) -> Table:
        table = counted_from_zero(table, schema, first_index)
        return conformed(table, schema.columns, schema.numeric, needs, missing, spelled_label)

    return conform


def load_like(
    schema: Schema,
    given: Input,
    labelled: bool,
    memory: int | None = None,
    keep: Sequence[str] = (),
    threads: int | None = None,
) -> Examples:
    """Rows to predict or to test on, read as the training rows were."""
    budget, source = given.budget(memory), given.source
    needs = Needs(labelled, False, source.label, schema.labels.seen)
    tables = given.read(request_for(schema, source, needs, keep), budget, threads)
    has_names = schema.columns is not None and schema.columns.named
    if getattr(source.paths, "is_keyed", False) and tables[0].layout.named and not has_names:
        raise DataError(
            "The training columns had no names, so keys cannot be matched. Pass an array, or keys 0, 1, ..."
        )
    parts = []
    for table in map(_conformer(schema, source, needs, schema.labels.threshold is None), tables):
        for message in table.layout.notes:
            note(f"{table.origin.name}: {message}")
        parts.append(
            later_labels(schema, table, source.skip_unlabelled) if labelled else Labelled(table, np.zeros(0, np.int16))
        )
    examples = as_examples(schema, parts, budget)
    if labelled and not examples.count:
        raise DataError(f"{tables[0].origin.name}: it has no rows with labels.")
    return examples
