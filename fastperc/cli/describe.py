"""Data sets and settings in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastperc.cli.terminal import size
from fastperc.errors import abridged, counted
from fastperc.settings import Settings

if TYPE_CHECKING:
    from fastperc.features.dataset import Dataset
    from fastperc.learners.protocol import State
    from fastperc.tables.inputs import Summary
    from fastperc.tables.schema import Schema

_CACHE = {"hit": "cache hit", "miss": "cache miss", "off": "not cached", "unwritable": "cache not writable"}


def sources(summaries: Sequence[Summary], data: Dataset | None = None) -> str:
    first = summaries[0]
    name = first.name + (f" and {len(summaries) - 1:,} more" if len(summaries) > 1 else "")
    states = Counter(_CACHE[summary.cache] for summary in summaries)
    cache = ", ".join(state if len(states) == 1 else f"{count} {state}" for state, count in states.items())
    streamed = "" if data is None or data.resident else f"; {size(data.nbytes, 'B')} streamed in blocks"
    rows = sum(summary.rows for summary in summaries)
    return f"{name}: {counted(rows, 'row')} ({first.layout.form}; {cache}{streamed})"


def rows(data: Dataset) -> str:
    from fastperc.tables.inputs import summary_of

    return sources([summary_of(table) for table in data.examples.tables], data)


def task(schema: Schema) -> str:
    return ("" if schema.label_name is None else f"column {schema.label_name}: ") + schema.labels.describe()


def columns(schema: Schema) -> str | None:
    """The columns by their kind, unless they are all numbers."""
    if schema.only_numbers:
        return None
    titles = {"number": "numbers", "category": "categories", "time": "times", "text": "text"}
    found = {title: schema.names(kind) for kind, title in titles.items()}
    return "; ".join(f"{title}: {abridged(names, 8)}" for title, names in found.items() if names)


def method(settings: Settings, state: State) -> str:
    parts = [state.describe(settings)]
    if settings.rule != "logistic" and (margin := settings.margin_for(state.scaling.kind)):
        parts.append(f"margin {margin:g}")
    if settings.class_weight:
        parts.append("class weights")
    parts.append(f"shuffled (seed {settings.seed})" if settings.shuffle else "in file order")
    return ", ".join(parts)
