"""What a user should hear about their data, short of an error."""

from collections.abc import Sequence

from fastperc.data.cells import value_of
from fastperc.data.columns import CATEGORY, NUMBER
from fastperc.data.labels import UNSEEN
from fastperc.data.schema import Schema
from fastperc.data.table import Part
from fastperc.errors import DataError, listed, quoted


def on_schema(schema: Schema) -> list[str]:
    columns = list(zip(schema.names(CATEGORY), schema.categories, strict=True))
    sizes = [f"{quoted(name)} ({len(categories):,})" for name, categories in columns[:12]]
    notes = [f"Text columns are one-hot encoded: {', '.join(sizes)}{', ...' * (len(columns) > 12)}."] * bool(sizes)
    for what, texts in [("classes", schema.labels.names), *((f"categories of {quoted(n)}", t) for n, t in columns)]:
        first: dict[str, str] = {}
        twin = next((text for text in texts if first.setdefault(_loosely(text), text) != text), None)
        if twin is not None:
            notes.append(f"{listed([first[_loosely(twin)], twin])} look alike, but are kept as two {what}.")
    return notes


def _loosely(text: str) -> str:
    return text.casefold().rstrip(".") if len(text) > 1 else text


def on_gaps(schema: Schema, parts: Sequence[Part]) -> list[str]:
    holes = [part.facts.missing for part in parts if any(part.facts.missing)]
    if not holes:
        return []
    names = schema.names(NUMBER) or [str(j) for j in range(schema.numeric)]
    counts = [sum(column) for column in zip(*holes, strict=True)]
    where = listed([name for name, count in zip(names, counts, strict=False) if count])
    what = "1 missing value is" if sum(counts) == 1 else f"{sum(counts):,} missing values are"
    return [f"{parts[0].name}: {what} filled with the training mean, in {where}."]


def on_new_categories(schema: Schema, part: Part) -> list[str]:
    notes = []
    for name, categories, counts in zip(schema.names(CATEGORY), schema.categories, part.facts.texts, strict=False):
        known = set(map(value_of, categories))
        if new := sorted(text for text in counts if text and value_of(text) not in known):
            notes.append(
                f"{part.name}: in {quoted(name)}, categories that training never saw add nothing: {listed(new)}."
            )
    return notes


def on_new_labels(schema: Schema, part: Part) -> list[str]:
    """If all are new, the files cannot mean the same by them, and that is an error."""
    labels, counts = schema.labels, part.facts.labels
    if labels.threshold is not None:
        return []
    new = sorted(text for text, k in zip(counts, labels.numbers(list(counts)), strict=True) if k == UNSEEN)
    if not new:
        return []
    if len(new) == len(counts):
        raise DataError(
            f"{part.name}: none of its labels ({listed(new)}) is one that training saw ({listed(labels.seen)}). "
            "Spell them alike in both."
        )
    rows = sum(counts[text] for text in new)
    return [f"{part.name}: labels that training never saw count as errors, in {rows:,} of its rows: {listed(new)}."]
