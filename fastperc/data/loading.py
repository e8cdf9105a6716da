"""From the caller's input to a data set: a training set makes a schema, and every later one follows it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fastperc import limits
from fastperc.data.columns import LABEL, Request, choose_end, find_all
from fastperc.data.dataset import Dataset
from fastperc.data.notes import on_gaps, on_new_categories, on_new_labels, on_schema
from fastperc.data.reading import about, as_source, read_file, read_memory
from fastperc.data.schema import Schema, fit_schema, label_form, merged
from fastperc.data.source import Source
from fastperc.data.table import Facts, Part, Table
from fastperc.errors import DataError, quoted
from fastperc.notices import log
from fastperc.settings import Settings


class Given(NamedTuple):
    """Rows as the caller passed them."""

    X: Any
    y: Any = None
    weights: Any = None

    def source(self) -> Source | None:
        source = as_source(self.X)
        if source is None or (self.y is None and self.weights is None):
            return source
        if not all(isinstance(one, str | int | None) for one in (self.y, self.weights)):
            raise DataError("With a file, y and sample_weight can only name its columns.")
        named = {"label": self.y, "weight": self.weights}
        return replace(source, **{option: name for option, name in named.items() if name is not None})

    def budget(self, memory: int | None) -> int:
        """Rows that the caller already holds are never streamed unasked."""
        return memory or (limits.default_memory() if self.source() else 1 << 62)

    def read(self, request: Request, memory: int, threads: int | None, source: Source | None = None) -> list[Table]:
        source = source or self.source()
        if source is None:
            return [read_memory(self.X, self.y, self.weights, request, threads)]
        tables: list[Table] = []
        files = source.files()
        for path in files:
            tables.append(read_file(path, source, request, memory // len(files), threads))
            request = following(request, tables[0].facts)
        return tables


def following(request: Request, first: Facts) -> Request:
    """What to ask of a data set's other parts, given its first."""
    if request.columns or request.width:
        return request
    return request._replace(columns=first.columns, width=None if first.columns else first.width or None)


def agree(
    read: Callable[[Source | None, Request], Sequence[Part]],
    source: Source | None,
    settings: Settings,
    earlier: Schema | None,
    classes: Sequence[Any] = (),
) -> tuple[Schema, list[str]]:
    """The schema of a training set, and notes on it. `read` is called again if its label was guessed wrong."""
    request = earlier.request(True, training=True) if earlier else Request(label=label_form(settings.threshold))
    parts = read(source, request)
    name = parts[0].name + (f" and {len(parts) - 1} more" if len(parts) > 1 else "")
    columns, notes = parts[0].facts.columns, []
    if columns is not None and columns.rival is not None:
        (label,) = columns.having(LABEL)
        ends = {label: merged(p.facts.labels for p in parts), columns.rival: merged(p.facts.rival for p in parts)}
        with about(name):
            chosen = choose_end(ends, columns.names)
        if chosen != label:
            parts = read(replace(source or Source([]), label=chosen), request)
        notes.append(
            f"Column {quoted(columns.names[chosen])} is taken as the label: it looks like classes (see --label)."
        )
    facts = [part.facts for part in parts]
    for part in parts:
        _require_labels(part)
    notes += facts[0].notes
    with about(name):
        if not sum(part.rows for part in facts):
            raise DataError("it has no rows.")
        forced = find_all(source.categorical, columns.names, "--categorical") if source and columns else []
        schema = earlier or fit_schema(facts, settings, forced, notes)
        if schema.labels.threshold is None and (earlier or len(classes)):
            texts = [*merged(part.labels for part in facts), *map(str, classes)]
            schema = replace(schema, labels=schema.labels.including(texts))
        if len(schema.labels.names) < 2:
            raise DataError(f"all labels are {quoted(schema.labels.names[0])}: one class, and training needs two.")
        outputs = len(schema.labels.names) if len(schema.labels.names) > 2 else 1
        limits.check(outputs * schema.width, limits.WEIGHTS, "weights (classes times features)")
    return schema, notes + ([] if earlier else on_schema(schema)) + on_gaps(schema, parts)


def load_training(
    given: Given, settings: Settings, earlier: Schema | None = None, classes: Sequence[Any] = ()
) -> Dataset:
    memory = given.budget(settings.memory)
    tables: list[Table] = []

    def read(source: Source | None, request: Request) -> list[Part]:
        # A frame has no options to carry a corrected label, so it goes in as `y`.
        files = source if source and source.paths else None
        again = given._replace(y=given.X.columns[source.label]) if source and not files else given
        tables[:] = again.read(request, memory, settings.threads, files)
        return [Part(table.name, table.facts) for table in tables]

    source = given.source()
    schema, notes = agree(read, source, settings, earlier, classes)
    data = Dataset(schema, tables, memory)
    data.notes = notes
    if schema.labels.is_binarised and not earlier and not len(classes):
        require_both_sides(data.class_counts())
    return data


def require_both_sides(counts: Any) -> None:
    if not counts.all():
        raise DataError(
            f"--threshold or --positive makes {'every' if counts[1] else 'no'} row positive. Training needs both kinds."
        )


def load_like(
    schema: Schema,
    given: Given,
    labelled: bool,
    memory: int | None = None,
    keep: Sequence[str] = (),
    threads: int | None = None,
) -> Dataset:
    """Rows to predict or to test on, read as the training rows were."""
    budget = given.budget(memory)
    tables = given.read(schema.request(labelled, keep=keep), budget, threads)
    data, parts = Dataset(schema, tables, budget), [Part(table.name, table.facts) for table in tables]
    data.notes = on_gaps(schema, parts)
    for part in parts:
        data.notes += [f"{part.name}: {note}" for note in part.facts.notes] + on_new_categories(schema, part)
    if labelled:
        if not data.count:
            raise DataError("X has no rows.")
        for part in parts:
            _require_labels(part)
            data.notes += on_new_labels(schema, part)
    return data


def tell(data: Any) -> Any:
    """Log the notes on a data set, and return it."""
    for note in data.notes:
        log.info("%s", note)
    return data


def _require_labels(part: Part) -> None:
    if part.facts.unlabelled is not None:
        raise DataError(
            f"{part.name}: {part.facts.unit} {part.facts.unlabelled:,} has no label (NA and ? count as missing). "
            "Label or delete the row."
        )
