"""Finding the training columns in a table: by name where both have names, and else by position."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastperc.errors import DataError, listed, quoted
from fastperc.tables.guesses import choose_label, label_counts, looks_like_id
from fastperc.tables.levels import UNSEEN, Levels
from fastperc.tables.schema import IGNORED, LABEL, WEIGHT, Columns, find, folded, given_label
from fastperc.tables.table import FRAME, Table

ABSENT = -1
_AMBIGUOUS = -2


class Needs(NamedTuple):
    """What is wanted of a table beside its features."""

    labelled: bool = True
    training: bool = True
    label: str | int | None = None  # where the user says that the label is
    classes: Sequence[str] = ()  # the labels that training saw, if these rows are to be predicted


class Match(NamedTuple):
    places: list[int]  # of each training column in the table, or `ABSENT`
    label: int | None


def by_name(names: list[str], known: Columns) -> list[int]:
    """The place of each known column among these names. An exact name goes before one in another letter case."""
    if names == known.names:
        return list(range(len(names)))
    exact: dict[str, int] = {}
    loose: dict[str, int] = {}
    taken = set(known.names)
    for j, name in enumerate(names):
        exact[name] = _AMBIGUOUS if name in exact else j
    for j, name in enumerate(names):
        if name not in taken:
            loose[folded(name)] = _AMBIGUOUS if folded(name) in loose else j
    places = [exact.pop(name) if name in exact else loose.pop(folded(name), ABSENT) for name in known.names]
    for j, place in enumerate(places):
        if place == _AMBIGUOUS:
            if known.roles[j] != IGNORED:
                raise DataError(f"two of its columns are named {quoted(known.names[j])}. Rename one.")
            places[j] = ABSENT
    return places


def match(table: Table, known: Columns, needs: Needs) -> Match:
    names = table.layout.names or []
    wanted = known.features + (known.having(WEIGHT) if needs.training else [])
    # Numbers as names, which a frame has by default, are still names if they are all there.
    by_numbers = table.layout.form == FRAME and set(names) >= {known.names[j] for j in wanted}
    if (table.layout.named and known.named) or by_numbers:
        places = by_name(names, known)
        if known.label is not None and places[known.label] == ABSENT and needs.labelled and needs.label is not None:
            places[known.label] = find(needs.label, names, "--label")
        absent = [known.names[j] for j in wanted + (known.having(LABEL) if needs.labelled else []) if places[j] < 0]
        if absent:
            raise DataError(
                f"it lacks the training column{'s' if len(absent) > 1 else ''} {listed(absent)}. "
                f"It has {listed(names, 12)}; see also --no-header."
            )
    else:
        places = _by_position(table, known, needs)
    if not needs.labelled:
        return Match(places, None)
    label = given_label(names, needs.label) if known.label is None else places[known.label]
    if label is None or label == ABSENT:
        raise _no_label(len(names))
    return Match(places, label)


def _by_position(table: Table, known: Columns, needs: Needs) -> list[int]:
    names, label = table.layout.names or [], known.label
    every = list(range(len(known.names)))
    unlabelled = [j for j in every if j != label]
    layouts = [every, unlabelled, sorted(known.features + known.having(LABEL)), known.features]
    fitting = [layout for n, layout in enumerate(layouts) if len(layout) == len(names) and layout not in layouts[:n]]
    if not fitting:
        raise _width_error(len(names), len(unlabelled))
    moved = given_label(names, needs.label) if label is not None else None
    if len(fitting) > 1:
        fitting = [fitting[1]] if needs.labelled or moved is not None else _settle(table, known, fitting, needs)
    layout = fitting[0]
    if label in layout and label is not None:
        if moved is not None:
            layout = [j for j in layout if j != label]
            layout.insert(moved, label)
        elif needs.classes:
            _check_label_place(table, layout.index(label), needs, known.named != table.layout.named)
    places = [ABSENT] * len(every)
    for place, j in enumerate(layout):
        places[j] = place
    return places


def _known_share(table: Table, place: int, classes: Sequence[str]) -> tuple[int, int]:
    """How many of a column's distinct values are classes, and how many are not."""
    texts = [text for text in label_counts(table.column(place)) or {"": 1, "other": 1} if text]
    unseen = int(np.count_nonzero(Levels(classes).find(texts) == UNSEEN))
    return len(texts) - unseen, unseen


def _settle(table: Table, known: Columns, fitting: list[list[int]], needs: Needs) -> list[list[int]]:
    """The width fits a table without its label, and also one without a column that was left out."""
    without_label, with_label = fitting
    left_out = next(j for j in without_label if j not in with_label)
    is_there = looks_like_id(table.column(without_label.index(left_out)))
    assert known.label is not None
    _, others = _known_share(table, with_label.index(known.label), needs.classes)
    if is_there and others:
        return [without_label]
    raise DataError(
        f"its {len(with_label):,} columns could be the training table's without the label, or without "
        f"{quoted(known.names[left_out])}. Add a header or, if it has labels, give their position with --label."
    )


def _check_label_place(table: Table, place: int, needs: Needs, laid_out_anew: bool) -> None:
    """Position alone put the label here. Stop if the values say otherwise, since all features would shift."""
    own, foreign = _known_share(table, place, needs.classes)
    fits_better = False
    if own < 2:  # one class all along is normal in a sorted file, and two classes could be any flag
        other_own, other_foreign = _known_share(table, 0 if place else len(table.slots) - 1, needs.classes)
        fits_better = not other_foreign and other_own > (1 if laid_out_anew else 2)
    if fits_better or (not needs.labelled and foreign > own):
        raise DataError(
            f"by its width it has labels, and training had them in column {place}, but that holds other values. "
            "Give their position with --label, or add a header."
        )


def match_width(table: Table, width: int, needs: Needs) -> Match:
    """For a model that was trained on a matrix, and so knows only its width."""
    names = table.layout.names or []
    every = list(range(len(names)))
    if len(names) == width:
        if needs.labelled:
            raise _no_label(width)
        return Match(every, None)
    if len(names) != width + 1:
        raise _width_error(len(names), width)
    label = given_label(names, needs.label)
    if label is None:
        label = choose_label({j: label_counts(table.column(j)) for j in (0, width)}, names)
    return Match([j for j in every if j != label], label if needs.labelled else None)


def _no_label(width: int) -> DataError:
    return DataError(f"labels are needed here, but none of its {width:,} columns is the label. See --label.")


def _width_error(found: int, features: int) -> DataError:
    return DataError(f"it has {found:,} columns, but the model takes {features:,}, or {features + 1:,} with the label.")
